"""Server-sent events. A stream pulls from the journal as its reader takes, so it has no buffer that could grow."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from graphflow.engine.decoding import Replayer
from graphflow.engine.machine import Machine
from graphflow.engine.repeats import read_records
from graphflow.engine.store import RunInfo
from graphflow.engine.threads import outlast
from graphflow.events import DisplayEvent
from graphflow.runtime.feeds import DroppedEvent
from graphflow.server.encoding import dumps
from graphflow.server.refusals import refusal_of
from graphflow.server.views import View, display_view, record_view, run_view, without_exceptions
from graphflow.server.visit import Visit
from graphflow.visualize import viewer_steps

MEDIA_TYPE = "text/event-stream"
_PING_SECONDS = 15
_PAGE = 200
_FRAMES_BETWEEN_YIELDS = 64


async def run_frames(visit: Visit, run_id: str, after: int, shown: int = 0) -> AsyncGenerator[bytes, None]:
    """A record's id is its number, and a display event's is `N.K`: it is the K-th since record N.

    All of a record's events are in one frame, so a reader has either all of them or none.
    """
    position, count = after, 0
    try:
        async with aclosing(visit.runner.follow(run_id, after)) as items:
            async for seq, item in items:
                if not isinstance(item, DisplayEvent):
                    position, count, shown = seq, 0, 0
                    yield _frame(record_view(seq, item, visit.show_errors), str(seq))
                    continue
                count += item.count if isinstance(item, DroppedEvent) else 1
                if count > shown:
                    yield _frame(display_view(item, visit.show_errors), f"{position}.{count}")
        yield _frame({"type": "result", **await run_view(visit, run_id)})
    except Exception as error:
        yield _last_word(visit, error)


async def step_frames(visit: Visit, run: RunInfo) -> AsyncGenerator[bytes, None]:
    """What the viewer is fed. It needs the edges that events took, which only a replay gives to stored records."""
    runner, store = visit.runner, visit.runner.store
    steps = viewer_steps(runner.graph, locale=visit.locale)
    machine = Machine(runner.conductor.layout)
    replayer = Replayer(machine)
    payloads: deque[bytes] = deque()
    try:
        async with aclosing(runner.follow(run.id)) as items:
            async for seq, item in items:
                if isinstance(item, DisplayEvent):
                    continue
                if not store.keeps_objects:
                    if not payloads:
                        payloads += (await read_records(store, run.app, run.session, seq - 1, seq + _PAGE))[0]
                    machine.apply(item := replayer.read(payloads.popleft(), seq))
                step = steps.step(item)
                step.pop("changes", None)  # they hold what only a model is meant to read
                if not visit.show_errors:
                    step = without_exceptions(step) | {"message": getattr(item, "error_type", "")}
                yield _frame({**step, "type": "step"})
    except Exception as error:
        yield _last_word(visit, error)


def _last_word(visit: Visit, error: Exception) -> bytes:
    if visit.runner.conductor.is_closing:
        return b": the server is stopping\n\n"  # to hang up without a result tells a client to rejoin
    refusal = refusal_of(error)
    return _frame({"type": "error", "status": refusal.status, "detail": str(refusal)})


def _frame(view: View, id: str | None = None) -> bytes:
    head = f"event: {view['type']}\n" if id is None else f"id: {id}\nevent: {view['type']}\n"
    return b"%sdata: %s\n\n" % (head.encode(), dumps(view))


class EventStream(Response):
    """Unlike `StreamingResponse`, it pings an idle connection, and closes its source as soon as the reader has gone."""

    media_type = MEDIA_TYPE

    def __init__(self, frames: AsyncGenerator[bytes, None], status_code: int = 200) -> None:
        self._frames = frames
        self.status_code = status_code
        self.background = None
        self.init_headers({"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def pump() -> None:
            written = 0
            async with aclosing(self._frames):
                async for frame in self._frames:
                    await write(frame)
                    if not (written := written + 1) % _FRAMES_BETWEEN_YIELDS:
                        await asyncio.sleep(0)  # a fast reader of a long backlog would never let the runs have a turn

        async def watch() -> None:
            while True:
                try:
                    async with asyncio.timeout(_PING_SECONDS):
                        if (await receive())["type"] == "http.disconnect":
                            return
                except TimeoutError:
                    await write(b": ping\n\n")

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        tasks = pumping, _ = asyncio.create_task(pump()), asyncio.create_task(watch())
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await outlast(tasks)
        try:
            for task in done:
                task.result()
            if pumping in done:
                await write(b"", more=False)
        except OSError:
            pass  # how some servers say that the reader has gone
