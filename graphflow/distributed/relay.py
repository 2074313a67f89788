"""Carries notices between processes with LISTEN and NOTIFY: one connection for each process, one channel for each run.

Nothing depends on a notice arriving. Without it a follower finds the records by looking, and lacks only display events.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg

from graphflow.distributed.notices import Batch, Inlet
from graphflow.distributed.queue import Queue
from graphflow.engine.threads import outlast
from graphflow.events import DisplayEvent
from graphflow.runtime.feeds import Feed

_log = logging.getLogger("graphflow")

_GATHER_SECONDS = 0.01
"""Transactions that notify take turns at one lock, so each should carry much."""
_RECONNECT_SECONDS = 0.5
_FLUSH_SECONDS = 2
_NOTIFY = "SELECT pg_notify(channel, piece) FROM unnest(%s::text[], %s::text[]) AS sent (channel, piece)"

Connection = psycopg.AsyncConnection[Any]


class PostgresRelay:
    def __init__(self, parameters: Mapping[str, Any], queue: Queue) -> None:
        self._parameters = parameters
        self._queue = queue
        self._inlets: dict[str, Inlet] = {}
        self._outbox: defaultdict[str, Batch] = defaultdict(Batch)
        self._listening: set[str] = set()
        self._rounds: list[asyncio.Future[None]] = []
        self._work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def subscribe(self, run_id: str, feed: Feed) -> None:
        await self._queue.identify()
        channel = self._channel(run_id)
        if channel not in self._inlets or self._inlets[channel].feed is not feed:
            self._inlets[channel] = Inlet(feed)
        elif channel in self._listening:
            return
        await self._next_round()

    def unsubscribe(self, run_id: str) -> None:
        if self._inlets:
            self._inlets.pop(self._channel(run_id), None)

    def tell(self, run_id: str, head: int, event: DisplayEvent | None = None) -> None:
        """Say that the run has committed up to `head`, and has then displayed the event. It never waits."""
        self._outbox[run_id].add(head, event)
        self._stir()

    async def close(self) -> None:
        if self._task is None:
            return
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._next_round(), _FLUSH_SECONDS)
        finally:
            task, self._task = self._task, None
            task.cancel()
            await outlast([task])

    def _channel(self, run_id: str) -> str:
        name = f"{self._queue.name}/{run_id}".encode(errors="surrogatepass")
        return f"graphflow_{hashlib.sha256(name).hexdigest()[:32]}"

    def _stir(self) -> None:
        self._work.set()
        if self._task is None:
            self._task = asyncio.create_task(self._stay_connected())

    def _next_round(self) -> asyncio.Future[None]:
        """Done when all that has been asked for so far has been sent, or has failed."""
        self._rounds.append(done := asyncio.get_running_loop().create_future())
        self._stir()
        return done

    def _end_rounds(self, count: int) -> None:
        for done in self._rounds[:count]:
            if not done.done():
                done.set_result(None)
        del self._rounds[:count]

    async def _stay_connected(self) -> None:
        has_warned = False
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(autocommit=True, **self._parameters) as connection:
                    await connection.execute("SET synchronous_commit = off")
                    connection.add_notify_handler(lambda notice: self._take(notice.channel, notice.payload))
                    has_warned = False
                    while True:
                        await self._exchange(connection)
                        await self._idle(connection)
            except psycopg.Error as error:
                if not has_warned:
                    _log.warning(
                        "Display events are not passed on until PostgreSQL is back: %s", str(error).split("\n")[0]
                    )
                has_warned = True
            finally:
                self._listening.clear()
                self._outbox.clear()
                for inlet in self._inlets.values():
                    inlet.pieces.clear()
                self._end_rounds(len(self._rounds))
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _exchange(self, connection: Connection) -> None:
        self._work.clear()
        asked, wanted = len(self._rounds), set(self._inlets)
        changes = [f"LISTEN {each}" for each in wanted - self._listening]
        changes += [f"UNLISTEN {each}" for each in self._listening - wanted]
        self._listening &= wanted
        if changes:
            await connection.execute(";".join(changes).encode())
        self._listening = wanted
        outbox, self._outbox = self._outbox, defaultdict(Batch)
        sent = [(self._channel(run_id), piece) for run_id, batch in outbox.items() for piece in batch.pieces()]
        if sent:
            await connection.execute(_NOTIFY, [list(column) for column in zip(*sent, strict=True)])
        self._end_rounds(asked)
        if sent:
            await asyncio.sleep(_GATHER_SECONDS)

    async def _idle(self, connection: Connection) -> None:
        """Take notices until there is something to send. psycopg's own way to wait would keep the connection locked."""
        loop, socket, raw = asyncio.get_running_loop(), connection.fileno(), connection.pgconn
        loop.add_reader(socket, self._work.set)
        try:
            while True:
                raw.consume_input()
                while notice := raw.notifies():
                    self._take(notice.relname.decode(), notice.extra.decode())
                if self._rounds or self._outbox:
                    return
                self._work.clear()
                await self._work.wait()
        finally:
            loop.remove_reader(socket)

    def _take(self, channel: str, payload: str) -> None:
        if inlet := self._inlets.get(channel):
            try:
                inlet.take(payload)
            except (ValueError, TypeError):
                _log.warning("A notification on %s was not understood, and was left out.", channel)
