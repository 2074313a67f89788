"""The `on_error` nodes, in which the error callbacks run once a model's or tool's node has failed for good.

Each is a handler. If it returns None, the failure goes on as that of the node which had it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from graphflow.agents import model_node
from graphflow.agents.context import InvocationContext
from graphflow.agents.events import ToolResultEvent
from graphflow.agents.examples import BaseExampleProvider
from graphflow.agents.failures import NodeFunction, failed_call, failure_of
from graphflow.agents.prompts import Prompter
from graphflow.agents.tools import calls
from graphflow.agents.tools.base import BaseTool
from graphflow.agents.typed import typed
from graphflow.events import ExceptionEvent

if TYPE_CHECKING:
    from graphflow.agents.flow_builder import FlowBuilder


def handle_model(builder: FlowBuilder, name: str, func: NodeFunction, prompter: Prompter, outputs: list[Any]) -> None:
    """Add the handler of the node `name`, whose function is `model_node.plan` or `model_node.reply`."""
    _add(builder, name, partial(_model_failed, func, prompter), outputs)


def handle_tool(builder: FlowBuilder, tool: BaseTool) -> None:
    _add(builder, tool.name, partial(_tool_failed, tool), [ToolResultEvent])


def _add(builder: FlowBuilder, name: str, func: NodeFunction, outputs: Sequence[Any]) -> None:
    node = typed(partial(_handle, func), [*outputs, None], event=ExceptionEvent, context=InvocationContext)
    builder.add_helper(node, f"{name}.on_error", handles=[name])


async def _handle(func: NodeFunction, event: ExceptionEvent, context: InvocationContext) -> Any:
    failed = failure_of(context).execution
    context.idempotency_key = context.activation.run.digest(failed)
    (given,) = failed.args.values()
    return await func(given, context)


async def _model_failed(func: NodeFunction, prompter: Prompter, turn: Any, context: InvocationContext) -> Any:
    member = context.member
    provides = callable(member.global_instruction) or callable(member.agent.instruction)
    provides = provides or isinstance(member.agent.examples, BaseExampleProvider)
    has_callbacks = bool(member.agent.before_model_callback or member.hooks.after_model or provides)
    error, request = failed_call(context, has_callbacks)
    if error is None or (response := await model_node.stand_in(prompter, context, request, error)) is None:
        return None
    return await func(prompter, turn, context, response)


async def _tool_failed(tool: BaseTool, call: Any, context: InvocationContext) -> ToolResultEvent | None:
    hooks = context.member.hooks
    error, args = failed_call(context, bool(hooks.before_tool or hooks.after_tool))
    return None if error is None else await calls.stand_in(tool, call, context, args, error)
