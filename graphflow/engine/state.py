"""`State`: one attempt's view of the state. Its writes are buffered until the node's record is committed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from graphflow.engine.faults import StateConflict, StateError
from graphflow.engine.ledger import EMPTY, Cell, Ledger
from graphflow.engine.records import Change, SpaceName
from graphflow.engine.values import MISSING, difference, json_copy, same

_UNLOADED: Any = object()


class _Slot:
    """What an attempt has done with one key."""

    seen: Cell | None = None
    """The cell that it read, if it did."""
    value: Any = _UNLOADED
    pristine: Any = None
    """What `value` was when it was handed out. If they differ, it was changed in place."""
    assigned = False
    updates: tuple[tuple[Callable[[Any], Any], Any], ...] = ()

    @property
    def written(self) -> bool:
        return self.assigned or (self.value is not _UNLOADED and not same(self.pristine, self.value))

    def updated(self, value: Any, key: str) -> Any:
        """A copy of `value`, after the updates."""
        value = value if value is MISSING else json_copy(value, key)
        for function, default in self.updates:
            value = function(json_copy(default, key) if value is MISSING else value)
        return value


class State(MutableMapping[str, Any]):
    """A dict of JSON values. A value is copied when it is first read, so changing it in place counts as a write."""

    def __init__(self, ledger: Ledger, space: SpaceName, node: str) -> None:
        self._cells = ledger.cells[space]
        self._space: SpaceName = space
        self._node = node
        self._slots: dict[str, _Slot] = {}

    def __getitem__(self, key: str) -> Any:
        slot = self._slot(key)
        if slot.value is _UNLOADED:
            slot.seen = self._cells.get(key, EMPTY)
            slot.value = slot.updated(slot.seen.value, key)
            slot.pristine = json_copy(slot.value, key) if slot.updates else slot.seen.value
        if slot.value is MISSING:
            raise KeyError(key)
        return slot.value

    def __setitem__(self, key: str, value: Any) -> None:
        json_copy(value, key)  # to fail on the user's own line; the commit checks again
        self._assign(key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._assign(key, MISSING)

    def __iter__(self) -> Iterator[str]:
        committed = self._cells.copy()  # in one step, since a node in a thread reads while others commit
        for key in list(committed | self._slots):
            slot = self._slots.get(key)
            if slot and slot.value is not _UNLOADED:
                if slot.value is not MISSING:
                    yield key
            elif (slot and slot.updates) or committed.get(key, EMPTY).value is not MISSING:
                yield key

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"State({self.to_dict()!r})"

    def to_dict(self) -> dict[str, Any]:
        return dict(self.items())

    def discard(self, key: str) -> None:
        """Delete a key if it is there, without reading it."""
        self._assign(key, MISSING)

    def update(self, key: Any = (), function: Any = None, /, default: Any = None, **values: Any) -> None:
        """`update(key, function, default)` replaces the value with `function(value)` at commit, and never conflicts.

        The function may be called more than once, so it should have no other effect. With a mapping or keywords, this
        is `dict.update`.
        """
        if not isinstance(key, str):
            super().update(key, **values, **({} if default is None else {"default": default}))
            return
        if not callable(function):
            raise StateError(f"update({key!r}, ...) takes a function from the old value to the new one")
        slot = self._slot(key)
        slot.assigned = slot.written
        slot.updates += ((_as_it_stands(function), default),)
        if slot.value is not _UNLOADED:
            slot.value = function(json_copy(default if slot.value is MISSING else slot.value, key))
            slot.pristine = json_copy(slot.value, key)

    def changes(self) -> list[Change]:
        """What to commit, against the state as it is now. Raises `StateConflict` or `StateError`."""
        changes: list[Change] = []
        for key, slot in self._slots.items():
            current = self._cells.get(key, EMPTY)
            if slot.written:
                if slot.seen is not None and slot.seen is not current:
                    raise StateConflict(
                        f"{self._node} read the state key {key!r} and wrote it, but {current.writer} changed it in "
                        "between; use update(key, function, default), which cannot lose a change"
                    )
                changes += difference(self._space, (key,), current.value, slot.value)
            elif slot.updates:
                changes += difference(self._space, (key,), current.value, slot.updated(current.value, key))
        return changes

    def _slot(self, key: str) -> _Slot:
        slot = self._slots.get(key)
        if slot is None:
            if not isinstance(key, str):
                raise StateError(f"a state key must be a text, not {key!r}")
            slot = self._slots[key] = _Slot()
        return slot

    def _assign(self, key: str, value: Any) -> None:
        slot = self._slot(key)
        slot.value = value
        slot.assigned = True


def _as_it_stands(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """With the values that its variables have now. It is called at commit, when a loop around it has moved on."""
    if type(function) is not FunctionType or not function.__closure__:
        return function
    with suppress(ValueError):  # one of them has no value yet
        cells = tuple(CellType(each.cell_contents) for each in function.__closure__)
        copy = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy
    return function
