"""Follows a story's journal through a machine of its own, to know each execution's inputs, causes and edges."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from graphflow.agents.events import Call as ToolCall
from graphflow.agents.events import ToolResultEvent
from graphflow.engine.encoding import route_of
from graphflow.engine.layout import Layout
from graphflow.engine.machine import Machine
from graphflow.engine.records import Entered, Failed, Finished, Key, Record, Started
from graphflow.engine.work import Execution
from graphflow.events import ControlEvent
from graphflow.graph.model import Node, Sent
from graphflow.testing import story
from graphflow.testing.choices import EdgeName
from graphflow.testing.coverage import edge_name
from graphflow.testing.trace import Call, Outcome, Trace

_TOOL_OUTCOMES: dict[str, Outcome] = {"ok": "done", "error": "failed"}


class Labels:
    """Gives an execution the same label in every play of a story.

    The engine numbers a node's executions as they become ready, which depends on timing. Ancestry does not.
    """

    def __init__(self) -> None:
        self.positions: defaultdict[str, dict[Hashable, int]] = defaultdict(dict)
        """Which of a script's replies each model call gets, by the faked node; `model=` has the empty name."""
        self._known: dict[Hashable, str] = {}
        self._counts: Counter[tuple[int, str]] = Counter()

    def of(self, turn: int, node: str, ancestry: Hashable) -> str:
        label = self._known.get((turn, node, ancestry))
        if label is None:
            self._counts[turn, node] += 1
            count = self._counts[turn, node]
            label = self._known[turn, node, ancestry] = f"{turn}:{node}" + (f"#{count}" if count > 1 else "")
        return label


class _Origin(NamedTuple):
    event: ControlEvent  # kept, so that its id is not used again
    place: Hashable
    senders: tuple[Call, ...]


class Recorder:
    """One turn of one play."""

    is_concurrent = False
    """Whether two functions were ever ready at the same time."""
    cut_work = False
    """Whether a stop or a failure cancelled other work, whose progress was a matter of timing."""
    longest_chain = 0

    def __init__(self, layout: Layout, trace: Trace, labels: Labels, turn: int, is_told: bool) -> None:
        # A story that will be read must show each event as it was sent, even if a node changes it later.
        self._copy = copy.deepcopy if is_told else copy.copy
        self.machine = Machine(layout)
        self.turn = turn
        self.calls: dict[Key, Call] = {}
        self.edges: list[EdgeName] = []
        self._trace = trace
        self._labels = labels
        self._origins: dict[int, _Origin] = {}
        self._twins: Counter[Hashable] = Counter()
        self._working: set[Execution] = set()

    @property
    def has_company(self) -> bool:
        return len(self._working) > 1

    def follow(self, record: Record) -> Call | None:
        """Returns the execution that the record is about."""
        machine = self.machine
        execution = machine.find(record.key) if isinstance(record, Finished | Entered | Failed) else None
        call = self.calls[execution.key] if execution else None
        if isinstance(record, Started | Finished | Entered):
            record = self._note_events(record, execution, call)
        if isinstance(record, Started):
            self._trace.happenings.append(story.Line(story.of_start, record.sent[0][1], self.turn))
        elif call and execution and isinstance(record, Finished | Failed):
            self._conclude(call, record)
        ready = machine.apply(record)
        if execution and not (isinstance(record, Failed) and record.verdict == "retry"):
            self._working.discard(execution)
        for each in machine.interrupted:
            self._working.discard(each)
            known = self.calls.get(each.key)
            self.cut_work |= each.site.node.graph is None and not (known and known.outcome == "failed")
        machine.interrupted.clear()
        for each in ready if execution or isinstance(record, Started) else machine.runnable():
            if each.key not in self.calls:
                self.calls[each.key] = self._new_call(each, call)
            if each.active and not each.site.waits:
                self._working.add(each)
        self.is_concurrent |= self.has_company
        return call

    def close(self) -> None:
        self._trace.executions += [each for each in self.calls.values() if each.order < 0 and each.attempts]

    def _note_events(self, record: Any, execution: Execution | None, call: Call | None) -> Any:
        """The record with copies of its events, since a node may send one object twice."""
        senders: tuple[Call, ...] = (call,) if call else ()
        if execution and execution.child and (ending := self._origins.get(id(execution.child.ending))):
            senders += ending.senders
        _, layout = route_of(record, execution, self.machine.layout)
        sent = []
        for index, (outlet, event, edges) in enumerate(record.sent):
            if event is not None:
                event = self._copy(event)
                self._origins[id(event)] = _Origin(
                    event, (call.label if call else None, type(record).__name__, index), senders
                )
                self.edges += [edge_name(layout.prefix, edge) for edge in edges]
            sent.append((outlet, event, edges))
        return replace(record, sent=sent)

    def _conclude(self, call: Call, record: Finished | Failed) -> None:
        trace, notes, call.notes = self._trace, call.notes, []
        if isinstance(record, Failed):
            call.failures += 1
            will_retry = record.verdict == "retry"
            trace.happenings.append(
                story.Line(story.of_failure, call, record.error_type, record.message, will_retry, notes)
            )
            if will_retry:
                return
            call.outcome, call.error = "failed", record.error
        else:
            call.outcome, call.result = "done", _returned(call.spec, record.sent)
            if call.call_id is not None and isinstance(result := call.result, ToolResultEvent):
                call.outcome, call.result = _TOOL_OUTCOMES.get(result.outcome, "refused"), result.response
                call.told = story.Line(story.of_tool, call, result)
            if story.is_worth_telling(call):
                trace.happenings.append(story.Line(story.of_call, call, notes, trace.executions))
        if call.order >= 0:  # it failed for good, and the run was resumed
            trace.executions.remove(call)
        call.order = trace.executions[-1].order + 1 if trace.executions else 0
        trace.executions.append(call)

    def _new_call(self, execution: Execution, trigger: Call | None) -> Call:
        origins = [origin for event in _events_in(execution.args) if (origin := self._origins.get(id(event)))]
        causes = [sender for origin in origins for sender in origin.senders]
        around = execution.handling.execution if execution.handling else execution.frame.parent
        enclosing = self.calls[around.key] if around else None
        ancestry = (execution.site.name, enclosing and enclosing.label, *(origin.place for origin in origins))
        self._twins[ancestry] += 1
        label = self._labels.of(self.turn, execution.site.name, (ancestry, self._twins[ancestry]))
        # An empty list or a missing input has no sender, but something had to finish first. Where all inputs have
        # one, the trigger may only have made room, as another item does under `max_in_flight`.
        if origins and all(each not in (None, []) for each in execution.args.values()) and not execution.handling:
            trigger = None
        causes += [each for each in (trigger, enclosing) if each and each not in causes]
        self.longest_chain = max(self.longest_chain, execution.steps)
        call = Call(execution.site.name, label, execution.site.node, self.turn, execution.args, causes)
        if "tool" in call.spec.meta and isinstance(asked := execution.args.get("call"), ToolCall):
            call.args, call.call_id = asked.args, asked.call_id
        return call


def _events_in(args: dict[str, Any]) -> Iterator[ControlEvent]:
    for value in args.values():
        if isinstance(value, list):
            yield from value
        elif value is not None:
            yield value


def _returned(node: Node, sent: Any) -> Any:
    """A record's events, in the shape in which they were returned."""
    parts: list[Any] = []
    last: Sent | None = None
    for entry in sent:
        outlet, event, _ = entry
        if outlet >= len(node.outlets) or not node.outlets[outlet].many:
            parts.append(event)
        else:
            if last is None or last[0] != outlet:
                parts.append([])
            parts[-1] += [event] if event is not None else []
        last = entry
    return None if not parts else parts[0] if len(parts) == 1 else tuple(parts)
