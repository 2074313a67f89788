"""`FlowState`: the state as a flow function sees it, across many executions of its node and again in a replay."""

from __future__ import annotations

from typing import Any

from pydantic import JsonValue

from graphflow.engine.activation import Activation
from graphflow.engine.faults import StateConflict
from graphflow.engine.ledger import EMPTY, Cell
from graphflow.engine.records import SpaceName
from graphflow.engine.state import State
from graphflow.engine.values import MISSING, json_copy, same

Reads = dict[str, list[JsonValue]]
"""For each key, its value in a list of one; an empty list if it was missing."""


class _Watched(dict[str, Cell]):
    """Stands for the committed cells, and notes those that are looked at."""

    def __init__(self, cells: dict[str, Cell]) -> None:
        self.cells = cells
        self.seen: dict[str, Cell] = {}
        self.order: tuple[str, ...] = ()
        """The keys as they were last iterated."""

    def get(self, key: str, default: Any = None) -> Cell:
        cell = self.cells.get(key, EMPTY)
        self.seen.setdefault(key, cell)
        return cell

    def copy(self) -> dict[str, Cell]:
        self.seen, self.order = self.cells | self.seen, tuple(self.cells)
        return self.cells.copy()


class FlowState(State):
    def __init__(self, activation: Activation, space: SpaceName) -> None:
        super().__init__(activation.run.ledger, space, activation.node)
        self._live = self._cells
        self._watched = self._cells = _Watched(self._live)
        self._recorded: dict[str, Cell] = {}
        """What the log says so far. Only what differs from it is logged, so an unchanged value is stored once."""
        self._seen_earlier: dict[str, Cell] = {}
        self._is_replaying = False
        self._held: dict[str, tuple[Any, Any]] = {}
        """Lists and dicts that the function got before a child ran and may still change, each with what it was."""

    def replay(self, reads: Reads, order: tuple[str, ...]) -> None:
        """Show the state as one stretch read it. What the stretch before it wrote was committed long ago."""
        self._recorded |= {key: Cell(value[0], "") if value else EMPTY for key, value in reads.items()}
        self._sort(order)
        self._is_replaying = True
        self._begin(self._recorded)

    def go_live(self) -> None:
        """Show what the children have committed, but keep what a task of the function wrote while they ran."""
        if self._is_replaying:
            self._is_replaying = False
            self._begin(self._live)
        for key, slot in list(self._slots.items()):
            if not slot.written and not slot.updates:
                if isinstance(slot.value, list | dict):
                    self._held[key] = slot.value, slot.pristine
                del self._slots[key]
        self._seen_earlier, self._watched.seen = self._watched.seen, {}

    def commit(self, activation: Activation) -> tuple[Reads, tuple[str, ...]]:
        """Hand the writes to the node's attempt, and return what has to be logged of the reads.

        With them comes the order in which the keys were iterated, if a replay would not have them in that order.
        """
        seen, order = self._seen_earlier | self._watched.seen, self._watched.order
        self._write(activation)
        self._begin(self._live)
        news = {key: cell for key, cell in seen.items() if not _alike(self._recorded.get(key, EMPTY), cell)}
        self._recorded |= news
        reads = {key: [] if cell.value is MISSING else [cell.value] for key, cell in news.items()}
        if tuple(self._recorded)[: len(order)] == order:
            return reads, ()
        self._sort(order)
        return reads, order

    def _sort(self, order: tuple[str, ...]) -> None:
        if order:
            self._recorded = dict.fromkeys(order, EMPTY) | self._recorded

    def _write(self, activation: Activation) -> None:
        target = activation.state(self._space)
        for key, (value, before) in self._held.items():
            slot = self._slots.get(key)
            if not same(before, value) and not (slot and slot.assigned):
                current = self._live.get(key, EMPTY)
                if not same(before, current.value) or (slot and slot.written):
                    raise StateConflict(
                        f"{self._node} changed a value that it read from the state key {key!r} before a child ran, but "
                        f"{current.writer} changed that key in between; read it again after ctx.run"
                    )
                target[key] = value
        for key in dict.fromkeys(change.path[0] for change in self.changes()):
            if key in self:
                target[key] = self[key]
            else:
                target.discard(key)

    def _begin(self, cells: dict[str, Cell]) -> None:
        values = {key: value for key, (value, _) in self._held.items()}
        values |= {key: slot.value for key, slot in self._slots.items() if isinstance(slot.value, list | dict)}
        unchanged = {key: held for key, held in self._held.items() if held[0] is values[key] and same(held[1], held[0])}
        self._held = {key: unchanged.get(key) or (value, json_copy(value, key)) for key, value in values.items()}
        self._slots = {}
        self._watched = self._cells = _Watched(cells)


def _alike(one: Cell, other: Cell) -> bool:
    return same(one.value, other.value)
