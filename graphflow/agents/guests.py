"""Adapts a flow that is not an agent, such as a `Workflow`, to being an agent's child."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import JsonValue
from pydantic_core import to_json

from graphflow.agents import turns
from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError
from graphflow.agents.events import AgentReply, ContentMessageEvent
from graphflow.agents.typed import typed
from graphflow.events import ControlEvent, EscalationEvent, StartEvent, StopEvent, UserMessageEvent
from graphflow.graph.model import EventType, Graph
from graphflow.graph.options import FrontEndOptions
from graphflow.resources.deferred import messages
from graphflow.resources.history import Chat, branch_of

if TYPE_CHECKING:
    from graphflow.agents.tree import Member


class GuestContext(InvocationContext):
    """A guest's adapters run in its parent's frame, so they find the guest's parallel branch on their own node."""

    @property
    def chat(self) -> Chat:
        child, follows = branch_of(self.activation.execution)
        return super().chat if child is None else super().chat.on_branch(child, follows)


def start_of(graph: Graph) -> EventType:
    """The start event that an agent gives a flow: a user's message, if it takes one."""
    starts = graph.start_events
    return UserMessageEvent if issubclass(UserMessageEvent, starts) else starts[0]


def result_of(stop: StopEvent) -> JsonValue:
    """A stop's `result`, or the fields that its class adds."""
    inherited = (AgentReply if isinstance(stop, AgentReply) else StopEvent).model_fields
    if own := stop.model_dump(mode="json", exclude=set(inherited)):
        return own if stop.result is None else {**own, "result": stop.result}
    return stop.result


def ending_types(graph: Graph) -> list[EventType]:
    return [each for each in (StopEvent, EscalationEvent) if any(issubclass(edge.event, each) for edge in graph.exits)]


def reply_of(guest: Member, ending: ControlEvent, context: InvocationContext) -> ControlEvent:
    """Put a guest's ending in the history, so that the agents after it know of it, and word it as an agent's."""
    chat, activation = context.chat, context.activation
    if isinstance(ending, EscalationEvent):
        return EscalationEvent(reason=ending.reason)
    assert isinstance(ending, StopEvent)
    result = result_of(ending)
    text = ending.final_message or ("" if result is None else to_json(result).decode())
    if text:
        chat.add(activation, "answer", messages.answer(text), guest.name)
    reply = AgentReply(agent=guest.name, final_message=text, result=result)
    turns.note_output(context, reply, [text])
    return reply


def guest_adapters(guest: Member, graph: Graph, takes: Any) -> FrontEndOptions:
    start = start_of(graph)

    async def enter(event: ControlEvent, context: InvocationContext) -> ControlEvent:
        message = context.user_message
        if isinstance(message, ContentMessageEvent):
            message = UserMessageEvent(text=message.text, attachments=messages.attachments_of(context.user_content))
        if isinstance(message, start):
            return message
        try:
            return turns.typed_input(context, start, guest.name)
        except AgentError:
            required = {name for name, field in start.model_fields.items() if field.is_required()}
            if required or not issubclass(start, StartEvent) or turns.has_input_for(context, start):
                raise
            return start(**dict(message)) if issubclass(start, UserMessageEvent) else start()

    async def leave(ending: ControlEvent, context: InvocationContext) -> ControlEvent:
        return reply_of(guest, ending, context)

    adapters: FrontEndOptions = {"input": typed(enter, [start], event=takes, context=GuestContext)}
    if endings := ending_types(graph):
        returns = [AgentReply if each is StopEvent else each for each in endings]
        adapters["output"] = typed(leave, returns, ending=StopEvent | EscalationEvent, context=GuestContext)
    return adapters
