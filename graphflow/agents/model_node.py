"""The `llm` nodes of an agent: each execution is one model call, and says by its event what follows."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError
from graphflow.agents.events import CodeEvent, Done, ToolCallEvent
from graphflow.agents.failures import call_begins, call_ends
from graphflow.agents.prompts import Prompter
from graphflow.agents.turns import TURN
from graphflow.engine.activation import Activation
from graphflow.events import ControlEvent
from graphflow.models import LOCAL_CALL_ID, BaseLlm, LlmRequest, LlmResponse, OnChunk, check_reply
from graphflow.models.assembly import assembled, changed
from graphflow.resources import model_calls
from graphflow.resources.deferred import contents, messages, types
from graphflow.resources.history import Chat

_DONE = Done()
_CALL_FIELDS = set(ToolCallEvent.model_fields)
_CODE_BLOCK = re.compile(
    r"^ *(`{3,})(?:python3?|py|tool_code)[ \t\r]*\n(?P<code>.*?)^ *\1`*", re.DOTALL | re.MULTILINE | re.IGNORECASE
)
_CARRY_OUT = "Now carry out your plan, step by step, and then answer the user."
_REJECTED = -1
"""The `index` of a message that sends an answer back for not fitting the schema."""


async def plan(
    prompter: Prompter, event: ControlEvent, context: InvocationContext, given: LlmResponse | None = None
) -> ControlEvent:
    activation, chat = context.activation, context.chat
    response = await _ask(prompter, context, chat, model_calls.shown_by(activation, as_thought=True), False, given)
    if response.text:
        chat.add(activation, "private", messages.answer(response.text))
        chat.add(activation, "private", messages.user_content(_CARRY_OUT))
    return TURN


async def reply(
    prompter: Prompter, event: ControlEvent, context: InvocationContext, given: LlmResponse | None = None
) -> Any:
    agent, activation, chat = context.member.agent, context.activation, context.chat
    show = model_calls.shown_by(activation)
    response = await _ask(prompter, context, chat, show, agent.output_schema is not None, given)
    content = response.content
    assert content is not None
    if calls := _calls(activation, chat, content):
        return calls
    executor = agent.code_executor
    if executor and not executor.is_built_in and (block := _CODE_BLOCK.search(response.text)):
        # What follows the block was written without knowing its output.
        chat.add(activation, "reply", messages.answer(response.text[: block.end()]))
        code = block["code"]
        is_indented = code.lstrip("\r\n").startswith(" ")  # as in a Markdown list
        return CodeEvent(agent=agent.name, code=textwrap.dedent(code) if is_indented else code)
    if schema := agent.output_schema:
        try:
            model_calls.structured(schema.model_validate_json, response.text)
        except ValidationError as error:
            if given is not None:  # a correction would go to the model that has just failed
                raise AgentError(
                    f"the answer that the on_model_error_callback of {agent.name} gave does not fit "
                    f"{schema.__name__}: {model_calls.faults(error)}"
                ) from None
            if sum(each.index == _REJECTED for each in chat.own(activation)) >= model_calls.MAX_CORRECTIONS:
                tries, faults = model_calls.MAX_CORRECTIONS + 1, model_calls.faults(error)
                raise AgentError(
                    f"the output of {agent.name} does not fit {schema.__name__} after {tries} tries: {faults}"
                ) from None
            chat.add(activation, "private", content)
            chat.add(activation, "private", messages.user_content(model_calls.correction(error)), index=_REJECTED)
            return TURN
        if show:
            show(model_calls.unfenced(response.text), False)
    chat.add(activation, "answer", content)
    return _DONE


async def stand_in(
    prompter: Prompter, context: InvocationContext, request: LlmRequest | None, error: Exception
) -> LlmResponse | None:
    """What the `on_model_error_callback` gives in place of a failed call. `plan` and `reply` take it as `given`."""
    member, activation = context.member, context.activation
    assert member.hooks.on_model_error is not None
    if request is None:
        llm = _model_of(context)
        request = LlmRequest(llm.model, context.chat.contents(activation), await prompter.config(context))
    given = await member.hooks.on_model_error(LlmResponse, context, _detached(request), error)
    return None if given is None else check_reply(given, f"a callback of {member.name}")


def _model_of(context: InvocationContext) -> BaseLlm:
    member = context.member
    if (llm := model_calls.choose_model(member.model, context.binding, context.activation)) is None:
        raise AgentError(f"{member.name} has no model: set model= on it or on an agent above it, or Runner(model=...)")
    return llm


async def _ask(
    prompter: Prompter,
    context: InvocationContext,
    chat: Chat,
    show: OnChunk | None,
    withhold: bool,
    response: LlmResponse | None,
) -> LlmResponse:
    """The model's reply, or a callback's. With `withhold` only its thoughts are shown."""
    member, activation = context.member, context.activation
    hooks = member.hooks
    after = hooks.after_model
    if show and withhold:
        show = _thoughts_only(show)
    if response is None:
        llm = _model_of(context)
        request = LlmRequest(llm.model, chat.contents(activation), await prompter.config(context))
        if hooks.before_model and (response := await hooks.before_model(LlmResponse, context, _detached(request))):
            after = None
        else:
            if hooks.on_model_error:
                call_begins(context, request)
            response = await model_calls.call_model(llm, request, activation, None if after else show)
            if hooks.on_model_error:
                call_ends(context)
            if not after:
                return response
    if after:
        assert response.content is not None
        response = replace(response, content=messages.private_copy(response.content))
        response = await after(LlmResponse, context, response) or response
    checked = check_reply(response, f"a callback of {member.name}")
    checked = replace(checked, content=checked.content and messages.private_copy(checked.content))
    for part in checked.parts:
        if part.text and show:
            show(part.text, bool(part.thought))
    return checked


def _detached(request: LlmRequest) -> LlmRequest:
    """The request, which no longer shares anything with the history or with other calls."""
    request.contents = [messages.private_copy(each) for each in request.contents]
    request.config = request.config.model_copy(deep=True)
    return request


def _thoughts_only(show: OnChunk) -> OnChunk:
    return lambda text, thought: thought and show(text, True)


def _calls(activation: Activation, chat: Chat, content: types.Content) -> list[ToolCallEvent]:
    """If the reply calls tools, log it, with an id of its own on every call."""
    execution = activation.execution
    if execution.handling is not None:  # an `on_error` node has a count of its own, which would repeat the model's ids
        execution = execution.handling.execution
    event_id = f"{chat.thread}-{chat.turn}-{execution.key[2]}"
    calls: dict[str, ToolCallEvent] = {}
    parts, has_changed = [], False
    for part in content.parts or ():
        if (call := part.function_call) is not None:
            call_id = call.id
            if not call_id or call_id in calls:
                call_id = f"{LOCAL_CALL_ID}{event_id}-{len(calls)}"
                part, has_changed = changed(part, function_call=changed(call, id=call_id)), True
            fields = {
                "agent": chat.author,
                "tool": call.name,
                "call_id": call_id,
                "args": {**(call.args or {})},
                "index": len(calls),
                "event_id": event_id,
            }
            calls[call_id] = assembled(ToolCallEvent, fields, _CALL_FIELDS)
        parts.append(part)
    if calls:
        chat.add(activation, "reply", contents.from_model(parts) if has_changed else content)
    return [*calls.values()]
