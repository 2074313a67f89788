"""What a caller is shown of runs, records and requests. Configs and the text of exceptions stay on the server."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from graphflow.engine.decoding import StoredEvent
from graphflow.engine.faults import FlowChanged
from graphflow.engine.records import Ended, Entered, Failed, Finished, Record, execution_id, new_events
from graphflow.engine.store import RunInfo
from graphflow.events import ChunkEvent, DisplayEvent, Event, ExceptionEvent, ThoughtEvent, Usage
from graphflow.runtime.feeds import DroppedEvent
from graphflow.runtime.requests import Request
from graphflow.runtime.result import RunResult
from graphflow.server.encoding import plain
from graphflow.server.forms import Forms
from graphflow.server.visit import Visit

View = dict[str, Any]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def event_view(event: Event, show_errors: bool) -> View:
    name, data = (event.type, event.fields) if isinstance(event, StoredEvent) else (type(event).__name__, plain(event))
    return {"type": name, "data": data if show_errors else without_exceptions(data)}


def without_exceptions(value: Any) -> Any:
    """By shape and at any depth, since a handler may put the `ExceptionEvent` that it took in a field of its own."""
    if isinstance(value, list):
        return [without_exceptions(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() >= ExceptionEvent.model_fields.keys():
        return {**value, "message": None, "inputs": {}}
    return {key: without_exceptions(each) for key, each in value.items()}


def record_view(seq: int, record: Record, show_errors: bool) -> View:
    view: View = {"type": type(record).__name__.lower(), "seq": seq, "at": record.at}
    if isinstance(record, Finished | Entered | Failed):
        view |= {"node": record.key[1], "execution": execution_id(record.key), "began": record.began}
    if isinstance(record, Failed):
        message = record.message if show_errors else None
        view |= {"will_retry": record.verdict == "retry", "error_type": record.error_type, "message": message}
    elif isinstance(record, Ended):
        view |= {"status": record.status, "node": record.node, "message": record.message if show_errors else None}
    view["events"] = [event_view(each, show_errors) for each in new_events(record)]
    view["messages"] = list(_said(record))
    return view


def _said(record: Record) -> Iterator[View]:
    """What agents said in this record. Chunks are not stored, so this is the text that lasts."""
    for change in record.effects.changes if record.effects else ():
        entry = plain(change.value) if change.op == "log" else None
        if isinstance(entry, dict) and entry.get("kind") in ("answer", "reply"):
            parts = [part for part in (entry.get("content") or {}).get("parts") or () if part.get("text")]
            if parts:
                text = "".join(part["text"] for part in parts if not part.get("thought"))
                thought = "".join(part["text"] for part in parts if part.get("thought"))
                yield {"author": entry["author"], "text": text, "thought": thought}


def display_view(event: DisplayEvent, show_errors: bool) -> View:
    if isinstance(event, DroppedEvent):
        return {"type": "dropped", "count": event.count}
    origin = {"node": event.node, "execution": event.execution, "attempt": event.attempt}
    if isinstance(event, ChunkEvent | ThoughtEvent):
        return {"type": "chunk" if isinstance(event, ChunkEvent) else "thought", **origin, "text": event.text}
    return {"type": "display", **origin, "event": event_view(event, show_errors)}


def request_view(visit: Visit, request: Request) -> View:
    return {
        "flow": visit.runner.app,
        **{name: getattr(request, name) for name in ("id", "run_id", "session_id", "node", "deadline")},
        "prompt": request.event.prompt,
        "event": event_view(request.event, visit.show_errors),
        "answers": Forms(visit.runner, visit.locale).of(request.event.answer_types()),
    }


def run_summary(run: RunInfo) -> View:
    return {
        "flow": run.app,
        "run_id": run.id,
        "session_id": run.session,
        "status": run.status,
        "updated": moment(run.updated),
    }


async def run_view(visit: Visit, run_id: str) -> View:
    """For a run that has been found to be the caller's."""
    try:
        result = await visit.runner.result(run_id)
    except FlowChanged as error:
        _, run = await visit.run(run_id)
        errors = [_failure(visit, None, type(error).__name__, str(error))]
        empty = {"text": "", "output": None, "requests": [], "usage": plain(Usage())}
        return {**run_summary(run), **empty, "errors": errors}
    return {
        "run_id": run_id,
        "session_id": result.session_id,
        "status": result.status,
        "flow": visit.runner.app,
        "updated": moment(result.records[-1].at),
        "text": result.text,
        "output": result.output and event_view(result.output, visit.show_errors),
        "requests": [request_view(visit, each) for each in result.requests],
        "errors": _failures(visit, result),
        "usage": plain(result.usage),
    }


def _failures(visit: Visit, result: RunResult) -> list[View]:
    failures = [_failure(visit, each.node, each.error_type, each.message) for each in result.errors]
    last = result.records[-1]
    if result.status == "failed" and len(failures) == len(result.tolerated) and isinstance(last, Ended):
        failures.append(_failure(visit, last.node, "RunError", last.message))  # a stall or a limit: no node raised
    return failures


def _failure(visit: Visit, node: str | None, error_type: str, message: str | None) -> View:
    return {"node": node, "error_type": error_type, "message": message if visit.show_errors else None}
