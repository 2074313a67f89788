"""The events that travel through an agent's graph. The messages themselves are in the chat's log."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import JsonValue

from graphflow.events import ControlEvent, Event, InputRequest, StopEvent, UserMessageEvent

Outcome = Literal["ok", "error", "invalid", "refused", "skipped"]


class ContentMessageEvent(UserMessageEvent):
    """A `types.Content` given as a run's input, if it is more than one text. `content` is its JSON."""

    content: dict[str, JsonValue]


class Turn(ControlEvent):
    """Tells an agent, or its model, to go on. `to` names the agent where several could be meant."""

    to: str = ""


class Done(ControlEvent):
    """Ends an agent's turn. With no field set, its output is the last answer that was given during the turn."""

    text: str | None = None
    """The agent's own answer, which is added to the history."""
    output: str | None = None
    """An answer that is in the history already."""
    result: JsonValue = None
    escalate: str | None = None
    """The reason, if the agent gives up."""
    transfer: str | None = None


class AgentReply(StopEvent):
    """An agent has finished. `result` is set if it has an `output_schema`, or if a tool's result is its output."""

    agent: str = ""


class TransferEvent(StopEvent):
    """`agent` hands the conversation over `to` another."""

    agent: str
    to: str


class ChildCall(ControlEvent):
    """Call number `number` of a flow function. It runs beside the calls from number `first` on, and those `running`."""

    child: str
    number: int
    first: int = 0
    running: tuple[int, ...] = ()

    def follows(self, number: int) -> bool:
        """Whether that call had ended when this one was made."""
        return number < self.first and number not in self.running


class Call(ControlEvent):
    """What a tool's node is given: call number `index` of one reply."""

    agent: str
    tool: str
    call_id: str
    args: dict[str, Any]
    index: int = 0
    event_id: str = ""


class ToolCallEvent(Call):
    """A model asks for a tool. There is one for each call, whatever becomes of it."""


class ClearedCall(Call):
    """A call on its way from a confirmation, a queue or a check to its tool."""

    def __init__(self, call: Call | None = None, /, **fields: Any) -> None:
        super().__init__(**{**vars(call), **fields} if call else fields)


class AgentCall(ClearedCall):
    """A call on its way into an `AgentTool`, with the `actions` that a `before_tool_callback` has set."""

    actions: dict[str, bool | str] = {}


class ToolResultEvent(ControlEvent):
    """What the model is told of a call.

    The tool ran if the `outcome` is `ok`, or `error` (it raised `ToolError`, or an `on_tool_error_callback` answered
    for it). It did not if the call was `invalid` (an unknown tool, or bad arguments), `refused` at its confirmation, or
    `skipped` by a `before_tool_callback`.
    """

    agent: str
    tool: str
    call_id: str
    response: dict[str, Any]
    outcome: Outcome = "ok"
    index: int = 0
    escalate: bool = False
    transfer: str | None = None
    skip_summarization: bool = False


class Confirmation(ControlEvent):
    """The answer to a `ConfirmationRequest`. The model is told the `reason` of a refusal."""

    approved: bool
    by: str | None = None
    reason: str | None = None

    def __init__(self, approved: bool | None = None, **fields: Any) -> None:
        super().__init__(**fields if approved is None else {"approved": approved, **fields})


class ConfirmationRequest(InputRequest[Confirmation]):
    """A tool with `require_confirmation` waits for this to be answered."""

    tool: str
    args: dict[str, Any]
    call_id: str


class CodeEvent(ControlEvent):
    """A model has written code for its agent's executor."""

    agent: str
    code: str


class ToolUse(NamedTuple):
    """A call and its result, which is None while it waits, and if its node failed."""

    call: ToolCallEvent
    result: ToolResultEvent | None


def tool_uses(events: Iterable[Event]) -> list[ToolUse]:
    """The tool calls among a run's or a session's events, in the order in which they were asked for."""
    uses: list[ToolUse] = []
    waiting: dict[tuple[str, str], list[int]] = {}
    for event in events:
        if isinstance(event, ToolCallEvent):
            waiting.setdefault((event.agent, event.call_id), []).append(len(uses))
            uses.append(ToolUse(event, None))
        elif isinstance(event, ToolResultEvent) and (positions := waiting.get((event.agent, event.call_id))):
            position = positions.pop()
            uses[position] = ToolUse(uses[position].call, event)
    return uses
