"""Prints a chat as it happens: streamed text, thoughts, tool calls and transfers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from textwrap import indent

from graphflow.cli.terminal import Part, as_json, one_line, show
from graphflow.engine.records import Failed, Finished, Record, execution_id, new_events
from graphflow.events import ChunkEvent, ControlEvent, DisplayEvent, ThoughtEvent
from graphflow.graph.model import Graph


@dataclass
class _Speech:
    """What one attempt streams without a break, as its answer or as a thought."""

    execution: str
    speaker: str
    is_thought: bool
    pieces: list[str] = field(default_factory=list)
    printed: int = 0
    is_over: bool = False


class Transcript:
    """One speech has the floor at a time. Whatever comes meanwhile waits, so that parallel streams do not mix."""

    def __init__(self, graph: Graph) -> None:
        self._name = graph.name
        self._speakers = {name: holder.name for name, _, holder in graph.walk()}
        self._models = {name for name, node, _ in graph.walk() if node.kind == "llm"}
        self._has_agents = any(each.kind == "agent" for each in graph.graphs())
        self._queue: deque[_Speech | list[Part]] = deque()
        self._open: dict[str, _Speech] = {}
        self._said: list[str] = []

    @contextmanager
    def watching(self, run_id: str) -> Iterator[Transcript]:
        self._said.clear()
        try:
            yield self
        finally:
            for execution in list(self._open):
                self._close(execution)
            self._flush()

    def show_output(self, text: str) -> None:
        """Unless it has just been streamed, in one speech or in several."""
        rest = "".join(text.split())
        for said in sorted(("".join(each.split()) for each in self._said), key=len, reverse=True):
            rest = rest.replace(said, "", 1)
        if rest:
            show((f"{self._name}> ", "bold cyan"), text.removesuffix("\n"))

    def __call__(self, seq: int, item: Record | DisplayEvent) -> None:
        if isinstance(item, ChunkEvent | ThoughtEvent):
            self._stream(item)
        elif not isinstance(item, DisplayEvent):
            if isinstance(item, Finished | Failed):
                self._close(execution_id(item.key), counts=isinstance(item, Finished))
            if isinstance(item, Failed) and item.verdict == "retry":
                self._queue.append([(f"  {item.key[1]} tries again after {one_line(item.message)}", "yellow")])
            if self._has_agents:
                self._queue.extend(filter(None, map(_activity, new_events(item))))
        self._flush()

    def _stream(self, event: ChunkEvent | ThoughtEvent) -> None:
        is_thought = isinstance(event, ThoughtEvent)
        speech = self._open.get(event.execution)
        if speech is None or speech.is_thought != is_thought:
            self._close(event.execution)
            speech = _Speech(event.execution, self._speakers.get(event.node, self._name), is_thought)
            self._open[event.execution] = speech
            self._queue.append(speech)
        speech.pieces.append(event.text)
        # A model streams its thinking in pieces, while each of a step's thoughts is whole.
        if is_thought and event.node not in self._models:
            self._close(event.execution)

    def _close(self, execution: str, counts: bool = True) -> None:
        if speech := self._open.pop(execution, None):
            speech.is_over = True
            if counts and not speech.is_thought:
                self._said.append("".join(speech.pieces))

    def _flush(self) -> None:
        while self._queue:
            first = self._queue[0]
            if isinstance(first, list):
                show(*first)
            else:
                self._speak(first)
                if not first.is_over:
                    return
                if not first.pieces[-1].endswith("\n"):
                    show()
            self._queue.popleft()

    def _speak(self, speech: _Speech) -> None:
        if not speech.printed:
            show("  " if speech.is_thought else (f"{speech.speaker}> ", "bold cyan"), end="")
        if text := "".join(speech.pieces[speech.printed :]):
            show((text, "dim italic" if speech.is_thought else ""), end="")
        speech.printed = len(speech.pieces)


def _activity(event: ControlEvent) -> list[Part] | None:
    from graphflow.agents.events import CodeEvent, ToolCallEvent, ToolResultEvent, TransferEvent

    if isinstance(event, TransferEvent):
        return [(f"  {event.agent} transfers to {event.to}", "magenta")]
    if isinstance(event, CodeEvent):
        return [(f"  {event.agent} runs code:\n", "blue"), (indent(event.code.rstrip(), "    "), "dim")]
    if isinstance(event, ToolCallEvent) and event.tool != "transfer_to_agent":
        arguments = ", ".join(f"{name}={as_json(value)}" for name, value in event.args.items())
        return [(f"  {event.agent} calls ", "dim"), (one_line(f"{event.tool}({arguments})", 300), "blue")]
    if isinstance(event, ToolResultEvent) and (event.tool != "transfer_to_agent" or event.outcome != "ok"):
        outcome = "returns" if event.outcome == "ok" else f"({event.outcome})"
        return [(f"  {event.tool} {outcome} {one_line(as_json(event.response))}", "dim")]
    return None
