"""The first and the last node of every agent: its input, its own two callbacks, and its output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import from_json, to_json

from graphflow.agents.context import InvocationContext
from graphflow.agents.defaults import as_result, output_as
from graphflow.agents.errors import AgentError
from graphflow.agents.events import AgentReply, ContentMessageEvent, Done, TransferEvent, Turn
from graphflow.events import ControlEvent, EscalationEvent, StopEvent, UserMessageEvent
from graphflow.resources.deferred import contents, messages, types
from graphflow.resources.json_text import write_json
from graphflow.resources.model_calls import faults, shown_by, structured, unfenced
from graphflow.resources.validation import field_names

if TYPE_CHECKING:
    from graphflow.resources.messages import Message

Schema = TypeVar("Schema", bound=BaseModel)
TURN = Turn()


def convert_input(schema: type[BaseModel] | None, value: Any) -> Any:
    """A run may also start from a `types.Content`, and with an `input_schema` from a dict or an instance of that."""
    if isinstance(value, str):
        return UserMessageEvent(text=value)
    if value is None or isinstance(value, UserMessageEvent):
        return value
    if schema and isinstance(value, schema):
        return _as_input(schema, value)
    if isinstance(value, Mapping):
        is_message = "text" in value and value.keys() <= UserMessageEvent.model_fields.keys()
        if schema and not (is_message and "text" not in schema.model_fields):
            return write_json(value)
        return value
    if isinstance(value, types.Part):
        value = types.Content(parts=[value])
    if not isinstance(value, types.Content):
        return value
    content = value.model_dump(mode="json", exclude_none=True)
    if [list(part) for part in content.get("parts", ())] in ([], [["text"]]):
        return messages.text_of(value)
    return ContentMessageEvent(text=messages.text_of(value), content=content)


def _as_input(schema: type[BaseModel], value: BaseModel) -> str:
    """As JSON that the schema takes, which may refuse its own computed fields, or aliases that it only writes."""
    for round_trip in (False, True):
        with suppress(ValidationError):
            schema.model_validate_json(text := value.model_dump_json(by_alias=True, round_trip=round_trip))
            return text
    return value.model_dump_json(by_alias=False, round_trip=True)


def admit(context: InvocationContext) -> str | None:
    """Add the user's message to the history, and return its `late_caller`."""
    content, chat, activation = context.user_content, context.chat, context.activation
    if not content.parts and not chat.log(activation):
        content = messages.user_content(context.member.greeting_prompt)
    chat.add(activation, "input", content, "user")
    return late_caller(context, content)


def late_caller(context: InvocationContext, content: types.Content | None = None) -> str | None:
    """If the user's message is the late result of a tool, the agent that made the call."""
    if type(context.user_message) is not ContentMessageEvent:
        return None
    parts = (content or context.user_content).parts or ()
    callers = {_caller(context, part.function_response) for part in parts if part.function_response}
    if len(callers) > 1:
        raise AgentError(f"the message has results for {' and '.join(sorted(callers))}; send one message for each")
    return callers.pop() if callers else None


def _caller(context: InvocationContext, result: types.FunctionResponse) -> str:
    """Also fills in the name of the tool, which the sender may leave out."""
    slow = {
        (each.name, tool.name) for each in context.member.root.walk() for tool in each.tools if tool.is_long_running
    }
    for message in reversed(context.chat.log(context.activation)):
        for call in message.calls if message.kind == "reply" else ():
            if call.id == result.id and result.name in (None, call.name) and (message.author, call.name) in slow:
                result.name = call.name
                return message.author
    raise AgentError(
        f"the message has a result for the call {result.id!r}, but no AsyncFunctionTool got that call in this session; "
        "use the tool_context.function_call_id of the call"
    )


def _outputs(context: InvocationContext) -> Iterator[Message]:
    """What agents have made of the present message, newest first."""
    return (each for each in context.chat.recent(context.activation) if each.kind in ("answer", "output"))


def _texts(output: Message | None) -> list[str]:
    """Its text, then its result as JSON if it has one."""
    if output is None:
        return []
    return [part.text or "" for part in output.parts] if output.kind == "output" else [output.text]


def _last_output(context: InvocationContext) -> list[str]:
    """The last one in this turn. Other agents may be answering meanwhile, as under a function flow."""
    member, chat = context.member, context.chat
    turn, below = chat.turn, () if member.is_llm else {each.name for each in member.walk()}
    own = (each for each in _outputs(context) if each.turn == turn or (each.turn > turn and each.author in below))
    return _texts(chat.latest(own))


def note_output(context: InvocationContext, reply: AgentReply, said: list[str]) -> None:
    """Keep a child's output for those after it, unless that is what it `said` last."""
    texts = [reply.final_message or "", *([] if reply.result is None else [to_json(reply.result).decode()])]
    if texts != said:
        content = contents.from_user([contents.text_part(text) for text in texts])
        context.chat.add(context.activation, "output", content, reply.agent)


def _inputs(context: InvocationContext, schema: type[BaseModel]) -> Iterator[tuple[str, JsonValue]]:
    """The texts that a child could start from, each with the result that this very schema made of it, if it did."""
    if output := context.chat.latest(_outputs(context)):
        text, *results = _texts(output)
        writers = (each.name for each in context.member.root.walk() if each.agent.output_schema is schema)
        yield text, from_json(results[0]) if results and output.author in writers else None
        yield from ((each, None) for each in results)
    yield context.user_message.text, None


def typed_input(context: InvocationContext, schema: type[Schema], taker: str) -> Schema:
    """A child's input as JSON: the output before it if that fits, else the user's message."""
    problems = []
    for text, result in _inputs(context, schema):
        try:
            return output_as(schema, text, result)
        except ValidationError as error:
            problems.append(faults(error))
    raise AgentError(f"the input of {taker} must be JSON that fits {schema.__name__}: {problems[0]}")


def has_input_for(context: InvocationContext, schema: type[BaseModel]) -> bool:
    """Whether any of those is meant for the schema, as an object with its keys, or a mistyped one."""
    for text, _ in _inputs(context, schema):
        if (bare := unfenced(text)).startswith("{"):
            try:
                if from_json(bare).keys() <= field_names(schema).keys():
                    return True
            except ValueError:
                return True
    return False


def say(context: InvocationContext, content: types.Content, author: str = "") -> str:
    """Add an answer that no model gave, and return its text."""
    content = messages.private_copy(content)
    content.role = "model"
    context.chat.add(context.activation, "answer", content, author)
    text = messages.text_of(content)
    if text and (show := shown_by(context.activation)):
        show(text, False)
    return text


async def begin(event: ControlEvent, context: InvocationContext) -> ControlEvent:
    member = context.member
    caller = admit(context) if isinstance(event, UserMessageEvent) else None
    if (schema := member.agent.input_schema) and not (caller or late_caller(context)):
        typed_input(context, schema, member.name)
    if (before := member.hooks.before_agent) and (content := await before(types.Content, context)):
        return _reply(context, say(context, content), None)
    return TURN


async def finish(event: ControlEvent, context: InvocationContext) -> ControlEvent:
    member, chat = context.member, context.chat
    ending: ControlEvent = event
    last = _last_output(context)
    if isinstance(event, Done):
        text = event.output if event.text is None else say(context, messages.answer(event.text))
        if event.escalate is not None:
            ending = EscalationEvent(reason=event.escalate)
        elif event.transfer is not None:
            chat.add(context.activation, "handover", None, event.transfer)
            ending = TransferEvent(agent=member.name, to=event.transfer)
        else:
            result = event.result
            if text is None and result is not None:
                text = _as_text(result)
            elif text is None:
                text, result = last[0] if last else "", from_json(last[1]) if last[1:] else None
            ending = _reply(context, text, result)
    elif isinstance(event, StopEvent) and not isinstance(event, TransferEvent):
        ending = _reply(context, event.final_message or "", event.result)
    if (after := member.hooks.after_agent) and (content := await after(types.Content, context)):
        added = say(context, content)
        last = [added]
        if isinstance(ending, AgentReply) and not member.agent.output_schema:
            ending = ending.model_copy(
                update={"final_message": "\n\n".join(filter(None, (ending.final_message, added)))}
            )
    if member.parent and isinstance(ending, AgentReply):
        note_output(context, ending, last)
    del context.activation.run.scratch[context.activation.execution.frame]
    return ending


def _as_text(result: JsonValue) -> str:
    if isinstance(result, dict) and list(result) == ["result"] and isinstance(result["result"], str):
        return result["result"]
    return to_json(result).decode()


def fits(schema: type[BaseModel], result: JsonValue) -> bool:
    """Whether a tool's result can stand as the output of an agent with this schema."""
    try:
        structured(schema.model_validate_json, _as_text(result))
    except ValidationError:
        return False
    return True


def _reply(context: InvocationContext, text: str, result: JsonValue) -> AgentReply:
    agent = context.member.agent
    if schema := agent.output_schema:
        text = unfenced(text)
        try:
            result = as_result(structured(schema.model_validate_json, text))
        except ValidationError as error:
            raise AgentError(f"the output of {agent.name} does not fit {schema.__name__}: {faults(error)}") from None
    if agent.output_key:
        context.state[agent.output_key] = result if schema or (result is not None and not text) else text
    return AgentReply(agent=agent.name, final_message=text, result=result)
