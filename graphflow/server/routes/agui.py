"""The AG-UI endpoint. A thread is a session, and an interrupt is an open request."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from graphflow.agents.events import ConfirmationRequest
from graphflow.server import shapes
from graphflow.server.agui_events import Translator
from graphflow.server.bodies import JsonRoute
from graphflow.server.refusals import Refusal, refusal_of
from graphflow.server.routes.runs import STREAM
from graphflow.server.streams import EventStream
from graphflow.server.views import run_view
from graphflow.server.visit import Visit, Visiting

router = APIRouter(tags=["AG-UI"], route_class=JsonRoute)
_FORWARDED = ("input", "profile", "locale", "if_paused")


@router.post("/agui", response_class=Response, responses={200: STREAM})
async def run_agent(given: ag.RunAgentInput, visit: Visiting) -> Response:
    """Run the flow on the last user message, or answer its interrupts with `resume`.

    The session has the history, so earlier messages are not read. `forwardedProps` may hold `input`, `profile`,
    `locale` and `if_paused`, as for `POST /api/runs`.
    """
    order = _order(given, visit)
    run_id, after = await _answer(given, visit) if given.resume else (await visit.start(order), 0)
    return EventStream(_frames(visit, given, run_id, after))


def _order(given: ag.RunAgentInput, visit: Visit) -> shapes.StartRun:
    props = given.forwarded_props if isinstance(given.forwarded_props, dict) else {}
    fields = {name: props[name] for name in _FORWARDED if name in props}
    if "input" not in fields and not given.resume:
        fields["input"] = _input(given)
    # Clients send the state back with every message, so from one who may not set it, it is passed over.
    if visit.may_set_state and isinstance(given.state, dict):
        fields["state"] = given.state
    try:
        return shapes.StartRun(session=given.thread_id, run_id=given.run_id, **fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _input(given: ag.RunAgentInput) -> Any:
    turns = [each for each in given.messages if each.role in ("user", "assistant", "tool")]
    if not turns:
        return None
    if not isinstance(last := turns[-1], ag.UserMessage):
        raise Refusal(422, "the last message must be the user's, unless `resume` answers an interrupt")
    if isinstance(last.content, str):
        return last.content
    texts = [part.text for part in last.content if isinstance(part, ag.TextPart)]
    sources = [part.source for part in last.content if not isinstance(part, ag.TextPart)]
    attachments = [
        {
            "mime_type": each.mime_type or "application/octet-stream",
            "data" if each.type == "data" else "uri": each.value,
        }
        for each in sources
    ]
    return {"text": "\n".join(texts), "attachments": attachments} if attachments else "\n".join(texts)


async def _answer(given: ag.RunAgentInput, visit: Visit) -> tuple[str, int]:
    session = await visit.session(given.thread_id)
    requests = {each.id: each for each in await visit.runner.pending(session=session.id)}
    entries = given.resume or []
    if session.run is None or any(entry.interrupt_id not in requests for entry in entries):
        raise Refusal(409, "the thread has no such open interrupt; it may have been answered already")
    for entry in entries:
        if entry.status == "resolved":
            await visit.resume(session.run, {} if entry.payload is None else entry.payload, entry.interrupt_id)
        elif isinstance(requests[entry.interrupt_id].event, ConfirmationRequest):
            await visit.resume(session.run, {"approved": False}, entry.interrupt_id)
        else:
            await visit.runner.cancel(session.run)  # nothing in the flow stands for an answer that never comes
            break
    return session.run, session.seq


async def _frames(visit: Visit, given: ag.RunAgentInput, run_id: str, after: int) -> AsyncGenerator[bytes, None]:
    encoder = EventEncoder()
    async with aclosing(_events(visit, given, run_id, after)) as events:
        async for event in events:
            yield encoder.encode(event).encode()


async def _events(visit: Visit, given: ag.RunAgentInput, run_id: str, after: int) -> AsyncGenerator[ag.BaseEvent, None]:
    translator = Translator(given, visit.runner.graph, visit.show_errors)
    yield ag.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id)
    try:
        async with aclosing(visit.runner.follow(run_id, after)) as items:
            async for seq, item in items:
                for event in translator.hear(seq, item):
                    yield event
        run = await run_view(visit, run_id)
        for event in translator.conclude(run, (await visit.runner.result(run_id)).state):
            yield event
    except Exception as error:
        refusal = refusal_of(error)
        yield ag.RunErrorEvent(message=str(refusal), code=str(refusal.status))
