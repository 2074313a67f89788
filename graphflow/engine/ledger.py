"""What a session's records add up to: its state, its logs and the index of its artifacts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from graphflow.engine.faults import RecordError
from graphflow.engine.records import Change, Record, SpaceName, Started
from graphflow.engine.values import MISSING, changed, json_copy
from graphflow.engine.work import NOTHING

Entry = TypeVar("Entry", bound=BaseModel)


class Cell(NamedTuple):
    """A key's value and the node that wrote it. Every write makes a new cell, so a cell is also a version."""

    value: Any
    writer: str


EMPTY = Cell(MISSING, "")


class Ledger:
    """The `session` and `artifacts` spaces last for the session; the `run` space is emptied when a run starts."""

    __slots__ = ("cells", "logs", "settled", "views")

    def __init__(self) -> None:
        self.cells: defaultdict[SpaceName, dict[str, Cell]] = defaultdict(dict)
        self.logs: dict[tuple[SpaceName, str], list[Any]] = NOTHING
        self.settled: Mapping[tuple[SpaceName, str], int] = NOTHING
        """How many entries of each log are from earlier runs."""
        self.views: Mapping[object, Any] = NOTHING
        """What was worked out from earlier runs, so that the next need not do it again. Copies share it."""

    def keep_view(self, key: object, view: Any) -> None:
        self.views = {**self.views, key: view}

    def copy(self) -> Ledger:
        """Values and entries are never changed in place, so they are shared."""
        other = Ledger()
        other.cells.update({space: cells.copy() for space, cells in self.cells.items()})
        other.logs = {name: log.copy() for name, log in self.logs.items()}
        other.settled, other.views = self.settled, self.views
        return other

    def apply(self, changes: Iterable[Change], writer: str) -> None:
        for change in changes:
            space, op, path, value = change
            key = path[0]
            if op == "log":
                if (log := self.logs.get((space, key))) is None:
                    log = self._new_log(space, key)
                log.append(value)
            else:
                # A deleted key keeps a cell, so that a node which read it before can see that it has changed.
                cells = self.cells[space]
                try:
                    cells[key] = Cell(changed(cells.get(key, EMPTY).value, change), writer)
                except (TypeError, AttributeError, RecursionError):
                    raise RecordError(f"the session is damaged: a change to {key!r} does not fit its value") from None

    def follow(self, record: Record) -> None:
        """Apply a record that was read back."""
        if isinstance(record, Started):
            self.forget_run()
        if record.effects:
            self.apply(record.effects.changes, "an earlier node")

    def forget_run(self) -> None:
        self.cells.pop("run", None)
        if self.logs:
            self.logs = {name: log for name, log in self.logs.items() if name[0] != "run"}
            self.settled = {name: len(log) for name, log in self.logs.items()}

    def values(self, space: SpaceName = "session") -> dict[str, Any]:
        """A copy that the caller may change."""
        return {key: json_copy(cell.value, key) for key, cell in self.cells[space].items() if cell.value is not MISSING}

    def log(self, space: SpaceName, name: str, entry_type: type[Entry]) -> list[Entry]:
        """The log itself, which grows. Entries that came from a store become models when they are first asked for."""
        if (log := self.logs.get((space, name))) is None:
            log = self._new_log(space, name)
        if log and type(log[0]) is dict:
            log[:] = [entry_type.model_validate_json(to_json(each)) if type(each) is dict else each for each in log]
        return log

    def _new_log(self, space: SpaceName, name: str) -> list[Any]:
        self.logs = self.logs or {}
        return self.logs.setdefault((space, name), [])

    def snapshot(self) -> list[Change]:
        """The changes that make an empty ledger hold what this one keeps between runs."""
        lasting: tuple[SpaceName, ...] = ("session", "artifacts")
        cells = ((space, key, cell.value) for space in lasting for key, cell in self.cells[space].items())
        changes = [Change(space, "set", (key,), value) for space, key, value in cells if value is not MISSING]
        for (space, name), log in self.logs.items():
            if space != "run":
                changes += [Change(space, "log", (name,), entry) for entry in log]
        return changes
