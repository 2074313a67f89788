"""Short ways to read what a model was sent, and what a run did."""

import pytest
from google.genai import types

import graphflow
from graphflow import CompileError, ToolContext
from graphflow.testing import call


def texts(request):
    return [(each.role, part.text) for each in request.contents for part in each.parts if part.text]


def results(request):
    """The tool results in the request's last message."""
    return [part.function_response.response for part in request.contents[-1].parts]


def declarations(request):
    return {each.name: each for tool in request.config.tools or () for each in tool.function_declarations or ()}


def speakers(result):
    """The agent of each model call, in order."""
    return [name.split("/")[-2] for name in result.path if name.endswith("/model")]


def content(text, role="model"):
    return types.Content(role=role, parts=[types.Part(text=text)])


def transfer(name):
    return call("transfer_to_agent", agent_name=name)


def give_up(tool_context: ToolContext):
    tool_context.actions.escalate = True
    return {"reason": "too hard"}


def hand_to(name: str, tool_context: ToolContext):
    tool_context.actions.transfer_to_agent = name


def problems(flow):
    with pytest.raises(CompileError) as caught:
        graphflow.compile(flow)
    return caught.value
