"""The machine's live work: executions, the frames that they run in, and what they inherit from their causes."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from graphflow.engine.layout import Layout, Site
from graphflow.engine.matching import Matcher
from graphflow.engine.records import Failed, Key, execution_id
from graphflow.events import ControlEvent, ExceptionEvent
from graphflow.graph.model import START

if TYPE_CHECKING:
    from graphflow.engine.lanes import Lane

OBJECTS_PER_EXECUTION = 30
"""About how many objects an execution and its record are made of."""
Trail = Mapping[tuple[str, str], ControlEvent]
"""For each traced parameter, the latest event that was sent to it along a chain of causes."""


NOTHING: Any = MappingProxyType({})
"""In place of a dict that most runs never write to. Write with `x = x or {}` first."""


class Cause:
    """What is handed down a chain of causes."""

    __slots__ = ("flight", "model_calls", "steps", "trail")
    steps: int
    model_calls: int
    flight: Flight | None
    trail: Trail | None

    def copy(self) -> Cause:
        return new_cause(self.steps, self.model_calls, self.flight, self.trail)


def new_cause(steps: int, model_calls: int, flight: Flight | None, trail: Trail | None) -> Cause:
    cause = Cause()
    cause.steps, cause.model_calls = steps, model_calls
    cause.flight, cause.trail = flight, trail
    return cause


def merged(causes: Sequence[Cause]) -> Cause:
    """A join's cause: its trigger's item, the longest chain, and what its inputs agree on."""
    trigger = causes[0]
    steps = model_calls = 0
    is_traced = False
    for each in causes:
        if each.steps > steps:
            steps = each.steps
        if each.model_calls > model_calls:
            model_calls = each.model_calls
        if each.trail:
            is_traced = True
    return new_cause(steps, model_calls, trigger.flight, _agreed(causes) if is_traced else None)


def _agreed(causes: Sequence[Cause]) -> Trail:
    trails = [each.trail for each in causes[1:] if each.trail]
    agreed = {key: event for trail in trails for key, event in trail.items()}
    disputed = {key for trail in trails for key, event in trail.items() if agreed[key] is not event}
    return {key: event for key, event in agreed.items() if key not in disputed} | dict(causes[0].trail or {})


class Execution(Cause):
    """One node with one set of inputs, from when it is ready until it is over.

    The machine fills it in: an `__init__` would add a twentieth to the cost of a step.
    """

    __slots__ = (
        "active",
        "args",
        "asked",
        "attempts",
        "child",
        "fault",
        "frame",
        "handling",
        "key",
        "lane",
        "site",
        "ticket",
    )
    key: Key
    site: Site
    frame: Frame
    args: dict[str, Any]
    ticket: Any
    active: bool
    """False once it is over, and while a failure holds it up."""
    attempts: int
    """How many attempts have failed."""
    child: Frame | None
    """A sub-graph node's frame, once it has entered it."""
    handling: Failure | None
    """The failure that a handler was given."""
    fault: str | None
    lane: Lane | None
    """The scheduler's lane that is making its attempt, or waiting to make the next."""
    asked: tuple[int, float]
    """For a request, the position and the time of the record that opened it."""

    @property
    def id(self) -> str:
        """Unique within the run, and the same after a resume."""
        return execution_id(self.key)


class Frame:
    """One run of a graph: the top one, or a sub-graph node's."""

    __slots__ = (
        "counts",
        "ended_by",
        "ending",
        "layout",
        "live",
        "matcher",
        "number",
        "parent",
        "region",
        "skipped",
        "start",
        "tolerated",
        "unwanted",
    )

    def __init__(self, number: int, layout: Layout, parent: Execution | None, start: ControlEvent) -> None:
        self.number = number
        self.layout = layout
        self.parent = parent
        self.start = start
        self.region = layout.graph.regions[START]
        self.matcher: Matcher | None = None
        self.unwanted: list[Any] | None = None
        """Once a stop has won or a recovery path is taken: the tickets of work that will not run, for the matcher."""
        self.ending: ControlEvent | None = None
        """The stop or escalation that won."""
        self.ended_by: Cause | None = None
        self.live: dict[Key, Execution] = {}
        self.counts: dict[str, int] = {}
        self.tolerated: dict[str, int] = NOTHING
        self.skipped: dict[tuple[str, str], None] = NOTHING


@dataclass(slots=True)
class Failure:
    """A failure on its way out: it began with `record`, and has reached `execution`."""

    record: Failed
    origin: Execution
    execution: Execution
    handlers: Sequence[str]
    """Those that have not had it yet."""

    def at_origin(self) -> ExceptionEvent:
        return Failure(self.record, self.origin, self.origin, ()).event(self.origin.site.name)

    def event(self, node: str) -> ExceptionEvent:
        inside = "" if self.origin is self.execution else f"{self.origin.site.name}: "
        return ExceptionEvent(
            node=node,
            inputs=self.execution.args,
            error_type=self.record.error_type,
            message=inside + self.record.message,
            attempts=self.origin.attempts,
        )


@dataclass(slots=True, eq=False)
class Batch:
    """The items of one fan-out that has `max_in_flight`."""

    free: int
    resuming: deque[Flight] = field(default_factory=deque)
    fresh: deque[Flight] = field(default_factory=deque)


@dataclass(slots=True, eq=False)
class Flight:
    """The work under one item. It takes a place in its batch while any of that work is live."""

    batch: Batch
    outer: Flight | None
    live: int = 0
    has_place: bool = False
    has_flown: bool = False
    held: list[Execution] = field(default_factory=list)

    def board(self) -> None:
        """Count one more execution under this item."""
        self.live += 1
        if self.live == 1:
            if self.outer:
                self.outer.board()
            if self.batch.free:
                self.batch.free -= 1
                self.has_place = self.has_flown = True
            else:
                (self.batch.resuming if self.has_flown else self.batch.fresh).append(self)

    def holds(self, execution: Execution) -> bool:
        """Keep the execution back if this item, or one around it, has no place yet."""
        if not self.has_place:
            self.held.append(execution)
            return True
        return self.outer is not None and self.outer.holds(execution)

    def land(self) -> list[Execution]:
        """Count one execution less, and return those that were held for the place that this frees."""
        self.live -= 1
        if self.live:
            return []
        released = self.outer.land() if self.outer else []
        if self.has_place:
            self.has_place = False
            batch = self.batch
            while batch.resuming or batch.fresh:
                flight = (batch.resuming or batch.fresh).popleft()
                if flight.live and not flight.has_place:
                    flight.has_place = flight.has_flown = True
                    held, flight.held = flight.held, []
                    return released + held
            batch.free += 1
        return released

    @property
    def is_flying(self) -> bool:
        return self.has_place and (self.outer is None or self.outer.is_flying)
