"""What is heard of the runs that are being followed: how far each has got, and its latest display events."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Protocol

from graphflow.engine.records import Record
from graphflow.events import DisplayEvent

if TYPE_CHECKING:
    from graphflow.runtime.live import LiveRun

MAX_DISPLAYED = 10_000
"""How many display events of one run are kept for its followers."""
_IDLE_FEEDS = 1024
_IDLE_EVENTS = 50_000
"""A feed that nobody holds is kept within these bounds, for a follower who comes after a quick run has ended."""


class DroppedEvent(DisplayEvent):
    """Stands where up to `count` display events were lost, because they came faster than they were read."""

    count: int


class Feed:
    """One run's listener. All its followers share it, each with a place of its own, so it never waits for one."""

    def __init__(self) -> None:
        self.head = 0
        """The number of the last record that was heard of."""
        self.displayed: deque[tuple[int, DisplayEvent]] = deque()
        """Each with the number of the record that it came after."""
        self.dropped = 0
        self.dropped_after = -1
        self.holders = 0
        self.news = asyncio.Event()
        """Set, and replaced, whenever something is heard."""

    def __call__(self, seq: int, item: Record | DisplayEvent) -> None:
        if isinstance(item, DisplayEvent):
            self.displayed.append((self.head, item))
            if len(self.displayed) > MAX_DISPLAYED:
                self.dropped_after, _ = self.displayed.popleft()
                self.dropped += 1
        self.reach(seq)

    def reach(self, seq: int) -> None:
        self.head = max(self.head, seq)
        self.news.set()
        self.news = asyncio.Event()


class Relay(Protocol):
    """Fills feeds with what happens in other processes."""

    async def subscribe(self, run_id: str, feed: Feed) -> None:
        """Returns once nothing more will be missed. It may be called again for the same feed."""

    def unsubscribe(self, run_id: str) -> None: ...


class Feeds:
    relay: Relay | None = None

    def __init__(self, live: dict[str, LiveRun]) -> None:
        self.held: dict[str, Feed] = {}
        self._live = live
        self._idle: dict[str, Feed] = {}

    @asynccontextmanager
    async def hold(self, run_id: str) -> AsyncIterator[Feed]:
        """The run's feed, which hears the run for as long as anybody holds it. The run need not exist yet."""
        feed = self.held.get(run_id)
        if feed is None:
            feed = self.held[run_id] = self._idle.pop(run_id, Feed())
            if live := self._live.get(run_id):
                live.listen(feed)
                feed.reach(live.journal.first + live.journal.published - 1)
        feed.holders += 1
        try:
            if self.relay:
                await self.relay.subscribe(run_id, feed)
            yield feed
        finally:
            feed.holders -= 1
            if not feed.holders:
                self._set_aside(run_id, feed)

    def _set_aside(self, run_id: str, feed: Feed) -> None:
        del self.held[run_id]
        if (live := self._live.get(run_id)) and feed in live.state.scope.listeners:
            live.state.scope.listeners.remove(feed)
        if not (feed.displayed or self.relay):
            return
        self._idle[run_id] = feed
        events = sum(len(each.displayed) for each in self._idle.values())
        while len(self._idle) > _IDLE_FEEDS or events > _IDLE_EVENTS:
            oldest = next(iter(self._idle))
            events -= len(self._idle.pop(oldest).displayed)
            if self.relay:
                self.relay.unsubscribe(oldest)
