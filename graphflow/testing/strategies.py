"""The Hypothesis strategies that `check` uses, for tests of your own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from graphflow.errors import needs_extra

with needs_extra("testing", "graphflow.testing.strategies"):
    from hypothesis import strategies as st
    from hypothesis.strategies import SearchStrategy

from graphflow.agents.tools.base import BaseTool
from graphflow.agents.tools.function import FunctionTool
from graphflow.events import ControlEvent
from graphflow.graph.compiler import compile
from graphflow.graph.model import Flow
from graphflow.models import LlmRequest, LlmResponse
from graphflow.resources.deferred import types
from graphflow.runtime.inputs import start_event
from graphflow.testing.choices import Choices
from graphflow.testing.graphs import graphs
from graphflow.testing.instances import instances
from graphflow.testing.mentions import Mentions
from graphflow.testing.replies import Replier, Schemas, response_of
from graphflow.testing.results import code_of
from graphflow.testing.rig import mentions_of, start_strategy
from graphflow.testing.values import Values

__all__ = ["events", "graphs", "model_replies", "start_events", "tool_arguments"]

T = TypeVar("T")
Overrides = Mapping[Any, SearchStrategy[Any]] | None
"""By a class, or by `"Class.field"` or `"tool.parameter"`."""
Tool = BaseTool | Callable[..., Any]


def events(kind: type[T], strategies: Overrides = None) -> SearchStrategy[T]:
    """Valid instances of an event, or of any other type that pydantic can read."""
    return instances(kind, Values(None, strategies))


def start_events(flow: Flow, strategies: Overrides = None) -> SearchStrategy[ControlEvent]:
    """Events that can start the flow, leaning on the numbers and texts that its code mentions."""
    graph = compile(flow)
    return start_strategy(graph, Values(mentions_of(graph), strategies)).map(lambda each: start_event(graph, each))


def tool_arguments(tool: Tool, strategies: Overrides = None) -> SearchStrategy[dict[str, Any]]:
    """JSON arguments that fit a tool's schema, as a model would send them."""
    made = _as_tool(tool)
    return Schemas(Values(Mentions.of(code_of(made)), strategies), [made.name]).of(made.schema(), made.name)


def model_replies(
    tools: Sequence[Tool] | LlmRequest = (), strategies: Overrides = None, *, malformed: bool = False
) -> SearchStrategy[LlmResponse]:
    """Replies for a `ScriptedModel`: texts and calls to these tools, or whatever a request allows.

    With `malformed`, some call a tool that does not exist, or have arguments or output that do not fit.
    """
    if isinstance(tools, LlmRequest):
        request = tools
    else:
        offered = [types.Tool(function_declarations=[_as_tool(each).declaration() for each in tools])]
        request = LlmRequest(config=types.GenerateContentConfig(tools=[*offered] if tools else None))
    schemas = Schemas(Values(None, strategies))

    @st.composite
    def replies(draw: st.DrawFn) -> LlmResponse:
        return response_of(Replier(schemas, Choices({}), malformed).draw(draw, request))

    return replies()


def _as_tool(tool: Tool) -> BaseTool:
    return tool if isinstance(tool, BaseTool) else FunctionTool(tool)
