"""The `on_error` nodes, which bring an error callback the failures that a model's or tool's own node cannot catch.

Those are a timeout, a fault that `check` injects, and the failure of an `AgentTool`'s graph. The node is a handler:
it goes through the failed node's function once more, with the error raised in place of the call.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from graphflow.agents.context import InvocationContext
from graphflow.agents.events import ToolResultEvent
from graphflow.agents.tools import calls
from graphflow.agents.tools.agent_tool import AgentTool
from graphflow.agents.typed import typed
from graphflow.engine.work import Failure
from graphflow.errors import GraphflowError
from graphflow.events import ExceptionEvent
from graphflow.graph.options import FrontEndOptions

if TYPE_CHECKING:
    from graphflow.agents.flow_builder import FlowBuilder


def add_error_node(builder: FlowBuilder, name: str, target: Any, options: FrontEndOptions) -> None:
    """Give a node of the model loop its handler, if the agent has a callback for that kind of node."""
    hooks, tool = builder.member.hooks, options.get("meta", {}).get("tool")
    if hooks.on_model_error and options.get("kind") == "llm":
        returns = inspect.signature(target).return_annotation
    elif hooks.on_tool_error and tool and not tool.is_internal:
        returns = ToolResultEvent
        if isinstance(tool, AgentTool):
            if "output" not in options:
                return
            target = partial(calls.fail_agent, tool)
    else:
        return
    node = typed(partial(_again, target), [returns, None], event=ExceptionEvent, context=InvocationContext)
    builder.add_helper(node, f"{name}.on_error", handles=[name])


async def _again(func: Callable[..., Awaitable[Any]], event: ExceptionEvent, context: InvocationContext) -> Any:
    failure = context.activation.execution.handling
    assert failure is not None
    context.failure = _uncaught(failure)
    if context.failure is None:
        return None
    try:
        return await func(**failure.execution.args, context=context)
    except Exception as error:
        if error is not context.failure:
            raise
        return None  # so that the failure goes on as that of the node which had it


def _uncaught(failure: Failure) -> Exception | None:
    """The error, unless it came out of the node's function, which has then dealt with the callback itself."""
    record, is_inner = failure.record, failure.origin is not failure.execution
    error = record.error
    if error is None:  # it was raised in a process that has ended since
        if record.error_type == TimeoutError.__name__:
            return TimeoutError(record.message)
        return RuntimeError(f"{record.error_type}: {record.message}") if is_inner else None
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    is_ours = isinstance(error, GraphflowError) or any(each.startswith("graphflow.agents.") for each in modules)
    return error if isinstance(error, Exception) and (is_inner or not is_ours) else None
