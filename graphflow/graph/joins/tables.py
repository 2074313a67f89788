"""The tables that the matcher follows at run time, with every decision already made.

They are not named tuples, whose fields CPython reads at half the speed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal, TypeVar

from graphflow.graph.joins.wiring import Mode
from graphflow.graph.model import Edge, Node

Key = TypeVar("Key")
Value = TypeVar("Value")

Address = tuple[int, int]
"""Where a watch's events are kept: the number of its key, and its place in that key's scope."""

AFTER_ITEMS: Final = 1 << 29
"""Added to a node's rank where it stands in a list's order, to put it after positions in a list or tuple."""


class Memo(dict[Key, Value]):
    """A table whose rows are made when first asked for, since guards can pass in more combinations than ever occur."""

    __slots__ = ("_make",)
    _LIMIT = 4096

    def __init__(self, make: Callable[[Key], Value]) -> None:
        self._make = make

    def __missing__(self, key: Key) -> Value:
        value = self._make(key)
        if len(self) < self._LIMIT:
            self[key] = value
        return value


@dataclass(slots=True)
class Opening:
    """A new scope for `key` with `size` cells. Of the scopes above it only those in `kept` are still of use."""

    key: int
    size: int
    kept: tuple[int, ...]
    forgets_order: bool
    """No list that is open already can be reached from here."""


@dataclass(slots=True)
class Lap:
    """A pass through the head of a loop whose rounds some list must keep in order."""

    tag: int
    """Negative, so that it cannot be mistaken for a position."""
    branch: int
    branches_out: bool


@dataclass(slots=True)
class Spawn:
    task: Task
    param: str | None
    """The parameter that gets the event, if any does."""
    inherits: int
    """The watches that it feeds in the same scopes as the execution that caused it."""
    branch: tuple[int, ...]
    """What it adds to the order: nothing, unless a sibling feeds the same list."""


@dataclass(slots=True)
class Visit:
    """What happens, in this order, as an event passes some vertices."""

    opening: Opening | None = None
    lap: Lap | None = None
    reaches: tuple[Address, ...] = ()
    """Lists that from now on are at least `[]`."""
    stores: tuple[tuple[int, int, int], ...] = ()
    """The address and number of each watch that keeps the event."""
    spawns: tuple[Spawn, ...] = ()
    then: tuple[Visit, ...] = ()


@dataclass(slots=True)
class Exit:
    """What follows from one outlet. A list makes its `batch` visits once, and is then delivered item by item."""

    batch: tuple[Visit, ...] | None
    numbers_items: bool
    deliveries: Memo[tuple[Edge, ...], Visit]


@dataclass(slots=True)
class Need:
    """An input to wait for. `label` is how messages name it, and is empty for a hidden one."""

    param: str
    mode: Mode
    key: int
    slot: int
    watch: int
    is_required: bool
    label: str


@dataclass(slots=True, eq=False, repr=False)
class Task:
    """How to run a step."""

    number: int
    node: Node
    role: Literal["node", "seed", "gate"]
    feeds: int
    """The watches that stay open for as long as an execution of it is live."""
    needs: tuple[Need, ...] = ()
    is_plain: bool = True
    """It is ready as soon as it is spawned."""
    rounds: tuple[tuple[str, tuple[tuple[str, str, bool], ...]], ...] = ()
    """Its hidden inputs, each with the parameters that it fills: their name, the gate's name, and whether a list."""
    reruns_on: tuple[str, ...] = ()
    """For a gate, the inputs that cause another round."""
    done: Visit | None = None
    numbers_outputs: bool = False
    exits: tuple[Exit, ...] = ()
