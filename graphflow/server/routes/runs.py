"""Starting, answering, resuming, cancelling and following runs."""

from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from graphflow.engine.store import RunStatus
from graphflow.runtime.errors import Conflict
from graphflow.runtime.replay import find_last_seq
from graphflow.server import shapes
from graphflow.server.bodies import JsonRoute
from graphflow.server.encoding import Json
from graphflow.server.refusals import Refusal
from graphflow.server.streams import MEDIA_TYPE, EventStream, run_frames, step_frames
from graphflow.server.views import request_view, run_summary, run_view
from graphflow.server.visit import Listing, Name, Visit, Visiting

router = APIRouter(tags=["runs"], route_class=JsonRoute)
Wait = Annotated[bool, Query(description="Answer only when the run has ended, paused or failed.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0)]
_EVENT_ID = r"^([0-9]{1,15}(\.[0-9]{1,15})?)?$"
_MESSAGE = {
    "type": "object",
    "required": ["data"],
    "properties": {"id": {"type": "string"}, "event": {"type": "string"}, "data": {"type": "string"}},
}
STREAM: dict[str, Any] = {"content": {MEDIA_TYPE: {"schema": _MESSAGE}}}
_MOVED_ON: dict[str, Any] = {
    "response_model": shapes.Run,
    "responses": {200: {"description": f"The run as it stands, or with `Accept: {MEDIA_TYPE}` its events.", **STREAM}},
}


@router.post("/runs", **_MOVED_ON)
async def start_run(order: shapes.StartRun, visit: Visiting, request: Request, wait: Wait = False) -> Response:
    """Start a run. It goes on whether or not the caller stays."""
    return await _reply(visit, request, await visit.start(order), 0, wait)


@router.get("/runs", response_model=list[shapes.RunSummary])
async def list_runs(
    visits: Listing,
    session: shapes.Id | None = None,
    status: RunStatus | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Response:
    """The caller's runs, the most recently changed first."""
    runs = []
    for visit in visits:
        runner = visit.runner
        found = await runner.store.runs(runner.app, session=session, status=[status] if status else None)
        own = {each.id for each in await visit.sessions()} if visit.user else None
        runs += [run for run in found if own is None or run.session in own]
    runs.sort(key=lambda run: -run.updated)
    return Json([run_summary(run) for run in runs[offset : offset + limit]])


@router.get(
    "/runs/{run_id:path}/events",
    response_class=Response,
    responses={200: STREAM, 204: {"description": "The run is at rest, and the caller has had all of it."}},
)
async def follow_run(
    run_id: Name,
    visit: Visiting,
    last_event_id: Annotated[str, Header(pattern=_EVENT_ID, description="Rejoin after this message.")] = "",
    after: Annotated[str, Query(pattern=_EVENT_ID, description="The same, if the header is not sent.")] = "",
) -> Response:
    """The run's events from its start, as server-sent events, until it has ended, paused or failed.

    Each message's data is JSON with a `type`. `started`, `entered`, `finished`, `failed`, `resumed` and `ended` are
    the journal's records, with their control `events`. `chunk`, `thought` and `display` are not stored. The last is
    `result`, the run as `GET /api/runs/{run_id}` gives it; a stream that ends without it should be rejoined.
    """
    session, run = await visit.run(run_id)
    record, _, shown = (last_event_id or after or "0").partition(".")
    seq = int(record)
    if seq > session.seq:
        raise Refusal(422, f"the run {run_id} has sent no message with that id")
    if seq and run.status != "running" and seq >= await find_last_seq(visit.runner.store, session, run):
        return Response(status_code=204)  # the one answer after which an EventSource does not come back
    return EventStream(run_frames(visit, run_id, seq, int(shown or 0)))


@router.get("/runs/{run_id:path}/graph", response_class=Response, responses={200: STREAM})
async def follow_graph(run_id: Name, visit: Visiting) -> Response:
    """What each of the run's records changes in the picture of `GET /api/graph`, as server-sent events."""
    _, run = await visit.run(run_id)
    return EventStream(step_frames(visit, run))


@router.post("/runs/{run_id:path}/answer", **_MOVED_ON)
async def answer_run(
    run_id: Name, answer: shapes.Answer, visit: Visiting, request: Request, wait: Wait = False
) -> Response:
    """Answer an open request. An answer is accepted once: one that comes second or late gets 409."""
    return await resume_run(run_id, visit, request, shapes.Resume(**dict(answer)), wait)


@router.post("/runs/{run_id:path}/resume", **_MOVED_ON)
async def resume_run(
    run_id: Name, visit: Visiting, request: Request, order: shapes.Resume | None = None, wait: Wait = False
) -> Response:
    """Go on with a run that failed or was interrupted. No node that has finished runs again."""
    session, _ = await visit.run(run_id)
    order = order or shapes.Resume()
    await visit.resume(run_id, order.answer, order.request)
    return await _reply(visit, request, run_id, session.seq, wait)


@router.post("/runs/{run_id:path}/cancel", response_model=shapes.Run)
async def cancel_run(run_id: Name, visit: Visiting) -> Response:
    """End a run for good. One that has ended already stays as it is."""
    await visit.run(run_id)
    await visit.runner.cancel(run_id)
    return Json(await run_view(visit, run_id))


@router.get("/runs/{run_id:path}", response_model=shapes.Run)
async def get_run(run_id: Name, visit: Visiting, wait: Wait = False) -> Response:
    """A run as it stands."""
    await visit.run(run_id)
    return await _state_of(visit, run_id, wait)


@router.get("/requests", response_model=list[shapes.Request])
async def list_requests(
    visits: Listing, session: shapes.Id | None = None, limit: Limit = 100, offset: Offset = 0
) -> Response:
    """The open requests in the caller's sessions, each with the JSON Schemas of its answers."""
    found = [
        (visit, request)
        for visit in visits
        for request in await visit.runner.pending(user=visit.user_id, session=session, limit=offset + limit)
    ]
    return Json([request_view(*each) for each in found[offset : offset + limit]])


async def _reply(visit: Visit, request: Request, run_id: str, after: int, wait: bool) -> Response:
    if MEDIA_TYPE in request.headers.get("accept", ""):
        return EventStream(run_frames(visit, run_id, after))
    return await _state_of(visit, run_id, wait)


async def _state_of(visit: Visit, run_id: str, wait: bool) -> Response:
    if wait:
        session, _ = await visit.run(run_id)
        try:
            async with aclosing(visit.runner.follow(run_id, session.seq)) as items:
                async for _item in items:
                    pass
        except Conflict:
            raise Refusal(503, f"the server is stopping; the run {run_id} goes on when it is back") from None
    return Json(await run_view(visit, run_id))
