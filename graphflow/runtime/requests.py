"""Open requests: what a run is waiting for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from itertools import takewhile
from typing import Any

from graphflow.engine.activation import RunScope
from graphflow.engine.machine import Machine
from graphflow.engine.records import Key
from graphflow.engine.work import Execution
from graphflow.events import InputRequest


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    event: InputRequest[Any]
    node: str
    run_id: str
    session_id: str
    user: str | None
    deadline: datetime | None


def asked(execution: Execution) -> InputRequest[Any]:
    event: InputRequest[Any] = execution.args["request"]
    return event


def request_id(run: RunScope, execution: Execution) -> str:
    return run.digest(execution)[:12]


def due_at(execution: Execution) -> float | None:
    deadline = asked(execution).deadline
    if isinstance(deadline, timedelta):
        return execution.asked[1] + deadline.total_seconds()
    return None if deadline is None else deadline.timestamp()


class OpenRequests:
    """Finds a run's open requests by id and by deadline. Each is looked at once, however many are open."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._seen = 0
        """The requests opened before this position of the run are indexed."""
        self._unnamed: list[Execution] = []
        self._by_id: dict[str, Execution] = {}
        self._deadlines: list[tuple[float, int, Key]] = []

    def named(self, run: RunScope, request: str) -> Execution | None:
        self._catch_up()
        while self._unnamed and request not in self._by_id:
            execution = self._unnamed.pop()
            self._by_id[request_id(run, execution)] = execution
        found = self._by_id.get(request)
        return found if found and found.key in self._machine.waiting else None

    def earliest(self, is_answered: Callable[[Execution], bool]) -> tuple[float, Execution] | None:
        """The next deadline, and its request."""
        self._catch_up()
        while self._deadlines:
            due, _, key = self._deadlines[0]
            if (execution := self._machine.waiting.get(key)) and not is_answered(execution):
                return due, execution
            heappop(self._deadlines)
        return None

    def _catch_up(self) -> None:
        machine = self._machine
        for execution in takewhile(lambda each: each.asked[0] >= self._seen, reversed(machine.waiting.values())):
            self._unnamed.append(execution)
            if (due := due_at(execution)) is not None:
                heappush(self._deadlines, (due, execution.asked[0], execution.key))
        self._seen = machine.position


def describe(run: RunScope, execution: Execution) -> Request:
    due = due_at(execution)
    deadline = None if due is None else datetime.fromtimestamp(due, UTC)
    ids = run.run_id, run.session_id, run.user
    return Request(request_id(run, execution), asked(execution), execution.site.name, *ids, deadline)
