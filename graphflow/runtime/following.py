"""Follows a run from any process. Records are read from the store by position; a feed says when to look."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterator
from typing import TYPE_CHECKING

from graphflow.engine.decoding import LooseReader
from graphflow.engine.records import Ended, Record
from graphflow.engine.repeats import read_records
from graphflow.engine.store import RunInfo
from graphflow.events import DisplayEvent
from graphflow.runtime.errors import InputError, NotFound, runner_closed
from graphflow.runtime.feeds import DroppedEvent, Feed
from graphflow.runtime.replay import find_last_seq

if TYPE_CHECKING:
    from graphflow.runtime.conductor import Conductor

Item = tuple[int, Record | DisplayEvent]

_PAGE = 200
_POLL_SECONDS = 0.1
_HEARD_POLL_SECONDS = 1.0
"""For a run that is heard, looking is only a safety net."""
_POLLS_PER_SECOND = 400


async def follow(conductor: Conductor, run_id: str, after: int) -> AsyncGenerator[Item, None]:
    if not isinstance(after, int) or after < 0:
        raise InputError(f"after must be the number of a record, or 0, not {after!r}")
    async with conductor.feeds.hold(run_id) as feed:
        _, run = await conductor.locate(run_id)
        follower = _Follower(conductor, run, feed, after)
        await follower.look()
        while True:
            while follower.position < follower.readable:
                for record in await follower.read():
                    for event in follower.displayed():
                        yield 0, event
                    follower.position += 1
                    yield follower.position, record
            if follower.is_at_rest:
                await follower.look()  # a slow reader may find that the run has gone on since
            for event in follower.displayed():
                yield 0, event
            if follower.is_at_rest:
                return
            await follower.wait()


class _Follower:
    """`position` is the number of the last record that the reader has had, and `_last` that of the run's last."""

    def __init__(self, conductor: Conductor, run: RunInfo, feed: Feed, after: int) -> None:
        self.position = self._after = max(after, run.first - 1)
        self._conductor = conductor
        self._store = conductor.settings.store
        self._run = run
        self._feed = feed
        self._reader = None if self._store.keeps_objects else LooseReader(conductor.layout.graph)
        self._last = 0
        self._ended_at = 0
        self._shown = feed.dropped if feed.dropped_after < self._after else 0
        self._look_at = 0.0
        self._heard = 0

    @property
    def readable(self) -> int:
        """Through a relay, display events may be behind the store. A record waits for its notice, and so for them."""
        return min(self._last, self._feed.head) if self._conductor.feeds.relay else self._last

    @property
    def is_at_rest(self) -> bool:
        return self._ended_at == self._last <= self.position

    async def look(self) -> None:
        run, feed, conductor = self._run, self._feed, self._conductor
        self._heard = feed.head
        session = await self._store.session(run.app, run.session)
        if session is None:
            raise NotFound(f"the run {run.id} was deleted while it was being followed")
        last, self._last = self._last, await find_last_seq(self._store, session, run)
        if not feed.head and conductor.feeds.relay:
            feed.reach(self._last)
        if last < self._last <= self.position:
            await self._records(self._last - 1, self._last)
        is_heard = conductor.feeds.relay or run.id in conductor.live
        pause = max(_HEARD_POLL_SECONDS if is_heard else _POLL_SECONDS, len(conductor.feeds.held) / _POLLS_PER_SECOND)
        self._look_at = asyncio.get_running_loop().time() + pause

    async def read(self) -> list[Record]:
        return await self._records(self.position, min(self.readable, self.position + _PAGE))

    def displayed(self) -> Iterator[DisplayEvent]:
        """Those that came before the next record. The feed moves on while the reader has each of them."""
        feed = self._feed
        while self._shown < feed.dropped + len(feed.displayed):
            if self._shown < feed.dropped:
                count, self._shown = feed.dropped - self._shown, feed.dropped
                yield DroppedEvent(count=count)
                continue
            came_after, event = feed.displayed[self._shown - feed.dropped]
            if came_after > self.position:
                return
            self._shown += 1
            if came_after >= self._after:
                yield event

    async def wait(self) -> None:
        """Until there may be more for the reader."""
        feed = self._feed
        try:
            if self.position >= self.readable and feed.head == self._heard and not self._conductor.is_closing:
                async with asyncio.timeout_at(self._look_at):
                    await feed.news.wait()
        except TimeoutError:
            if feed.head < self._last:
                feed.reach(self._last)  # its notice has had its time, and is taken to be lost
        if self._conductor.is_closing:
            raise runner_closed()
        if feed.head > max(self._heard, self._last) or asyncio.get_running_loop().time() >= self._look_at - 1e-3:
            await self.look()
        else:
            self._heard = feed.head

    async def _records(self, after: int, until: int) -> list[Record]:
        records, _ = await read_records(self._store, self._run.app, self._run.session, after, until)
        if not records:
            raise NotFound(f"the run {self._run.id} was deleted while it was being followed")
        if self._reader:
            records = [self._reader.read(payload, seq) for seq, payload in enumerate(records, after + 1)]
        if isinstance(records[-1], Ended):
            self._ended_at = until
        return records
