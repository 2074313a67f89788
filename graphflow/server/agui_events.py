"""Translates a run's records and display events into AG-UI's events."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core as ag

from graphflow.agents.events import ToolCallEvent, ToolResultEvent
from graphflow.engine.records import Record, new_events
from graphflow.events import DisplayEvent
from graphflow.graph.model import Graph
from graphflow.server.encoding import dumps
from graphflow.server.views import View, display_view, record_view

Events = Iterator[ag.BaseEvent]


@dataclass
class _Speech:
    id: str
    is_thought: bool
    pieces: list[str] = field(default_factory=list)

    def message(self) -> ag.Message:
        kind = ag.ReasoningMessage if self.is_thought else ag.AssistantMessage
        return kind(id=self.id, content="".join(self.pieces))


class Translator:
    """AG-UI cannot take streamed text back, so if any was wrong, a last snapshot of the messages puts it right."""

    def __init__(self, given: ag.RunAgentInput, graph: Graph, show_errors: bool) -> None:
        self._given = given
        self._show_errors = show_errors
        self._kinds = {name: node.kind for name, node, _ in graph.walk() if not node.plumbing}
        self._open: dict[tuple[str, bool], _Speech] = {}
        self._shown: dict[str, _Speech | ag.Message] = {}
        self._count = 0
        self._is_wrong = False

    def hear(self, seq: int, item: Record | DisplayEvent) -> Events:
        if isinstance(item, DisplayEvent):
            yield from self._display(display_view(item, self._show_errors))
            return
        view = record_view(seq, item, self._show_errors)
        if view["type"] == "resumed":
            # What was streaming when a process died is streamed again.
            for cut_off, _ in list(self._open):
                yield from self._close(cut_off, drop=True)
        if execution := view.get("execution"):
            for is_thought, part in ((True, "thought"), (False, "text")):
                if said := "\n\n".join(each[part] for each in view["messages"] if each[part]):
                    yield from self._settle(execution, is_thought, said)
            yield from self._close(execution, drop=view["type"] == "failed")
        if view["type"] == "finished" and view["node"] in self._kinds:
            yield ag.StepStartedEvent(step_name=view["node"], timestamp=int(view["began"] * 1000))
            yield ag.StepFinishedEvent(step_name=view["node"], timestamp=int(view["at"] * 1000))
        for event in new_events(item):
            if isinstance(event, ToolCallEvent):
                yield from self._call(event)
            elif isinstance(event, ToolResultEvent):
                id, content = self._new_id(), dumps(event.response).decode()
                self._shown[id] = ag.ToolMessage(id=id, tool_call_id=event.call_id, content=content)
                yield ag.ToolCallResultEvent(message_id=id, tool_call_id=event.call_id, content=content, role="tool")

    def conclude(self, run: View, state: dict[str, Any]) -> Events:
        speeches = (each for each in self._shown.values() if isinstance(each, _Speech) and not each.is_thought)
        rest = "".join(run["text"].split())
        for said in sorted(("".join("".join(each.pieces).split()) for each in speeches), key=len, reverse=True):
            rest = rest.replace(said, "", 1)
        if rest:
            yield from self._say("", False, run["text"])
        for execution, _ in list(self._open):
            yield from self._close(execution)
        if self._is_wrong:
            own = (each.message() if isinstance(each, _Speech) else each for each in self._shown.values())
            yield ag.MessagesSnapshotEvent(messages=[*self._given.messages, *own])
        yield ag.StateSnapshotEvent(snapshot=state)
        if run["status"] == "failed":
            failure = run["errors"][-1]
            place = f" at {failure['node']}" if failure["node"] else ""
            yield ag.RunErrorEvent(message=failure["message"] or f"The run failed{place}.", code=failure["error_type"])
            return
        outcome: ag.RunFinishedOutcome = ag.RunFinishedSuccessOutcome()
        if run["requests"]:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(each) for each in run["requests"]])
        elif run["status"] == "cancelled":
            outcome = ag.RunFinishedCancelledOutcome()
        result = {"status": run["status"], **run["output"]} if run["output"] else None
        given = self._given
        yield ag.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id, outcome=outcome, result=result)

    def _display(self, view: View) -> Events:
        if view["type"] == "display":
            yield ag.CustomEvent(name=view["event"]["type"], value=view["event"]["data"])
        elif view["type"] != "dropped" and view["text"]:
            is_thought = view["type"] == "thought"
            # A model streams its thinking in pieces, while each of a step's thoughts is whole.
            is_next = is_thought and self._kinds.get(view["node"]) != "llm" and (view["execution"], True) in self._open
            yield from self._say(view["execution"], is_thought, "\n" * is_next + view["text"])

    def _say(self, execution: str, is_thought: bool, text: str) -> Events:
        text = text.encode(errors="replace").decode()
        speech = self._open.get((execution, is_thought))
        if speech is None:
            speech = self._open[execution, is_thought] = _Speech(self._new_id(), is_thought)
            self._shown[speech.id] = speech
            if is_thought:
                yield ag.ReasoningStartEvent(message_id=speech.id)
                yield ag.ReasoningMessageStartEvent(message_id=speech.id)
            else:
                yield ag.TextMessageStartEvent(message_id=speech.id, role="assistant")
        speech.pieces.append(text)
        kind = ag.ReasoningMessageContentEvent if is_thought else ag.TextMessageContentEvent
        yield kind(message_id=speech.id, delta=text)

    def _settle(self, execution: str, is_thought: bool, said: str) -> Events:
        """Make what was streamed agree with what was committed."""
        speech = self._open.get((execution, is_thought))
        streamed = "".join(speech.pieces) if speech else ""
        if speech and not said.startswith(streamed):
            speech.pieces, self._is_wrong = [said], True
        elif rest := said[len(streamed) :]:
            yield from self._say(execution, is_thought, rest)

    def _close(self, execution: str, drop: bool = False) -> Events:
        for is_thought in (True, False):
            if speech := self._open.pop((execution, is_thought), None):
                if is_thought:
                    yield ag.ReasoningMessageEndEvent(message_id=speech.id)
                    yield ag.ReasoningEndEvent(message_id=speech.id)
                else:
                    yield ag.TextMessageEndEvent(message_id=speech.id)
                if drop:
                    del self._shown[speech.id]
                    self._is_wrong = True

    def _call(self, call: ToolCallEvent) -> Events:
        id, arguments = self._new_id(), dumps(call.args).decode()
        made = ag.ToolCall(id=call.call_id, function=ag.FunctionCall(name=call.tool, arguments=arguments))
        self._shown[id] = ag.AssistantMessage(id=id, tool_calls=[made])
        yield ag.ToolCallStartEvent(tool_call_id=call.call_id, tool_call_name=call.tool, parent_message_id=id)
        yield ag.ToolCallArgsEvent(tool_call_id=call.call_id, delta=arguments)
        yield ag.ToolCallEndEvent(tool_call_id=call.call_id)

    def _new_id(self) -> str:
        self._count += 1
        return f"{self._given.run_id}-{self._count}"


def _interrupt(request: View) -> ag.Interrupt:
    event, answers = request["event"], request["answers"]
    call_id = event["data"].get("call_id") if event["type"] == "ConfirmationRequest" else None
    return ag.Interrupt(
        id=request["id"],
        reason="tool_call" if call_id else "input_required",
        message=request["prompt"] or None,
        tool_call_id=call_id,
        response_schema=answers[0]["schema"] if len(answers) == 1 else _one_of(answers),
        expires_at=request["deadline"] and request["deadline"].isoformat(),
        metadata={"event": event},
    )


def _one_of(answers: list[View]) -> View:
    """Each answer under its class's name, which is how the runner is told which is meant."""
    definitions = {name: each for answer in answers for name, each in answer["schema"].get("$defs", {}).items()}
    choices = [{"properties": {each["type"]: each["schema"]}, "required": [each["type"]]} for each in answers]
    return {"type": "object", "oneOf": choices, "$defs": definitions}
