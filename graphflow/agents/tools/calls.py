"""What the nodes of a tool do: ask for confirmation, call the callbacks and the tool, and record the result."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from graphflow.agents.callbacks import awaitable
from graphflow.agents.context import EventActions, InvocationContext, ToolContext
from graphflow.agents.errors import AgentError, ToolError
from graphflow.agents.events import (
    AgentCall,
    Call,
    ClearedCall,
    Confirmation,
    ConfirmationRequest,
    Outcome,
    ToolResultEvent,
)
from graphflow.agents.failures import call_begins, call_ends
from graphflow.agents.stand_in import StandIn
from graphflow.agents.tools.agent_tool import AgentTool
from graphflow.agents.tools.approved import as_approved, note_shown
from graphflow.agents.tools.base import BaseTool, InvalidArguments
from graphflow.agents.tools.function import FunctionTool
from graphflow.agents.tools.transfer import not_made
from graphflow.engine.nested import snapshot
from graphflow.events import ControlEvent
from graphflow.graph.text import suggestion
from graphflow.models.assembly import assembled
from graphflow.resources.binding import RESOURCE
from graphflow.resources.deferred import contents

_RESULT_FIELDS = set(ToolResultEvent.model_fields)


async def run_tool(tool: BaseTool, call: Call, context: InvocationContext, **resources: Any) -> ToolResultEvent:
    if resources:
        resources = {name.removeprefix(RESOURCE): value for name, value in resources.items()}
    inner = ToolContext(context, call, resources)
    supplied, hooks, args = context.binding.supplies.resources, context.member.hooks, call.args
    if hooks.sees_tools or type(tool).validate is not FunctionTool.validate:  # that one makes new values itself
        args = _own(args)
    outcome: Outcome = "skipped"
    try:
        before = hooks.before_tool
        if before is None or (response := await before(dict, context, tool, args, inner)) is None:
            valid = tool.validate(args, supplied)
            if hooks.on_tool_error:
                call_begins(context, snapshot(args))
            if supplied and (double := supplied.get(StandIn)) and not tool.is_internal:
                response = await double.call_tool(tool, valid, inner, partial(tool.invoke, valid, inner))
            else:
                response = await tool.invoke(valid, inner)
            outcome = "ok"
    except ToolError as error:
        response, outcome = _failure(error)
    if hooks.on_tool_error and outcome != "skipped":
        call_ends(context)
    return await _conclude(tool, args, inner, context, response, outcome)


async def open_agent(tool: AgentTool, call: Call, context: InvocationContext) -> ControlEvent:
    """All that comes before an `AgentTool`'s sub-graph."""
    inner, args = ToolContext(context, call, {}), _own(call.args)
    outcome: Outcome = "skipped"
    try:
        before = context.member.hooks.before_tool
        if not before or (response := await before(dict, context, tool, args, inner)) is None:
            _apply_delta(inner)
            actions = {name: value for name, value in asdict(inner.actions).items() if value}
            fields: dict[str, Any] = {**vars(call), "args": _as_json(tool, tool.validate(args)), "actions": actions}
            return AgentCall(**fields)
    except ToolError as error:
        response, outcome = _failure(error)
    return await _conclude(tool, args, inner, context, response, outcome)


async def enter_agent(tool: AgentTool, call: Call, context: InvocationContext) -> ControlEvent:
    return tool.start_event(call.args, context.user_message.locale)


async def leave_agent(tool: AgentTool, ending: ControlEvent, call: Call, context: InvocationContext) -> ToolResultEvent:
    inner = ToolContext(context, call, {})
    inner.actions = EventActions(**getattr(call, "actions", {}))
    return await _conclude(tool, _own(call.args), inner, context, tool.response(ending), "ok")


async def stand_in(
    tool: BaseTool, call: Call, context: InvocationContext, args: dict[str, Any] | None, error: Exception
) -> ToolResultEvent | None:
    """The result that the `on_tool_error_callback` gives in place of a failed call, if it gives one."""
    inner, chain = ToolContext(context, call, {}), context.member.hooks.on_tool_error
    assert chain is not None
    inner.idempotency_key = context.idempotency_key
    args = _own(call.args) if args is None else args
    try:
        response = await chain(dict, context, tool, args, inner, error)
    except ToolError as told:
        response, _ = _failure(told)
    return None if response is None else await _conclude(tool, args, inner, context, response, "error")


def _apply_delta(inner: ToolContext) -> None:
    if delta := inner.actions.state_delta:
        inner.state.update(delta)
        inner.actions.state_delta = {}


async def ask(tool: BaseTool, call: Call, context: InvocationContext) -> ControlEvent:
    """Nobody is asked about a call that could not run anyway."""
    try:
        valid = tool.validate(_own(call.args), context.binding.supplies.resources)
    except ToolError as error:
        return _record(call, context, *_failure(error))
    rule = tool.require_confirmation
    if callable(rule):
        inner = ToolContext(context, call, {})
        applies = await _applies(rule, tool, valid, inner)
        _apply_delta(inner)
        if not applies:
            return ClearedCall(call)
    args = _shown(tool, valid)
    note_shown(call, args, context)
    prompt = f"May {call.agent} call {tool.name} with {to_json(args).decode()}?"
    return ConfirmationRequest(prompt=prompt, tool=tool.name, args=args, call_id=call.call_id)


async def decide(tool: BaseTool, call: Call, answer: Confirmation, context: InvocationContext) -> ControlEvent:
    if answer.approved:
        supplied = context.binding.supplies.resources
        try:
            args = as_approved(call, lambda args: _shown(tool, tool.validate(_own(args), supplied)), context)
        except ToolError as error:
            return _record(call, context, *_failure(error))
        return ClearedCall(call, args=args)
    reason = f" The reason: {answer.reason}" if answer.reason else ""
    return _record(call, context, {"error": f"This call was refused, so the tool did not run.{reason}"}, "refused")


def _shown(tool: BaseTool, valid: dict[str, Any]) -> dict[str, Any]:
    return _as_json(tool, tool.with_defaults(valid))


async def queue(calls: Sequence[Call]) -> list[ClearedCall]:
    return [ClearedCall(call) for call in sorted(calls, key=lambda call: call.index)]


async def unknown(known: Sequence[str], call: Call, context: InvocationContext) -> ToolResultEvent:
    return _record(
        call, context, {"error": f"There is no tool {call.tool!r}. {suggestion(call.tool, known)}"}, "invalid"
    )


async def _applies(rule: Callable[..., Any], tool: BaseTool, args: dict[str, Any], context: ToolContext) -> Any:
    """A rule takes the arguments that it names, or all of them as one dict."""
    parameters = inspect.signature(rule).parameters
    declared = tool.schema(context.binding.supplies.resources).get("properties", ())
    offered = {**dict.fromkeys(declared), **args, "tool_context": context}
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return await awaitable(rule)(**offered if "tool_context" in parameters else args)
    first = next(iter(parameters.values()), None)
    leading = [args] if first and first.name not in offered and first.default is first.empty else []
    return await awaitable(rule)(*leading, **{name: offered[name] for name in parameters if name in offered})


def _failure(error: ToolError) -> tuple[dict[str, Any], Outcome]:
    return {"error": str(error)}, "invalid" if isinstance(error, InvalidArguments) else "error"


def _own(args: dict[str, Any]) -> dict[str, Any]:
    """A copy that a callback or a tool may change, since the history holds the original."""
    copied: dict[str, Any] = from_json(to_json(args))
    return copied


def _as_json(tool: BaseTool, value: Any) -> dict[str, Any]:
    """A copy in plain JSON values, so that every store gives back what the model was first told."""
    try:
        text = to_json(
            value if isinstance(value, dict) else {"result": value}, bytes_mode="base64", inf_nan_mode="strings"
        )
    except PydanticSerializationError as error:
        raise AgentError(f"the result of the tool {tool.name} cannot be written as JSON: {error}") from None
    plain: dict[str, Any] = from_json(text)
    return plain


async def _conclude(
    tool: BaseTool, args: dict[str, Any], inner: ToolContext, context: InvocationContext, value: Any, outcome: Outcome
) -> ToolResultEvent:
    member = context.member
    response = _as_json(tool, value)
    if after := member.hooks.after_tool:
        replacement = await after(dict, context, tool, args, inner, response)
        response = _as_json(tool, response if replacement is None else replacement)
    skips = bool(tool.skip_summarization) and outcome == "ok"
    if (actions := inner.asked) is None:
        return _record(inner.call, context, response, outcome, False, None, skips)
    _apply_delta(inner)
    if target := actions.transfer_to_agent:
        if target not in member.holders and target != member.name:
            hint = suggestion(target, member.holders)
            response["error"] = f"The conversation cannot be transferred to {target!r}. {hint}"
        target = next((name for name in member.holders if name == target), None)
    skips = skips or bool(actions.skip_summarization)
    return _record(inner.call, context, response, outcome, bool(actions.escalate), target or None, skips)


def _record(
    call: Call,
    context: InvocationContext,
    response: dict[str, Any],
    outcome: Outcome,
    escalate: bool = False,
    transfer: str | None = None,
    skip_summarization: bool = False,
) -> ToolResultEvent:
    """The result goes in the history with the node's own record, so the model learns of it even if a sibling fails."""
    tool, call_id, index = call.tool, call.call_id, call.index
    told = not_made(response, transfer) if transfer else response
    content = contents.from_user([contents.result_part(call_id, tool, told)])
    context.chat.add(context.activation, "result", content, "", index)
    fields = {
        "agent": call.agent,
        "tool": tool,
        "call_id": call_id,
        "response": response.copy(),
        "outcome": outcome,
        "index": index,
        "escalate": escalate,
        "transfer": transfer,
        "skip_summarization": skip_summarization,
    }
    return assembled(ToolResultEvent, fields, _RESULT_FIELDS)
