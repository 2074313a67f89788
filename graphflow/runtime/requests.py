"""Open requests: what a run is waiting for."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from graphflow.engine.activation import RunScope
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


def describe(run: RunScope, execution: Execution) -> Request:
    due = due_at(execution)
    deadline = None if due is None else datetime.fromtimestamp(due, UTC)
    ids = run.run_id, run.session_id, run.user
    return Request(request_id(run, execution), asked(execution), execution.site.name, *ids, deadline)
