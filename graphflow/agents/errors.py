"""The errors of agents and tools."""

from graphflow.engine.faults import FinalError
from graphflow.errors import GraphflowError


class AgentError(FinalError):
    """An agent cannot go on: a template lacks a value, or an input, output or callback's result does not fit."""


class ToolError(GraphflowError):
    """Raise it in a tool to tell the model what went wrong. Any other exception fails the tool's node."""
