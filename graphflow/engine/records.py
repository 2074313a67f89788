"""The journal's records. A run is a `Started`, one record for each thing that a node did, and an `Ended`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from graphflow.engine.store import RunStatus
from graphflow.events import ControlEvent, Usage
from graphflow.graph.model import Sent

Key = tuple[int, str, int]
"""Names an execution: its frame, its node's full name, and how often that node was ready in the frame before.

A frame is one run of a graph. The top one is 0, and a sub-graph's is the position of its `Entered` in the run.
"""

SpaceName = Literal["session", "run", "artifacts"]


class Change(NamedTuple):
    """One change to the state. `path` is a key, then the keys of the objects inside its value.

    `extend` adds to the end of a list or a text. `log` appends a model to the log of that name, which is no state key.
    """

    space: SpaceName
    op: Literal["set", "delete", "extend", "log"]
    path: tuple[str, ...]
    value: Any = None


@dataclass(slots=True)
class Effects:
    """What an attempt did besides returning: committed with its record, or not at all."""

    changes: Sequence[Change] = ()
    usage: Usage | None = None
    blobs: Mapping[str, bytes] | None = None
    letter: str | None = None
    """The key of the inbox letter that it used up."""


@dataclass(slots=True)
class Started:
    at: float
    sent: Sequence[Sent]
    configs: Mapping[str, Any]
    effects: Effects | None = None


@dataclass(slots=True)
class Finished:
    """A node returned. With `stands_in` it is a handler, and `sent` left by the failed node's edges.

    With `echo` the event is not new: a sub-graph node passed on the event that its graph ended with.
    """

    key: Key
    began: float
    at: float
    sent: Sequence[Sent]
    effects: Effects | None = None
    stands_in: bool = False
    echo: bool = False
    then: Sequence[str] = ()
    """For a handler: where the failure went next if it only observed, or what its recovery path lacks. See `fates`."""


@dataclass(slots=True)
class Entered:
    """A sub-graph node began its graph. With `echo` it passed on the event that it was given."""

    key: Key
    began: float
    at: float
    sent: Sequence[Sent]
    effects: Effects | None = None
    echo: bool = False


@dataclass(slots=True)
class Failed:
    """An attempt failed. The `verdict` says what follows: another attempt, the handlers, or the end of the run."""

    key: Key
    began: float
    at: float
    verdict: Literal["retry", "final", "fatal"]
    error_type: str
    message: str
    effects: Effects | None = None
    error: BaseException | None = None
    """Known only to the process in which it was raised."""
    then: Sequence[str] = ()
    """Where a `final` failure went. See `fates`."""


@dataclass(slots=True)
class Resumed:
    at: float
    effects: Effects | None = None


@dataclass(slots=True)
class Ended:
    """The scheduler let go of the run. A `paused` or `failed` one may go on after a `Resumed`."""

    at: float
    status: RunStatus
    node: str | None = None
    message: str | None = None
    timed: float = 0.0
    """The seconds so far that count towards the run's timeout."""
    effects: Effects | None = None


Record = Started | Finished | Entered | Failed | Resumed | Ended


def new_events(record: Record) -> list[ControlEvent]:
    """The control events that first appear in this record."""
    if isinstance(record, Started) or (isinstance(record, Finished | Entered) and not record.echo):
        return [event for _, event, _ in record.sent if event is not None]
    return []


def execution_id(key: Key) -> str:
    """How display events, spans and the HTTP API name an execution."""
    frame, name, ordinal = key
    return f"{name}#{frame}.{ordinal}"
