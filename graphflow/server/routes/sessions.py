"""Sessions, their history and their artifacts."""

import asyncio
import mimetypes
import re
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Response

from graphflow.engine.decoding import LooseReader
from graphflow.engine.records import new_events
from graphflow.engine.repeats import read_records
from graphflow.engine.store import SessionInfo
from graphflow.events import UserMessageEvent
from graphflow.resources.artifacts import ArtifactView
from graphflow.runtime.checkpoints import load_ledger
from graphflow.runtime.errors import NotFound
from graphflow.server import shapes
from graphflow.server.bodies import JsonRoute
from graphflow.server.encoding import Json
from graphflow.server.routes.runs import Limit, Offset
from graphflow.server.views import View, event_view, moment, record_view, run_summary
from graphflow.server.visit import Listing, Name, Visit, Visiting, check_addressable

router = APIRouter(tags=["sessions"], route_class=JsonRoute)
_TITLE_LENGTH = 80
_INERT = re.compile(r"text/(plain|csv|markdown)|application/(json|pdf|zip)|image/(png|jpeg|gif|webp)|(audio|video)/\w+")
"""The types that no browser runs. Any other, such as HTML, SVG or a script, is sent as plain bytes."""


@router.get("/sessions", response_model=list[shapes.SessionSummary])
async def list_sessions(visits: Listing, limit: Limit = 100, offset: Offset = 0) -> Response:
    """The caller's sessions, the most recently changed first."""
    readers = [(visit, LooseReader(visit.runner.graph)) for visit in visits]
    found = [(visit, each, reader) for visit, reader in readers for each in await visit.sessions()]
    found.sort(key=lambda each: -each[1].updated)
    return Json([await _summary(*each) for each in found[offset : offset + limit]])


@router.get(
    "/sessions/{session:path}/artifacts/{name:path}",
    response_class=Response,
    responses={200: {"content": {"*/*": {}}}},
)
async def get_artifact(
    session: Name, name: Name, visit: Visiting, version: Annotated[int | None, Query(ge=0)] = None
) -> Response:
    """An artifact's content, by default its latest version. It is always a download."""
    # The route splits at the last `/artifacts/`, which may be in the name. A session's id has none.
    session, _, name = f"{session}/artifacts/{name}".partition("/artifacts/")
    artifacts, _ = await _contents(visit, await visit.session(session))
    found = [each for each in artifacts.versions(name) if version in (None, each["version"])]
    if not found:
        raise NotFound(f"the session {session!r} has no such artifact")
    content = await asyncio.to_thread(visit.runner.store.blob, visit.runner.app, session, found[-1]["hash"])
    kind = _mime_type(name, found[-1])
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='')}"}
    return Response(content, media_type=kind if _INERT.fullmatch(kind) else "application/octet-stream", headers=headers)


@router.get("/sessions/{session:path}/artifacts", response_model=list[shapes.Artifact])
async def list_artifacts(session: Name, visit: Visiting) -> Response:
    """A session's artifacts."""
    artifacts, _ = await _contents(visit, await visit.session(session))
    return Json(_listed(artifacts))


@router.get("/sessions/{session:path}/events", response_model=list[shapes.Fields])
async def list_events(session: Name, visit: Visiting) -> Response:
    """The records of all its runs, as a run's stream gives them, each with its `run_id`."""
    await visit.session(session)
    found = await visit.runner.session(session)
    ends = [*(run.first for run in found.runs[1:]), found.seq + 1]
    return Json(
        [
            {**record_view(seq, found.records[seq - found.first], visit.show_errors), "run_id": run.id}
            for run, end in zip(found.runs, ends, strict=False)
            for seq in range(run.first, end)
        ]
    )


@router.post("/sessions/{session:path}/send", response_model=shapes.Sent)
async def send_event(session: Name, order: shapes.Send, visit: Visiting) -> Response:
    """Leave an answer for a session, as a webhook does. The holder of the token may do so before the session exists."""
    if visit.user:
        await visit.session(session)
    check_addressable(session=session)
    event = visit.signed(order.event, visit.runner.answer_types())
    return Json({"run_id": await visit.runner.start_send(event, session=session, key=order.key)})


@router.get("/sessions/{session:path}", response_model=shapes.Session)
async def get_session(session: Name, visit: Visiting) -> Response:
    """A session's runs, state and artifacts."""
    info, runner = await visit.session(session), visit.runner
    artifacts, state = await _contents(visit, info)
    runs = [run_summary(run) for run in await runner.store.runs(runner.app, session=session)]
    summary = await _summary(visit, info, LooseReader(runner.graph))
    return Json({**summary, "runs": runs, "state": state, "artifacts": _listed(artifacts)})


async def _summary(visit: Visit, info: SessionInfo, reader: LooseReader) -> View:
    store = visit.runner.store
    latest = await store.run(info.app, info.run) if info.run else None
    title = ""
    payloads, _ = await read_records(store, info.app, info.id, info.first - 1, min(info.first, info.seq))
    for payload in payloads:
        for event in new_events(payload if store.keeps_objects else reader.read(payload, info.first)):
            values = [event.text] if isinstance(event, UserMessageEvent) else event_view(event, False)["data"].values()
            title = " · ".join(str(each)[:_TITLE_LENGTH] for each in values if type(each) in (str, int, float))
    return {
        "flow": info.app,
        "id": info.id,
        "user": info.user,
        "title": " ".join(title.split())[:_TITLE_LENGTH],
        "status": latest and latest.status,
        "updated": moment(info.updated),
    }


async def _contents(visit: Visit, info: SessionInfo) -> tuple[ArtifactView, dict[str, Any]]:
    store = visit.runner.store
    ledger, _ = await load_ledger(store, info.app, info.id, info.seq)
    artifacts = ArtifactView(ledger.values("artifacts"), lambda digest: store.blob(info.app, info.id, digest))
    return artifacts, ledger.values()


def _listed(artifacts: ArtifactView) -> list[View]:
    latest = {name: artifacts.versions(name)[-1] for name in artifacts}
    return [
        {"name": name, "version": each["version"], "size": each["size"], "mime_type": _mime_type(name, each)}
        for name, each in latest.items()
    ]


def _mime_type(name: str, version: dict[str, Any]) -> str:
    stated = version["mime_type"] or mimetypes.guess_type(name)[0]
    return str(stated or ("text/plain" if version["text"] else "application/octet-stream"))
