"""The machine: given a journal record, it returns the work that has become ready.

It is pure and synchronous, and calls no user code, so a live run and a replayed one go through the very same steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from graphflow.engine.fates import RAISED, TO, TOLERATED, extra_args, fate_of, lists_lost_in
from graphflow.engine.faults import FlowChanged
from graphflow.engine.layout import Layout, Site
from graphflow.engine.matching import Matcher
from graphflow.engine.records import Effects, Ended, Entered, Failed, Finished, Key, Record, Started
from graphflow.engine.work import NOTHING, Batch, Cause, Execution, Failure, Flight, Frame, merged, new_cause
from graphflow.events import ExceptionEvent
from graphflow.graph.model import END, Sent

_NO_CAUSE = new_cause(0, 0, None, None)


class Machine:
    """One run. Feed it the run's records in order, beginning with `Started`."""

    __slots__ = (
        "_inner",
        "_now",
        "_ready",
        "ended",
        "failure",
        "interrupted",
        "layout",
        "live",
        "position",
        "tolerated",
        "top",
        "waiting",
    )
    top: Frame

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.failure: Failure | None = None
        """The failure that nothing took. All work is then held up but kept, so that a resume can go on from it."""
        self.ended: Ended | None = None
        """The `Ended` record, until the run is resumed."""
        self.position = 0
        """How many records it has had."""
        self.live = 0
        self.waiting: dict[Key, Execution] = {}
        """The open requests."""
        self.interrupted: list[Execution] = []
        """Executions that were cancelled or held up. Whoever runs them stops them, and empties the list."""
        self.tolerated: list[ExceptionEvent] = []
        self._inner: dict[int, Frame] = NOTHING
        """The frames of the sub-graphs that are running, by their number."""
        self._ready: list[Execution] = []
        self._now = 0.0

    def apply(self, record: Record) -> list[Execution]:
        """The executions returned may include some that the same record cancelled: check `active`."""
        if type(record) is Finished:
            return self.finish(self._execution(record.key), record)
        ready = self._ready = []
        self._now = record.at
        if type(record) is Started:
            self.top = self._open(None, record.sent)
        elif type(record) is Ended:
            self.ended = record
            if record.status == "completed":
                self.top.matcher = None  # it refers to the machine, which would wait for the garbage collector
        elif type(record) is Entered:
            execution = self._execution(record.key)
            _count_model_calls(execution, record.effects)
            self._open(execution, record.sent)
        elif type(record) is Failed:
            self._fail(record)
        else:
            self._resume()
        self.position += 1
        return ready

    def finish(self, execution: Execution, record: Finished) -> list[Execution]:
        """`apply`, for a caller that has the record's execution at hand."""
        ready = self._ready = []
        self._now = record.at
        frame = execution.frame
        if record.effects is not None:
            _count_model_calls(execution, record.effects)
        if execution.handling is None:
            self._send(frame, execution, record.sent, execution, execution.site)
            self._retire(execution)
        else:
            self._handled(execution, execution.handling, record)
        if frame.parent is not None:
            self._settle(frame)
        self.position += 1
        return ready

    def find(self, key: Key) -> Execution | None:
        frame = self._inner.get(key[0]) if key[0] or not self.position else self.top
        return frame.live.get(key) if frame else None

    def executions(self) -> Iterator[Execution]:
        """All live work, at every depth."""
        for frame in (self.top, *self._inner.values()):
            yield from frame.live.values()

    def runnable(self) -> list[Execution]:
        """What to start after a replay."""
        return [
            each
            for each in self.executions()
            if each.active and not (each.child and each.child.live) and (each.flight is None or each.flight.is_flying)
        ]

    def _execution(self, key: Key) -> Execution:
        return (self._inner[key[0]] if key[0] else self.top).live[key]

    # Normal progress

    def _open(self, parent: Execution | None, sent: Sequence[Sent]) -> Frame:
        start = sent[0][1]
        assert start is not None
        frame = Frame(self.position, parent.site.inner if parent else self.layout, parent, start)
        cause = _NO_CAUSE
        if parent:
            self._inner = self._inner or {}
            self._inner[frame.number] = frame
            parent.child = frame
            cause = parent.copy()
            cause.flight = cause.trail = None
        self._begin(frame, sent, cause, frame.layout.root)
        if parent:
            self._settle(frame)
        return frame

    def _begin(self, frame: Frame, sent: Sequence[Sent], cause: Cause, site: Site) -> None:
        """Start the frame's region with what its root sent."""
        joins = frame.region.joins
        frame.matcher = None if joins is None else Matcher(joins, self._spawn, frame, merged)
        frame.unwanted = None if frame.region.edges is None else []
        self._send(frame, None, sent, cause, site)

    def _send(self, frame: Frame, sender: Execution | None, sent: Sequence[Sent], cause: Cause, site: Site) -> None:
        """Deliver a node's events (with no `sender`, the root's) along the edges that they took."""
        causes = None
        if frame.region.edges is not None or site.max_in_flight:
            sent, cause, causes = _prepare(frame, sent, cause, site)
        if frame.matcher is not None:
            frame.matcher.finish(None if sender is None else sender.ticket, sent, cause, causes)
        else:
            for _, event, edges in sent:
                own = cause if causes is None else next(causes)
                for edge in edges:
                    if edge.target != END:
                        self._spawn(frame, edge.target, {edge.param: event}, None, own, None)
        if site.may_end:
            self._end_if_stopped(frame, sender, sent, cause)
        while frame.unwanted:
            tickets, frame.unwanted = frame.unwanted, []
            if frame.matcher is not None:
                frame.matcher.cancel(tickets)

    def _spawn(
        self,
        frame: Frame,
        name: str,
        args: dict[str, Any],
        ticket: Any,
        cause: Cause,
        fault: str | None,
        handling: Failure | None = None,
    ) -> None:
        """A node has its inputs. It runs, unless a stop has won or a recovery path cannot complete them."""
        site = frame.layout.sites[name]
        if frame.unwanted is not None and handling is None and not _can_run(frame, site, args, cause):
            frame.unwanted.append(ticket)
            return
        name, counts = site.name, frame.counts
        ordinal = counts.get(name, 0)
        counts[name] = ordinal + 1
        key = (frame.number, name, ordinal)
        execution = frame.live[key] = Execution()
        execution.key, execution.site, execution.frame = key, site, frame
        execution.args, execution.ticket = args, ticket
        execution.fault, execution.handling = fault, handling
        execution.steps, execution.model_calls = cause.steps + 1, cause.model_calls
        execution.flight = flight = cause.flight
        execution.trail = cause.trail
        execution.active, execution.attempts = True, 0
        execution.child = execution.lane = None
        self.live += 1
        if site.waits:
            execution.asked = self.position, self._now
            self.waiting[key] = execution
        if flight is not None:
            flight.board()
            if flight.holds(execution):
                return
        self._ready.append(execution)

    def _retire(self, execution: Execution) -> None:
        """Take an execution that is over out of the machine, with everything inside it."""
        execution.active = False
        del execution.frame.live[execution.key]
        self.live -= 1
        if execution.site.waits:
            self.waiting.pop(execution.key, None)
        if execution.child is not None:
            child = execution.child
            for inner in list(child.live.values()):
                self._cancel(inner)
            del self._inner[child.number]
            execution.child = child.matcher = None
        if execution.flight is not None:
            released = execution.flight.land()
            self._ready += [each for each in released if each.flight and not each.flight.holds(each)]

    def _cancel(self, execution: Execution) -> None:
        self.interrupted.append(execution)
        self._retire(execution)

    def _end_if_stopped(self, frame: Frame, sender: Execution | None, sent: Sequence[Sent], cause: Cause) -> None:
        for _, event, edges in sent:
            for edge in edges:
                if edge.target == END and frame.ending is None:
                    frame.ending = event
                    if frame.parent:
                        frame.ended_by = cause.copy()  # not the execution, which would tie the frame into a cycle
                    self._stop(frame, sender)

    def _stop(self, frame: Frame, winner: Execution | None) -> None:
        """Cancel what could lead to another stop. A handler goes with the node whose failure it has."""
        frame.unwanted = unwanted = frame.unwanted or []
        for each in [*frame.live.values()]:
            subject = each.handling.execution if each.handling else each
            if subject is not winner and not subject.site.is_side:
                self._cancel(each)
                if subject is each:
                    unwanted.append(each.ticket)

    def _settle(self, frame: Frame) -> None:
        """A sub-graph node is ready again when its frame has no work left, to pass on the ending or to stall."""
        parent = frame.parent
        if parent and not frame.live:
            if frame.ended_by:
                parent.steps, parent.model_calls = frame.ended_by.steps, frame.ended_by.model_calls
            self._ready.append(parent)

    # Failure

    def _fail(self, record: Failed) -> None:
        execution = self._execution(record.key)
        execution.attempts += 1
        if record.verdict == "retry":
            self._ready.append(execution)
            return
        failure = Failure(record, execution, execution, execution.site.handlers)
        if record.verdict == "fatal":
            self._give_up(failure)
        else:
            self._hold(execution)
            self._pass_on(failure, record.then)

    def _pass_on(self, failure: Failure, steps: Sequence[str]) -> None:
        """Take a failure along the steps that its record holds; with none, along those that the flow gives it."""
        execution = failure.execution
        frame, site = execution.frame, execution.site
        step, *rest = steps or fate_of(execution, failure.handlers)
        if step == TOLERATED:
            frame.tolerated = frame.tolerated or {}
            frame.tolerated[site.name] = frame.tolerated.get(site.name, 0) + 1
            self.tolerated.append(failure.event(site.name))
            if execution.handling:
                self._retire(execution)
                self._pass_on(execution.handling, rest)
            else:
                self._send(frame, execution, (), execution, site)
                self._retire(execution)
                self._settle(frame)
        elif step != RAISED:
            self._hand_over(failure, step.removeprefix(TO))
        elif frame.parent:
            self._hold(frame.parent)
            self._pass_on(Failure(failure.record, failure.origin, frame.parent, frame.parent.site.handlers), rest)
        else:
            self._give_up(failure)

    def _hand_over(self, failure: Failure, name: str) -> None:
        failed = failure.execution
        handler = failed.frame.layout.sites[name] if name in failure.handlers else None
        if handler is None or (extras := extra_args(handler, failed)) is None:
            raise FlowChanged(f"the node {name} no longer handles the failures of {failed.site.name}")
        failure.handlers = [each for each in failure.handlers if each != name]
        args = dict.fromkeys((port.name for port in handler.node.inputs), failure.event(failed.site.node.name))
        cause = failed.copy()
        cause.model_calls = max(failed.model_calls, _model_calls_until(failure))
        self._spawn(failed.frame, name, args | extras, None, cause, None, failure)

    def _handled(self, handler: Execution, failure: Failure, record: Finished) -> None:
        frame, failed = handler.frame, failure.execution
        self._retire(handler)
        if not record.sent:
            self._pass_on(failure, record.then)
        elif record.stands_in:
            self._send(frame, failed, record.sent, handler, failed.site)
            self._retire(failed)
        else:
            for each in list(frame.live.values()):
                self._cancel(each)
            frame.ending = None
            frame.region = frame.layout.graph.regions[handler.site.node.name]
            if lost := lists_lost_in(record.then):
                frame.region = replace(frame.region, partial={**frame.region.partial, **lost})
            cause = handler.copy()
            cause.flight = None
            self._begin(frame, record.sent, cause, handler.site)

    def _hold(self, execution: Execution) -> None:
        if execution.active:
            execution.active = False
            self.interrupted.append(execution)
            self.waiting.pop(execution.key, None)
            for inner in execution.child.live.values() if execution.child else ():
                self._hold(inner)

    def _give_up(self, failure: Failure) -> None:
        self.failure = failure
        for each in self.top.live.values():
            self._hold(each)

    def _resume(self) -> None:
        """After a failure, all that was held up starts afresh. After a crash or a pause nothing needs to change."""
        if self.failure or (self.ended and self.ended.status == "failed"):
            for each in list(self.executions()):
                if each.handling and self.find(each.key):
                    self._retire(each)
            for each in self.executions():
                each.active, each.attempts = True, 0
                if each.site.waits:
                    self.waiting[each.key] = each
        self.failure = self.ended = None


def _count_model_calls(execution: Execution, effects: Effects | None) -> None:
    if effects is not None and effects.usage is not None:
        execution.model_calls += effects.usage.model_calls


def _model_calls_until(failure: Failure) -> int:
    """The calls that led to a failure count too, or a loop through its handler would never reach the limit."""
    origin, usage = failure.origin, failure.record.effects and failure.record.effects.usage
    asked = origin.attempts if origin.site.node.kind == "llm" else 0  # a call with no answer has no usage
    return origin.model_calls + max(asked, usage.model_calls if usage else 0)


def _prepare(
    frame: Frame, sent: Sequence[Sent], cause: Cause, site: Site
) -> tuple[Sequence[Sent], Cause, Iterator[Cause]]:
    """Give each item its flight and each event its trail, and leave out the edges that do not deliver here."""
    traced, usable = frame.layout.traced, frame.region.edges
    is_item = [site.node.outlets[outlet].many for outlet, _, _ in sent]

    def tracing(base: Cause, entries: Sequence[Sent]) -> Cause:
        ports = (((edge.target, edge.param), event) for _, event, edges in entries for edge in edges)
        found = {port: event for port, event in ports if port in traced and event is not None} if traced else None
        if not found:
            return base
        extended = base.copy()
        extended.trail = {**(base.trail or {}), **found}
        return extended

    cause = tracing(cause, [entry for entry, item in zip(sent, is_item, strict=True) if not item])
    batch = Batch(site.max_in_flight) if site.max_in_flight else None
    causes = []
    for entry, item in zip(sent, is_item, strict=True):
        own = tracing(cause, [entry]) if item else cause
        if item and batch:
            own = own.copy()
            own.flight = Flight(batch, cause.flight)
        causes.append(own)
    if usable is not None:
        sent = [(outlet, event, tuple(filter(usable.__contains__, edges))) for outlet, event, edges in sent]
    return sent, cause, iter(causes)


def _can_run(frame: Frame, site: Site, args: dict[str, Any], cause: Cause) -> bool:
    """Whether a node can run after a stop or on a recovery path. Fills in the inputs that such a path lacks."""
    if frame.ending is not None and not site.is_side:
        return False
    if not frame.region.edges:
        return True
    name = site.node.name
    missing = frame.region.partial.get(name)
    for port in frame.region.outside.get(name, ()):
        args[port.name] = (cause.trail or {}).get((name, port.name))
        if port.mode == "list" or (port.mode == "one" and args[port.name] is None):
            missing = port.name
    if missing:
        frame.skipped = frame.skipped or {}
        frame.skipped[name, missing] = None
    return not missing
