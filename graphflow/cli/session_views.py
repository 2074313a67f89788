"""Prints sessions, for people and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphflow.cli.failures import CliError
from graphflow.cli.terminal import as_json, moment, note, one_line, say, say_table
from graphflow.engine.decoding import StoredEvent
from graphflow.engine.records import Ended, Entered, Failed, Finished, Record, Resumed, new_events
from graphflow.engine.store import Store
from graphflow.events import ControlEvent
from graphflow.runtime.sessions import Session


async def say_sessions(store: Store, app: str | None, user: str | None, json: bool) -> None:
    sessions = await store.sessions(app, user)
    runs = {(name, run.id): run for name in {each.app for each in sessions} for run in await store.runs(name)}
    rows = [
        {
            "id": each.id,
            "app": each.app,
            "user": each.user,
            "updated": each.updated,
            "run_id": run.id if (run := runs.get((each.app, each.run or ""))) else None,
            "status": run.status if run else None,
        }
        for each in sessions
    ]
    if json:
        say(as_json(rows))
    elif rows:
        cells = ({**row, "updated": moment(each.updated)}.values() for row, each in zip(rows, sessions, strict=True))
        header = ("SESSION", "APP", "USER", "UPDATED", "LATEST RUN", "STATUS")
        say_table(header, ([cell or "-" for cell in row] for row in cells))
    else:
        note("There are no sessions" + (" that match." if app or user else " in this store."))


def say_session(session: Session, at: int | None, json: bool) -> None:
    seq = session.seq if at is None else at
    if not session.first - 1 <= seq <= session.seq:
        raise CliError(f"the session {session.id!r} has records {session.first} to {session.seq}, and no record {at}")
    ledger = session.ledger_at(seq)
    state, artifacts = ledger.values(), ledger.values("artifacts")
    runs = [run for run in session.runs if run.first <= seq]
    entries = {
        run.id: [
            {"seq": number, **entry}
            for number, record in enumerate(session.records_of(run.id), run.first)
            if number <= seq
            for entry in _entries(record)
        ]
        for run in runs
    }
    if json:
        listed = [{"id": run.id, "status": run.status, "updated": run.updated, "log": entries[run.id]} for run in runs]
        about = {"id": session.id, "app": session.app, "user": session.user, "seq": seq}
        return say(as_json({**about, "runs": listed, "state": state, "artifacts": artifacts}))
    say(f"Session {session.id} of {session.app}" + (f", for {session.user}" if session.user else ""))
    for run in runs:
        say(f"\nRun {run.id}: {run.status}, {moment(run.updated)}")
        rows = ((each["seq"], each["node"] or "-", one_line(_in_words(each), 140)) for each in entries[run.id])
        say_table(("#", "NODE", "WHAT"), rows)
    say(f"\nState: {as_json(state, indent=2)}")
    if artifacts:
        say("")
        latest = ((name, versions[-1]["version"], versions[-1]["size"]) for name, versions in artifacts.items())
        say_table(("ARTIFACT", "VERSION", "BYTES"), latest)
    return None


def _entries(record: Record) -> Iterator[dict[str, Any]]:
    node = record.key[1] if isinstance(record, Finished | Entered | Failed) else None
    events = new_events(record)
    yield from ({"node": node, **_event(event)} for event in events)
    if isinstance(record, Failed):
        what = "retried" if record.verdict == "retry" else "failed"
        yield {"node": node, "status": what, "message": f"{record.error_type}: {record.message}"}
    elif isinstance(record, Ended):
        yield {"node": record.node, "status": record.status, "message": record.message}
    elif isinstance(record, Resumed) or (isinstance(record, Finished) and not events and not record.echo):
        yield {"node": node, "status": "resumed" if node is None else "done", "message": None}


def _event(event: ControlEvent) -> dict[str, Any]:
    if isinstance(event, StoredEvent):
        return {"event": event.type, "fields": event.fields}
    return {"event": type(event).__name__, "fields": dict(event)}


def _in_words(entry: dict[str, Any]) -> str:
    if "event" not in entry:
        return ": ".join(filter(None, (entry["status"], entry["message"])))
    fields = (f"{name}={as_json(value)}" for name, value in entry["fields"].items() if value not in (None, "", []))
    return f"{entry['event']}({', '.join(fields)})"
