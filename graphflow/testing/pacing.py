"""Holds calls back, to make them start and finish in another order, and notices a run that waits for ever."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import threading
from collections.abc import Callable

from graphflow.engine.activation import Activation

DELAYS = (0, 1, 0, 2, 3, 4)
"""0 is no delay. The others go on one at a time when nothing else can, the lowest first."""
_PATIENT = 3
"""From this delay on, a call also lets sleeping calls wake first."""
_MAX_PATIENCE = 100
_MAX_SLEEPS = 100_000
_SECONDS_FOR_THREADS = 30
"""How long to wait for a thread that the code under test has started by itself."""


class Pacer:
    def __init__(self, on_stuck: Callable[[str], None]) -> None:
        self.active: dict[Activation, None] = {}
        self._on_stuck = on_stuck
        self._held: list[tuple[int, int, asyncio.Future[None]]] = []
        self._count = itertools.count()
        self._waited = 0
        self._sleeps = 0
        self._threads = threading.active_count()

    async def hold(self, delay: int) -> None:
        future = asyncio.get_running_loop().create_future()
        heapq.heappush(self._held, (delay, next(self._count), future))
        await future

    def note_progress(self) -> None:
        self._sleeps = 0

    def on_idle(self, is_anything_pending: bool) -> bool:
        while self._held and self._held[0][2].done():
            heapq.heappop(self._held)
        if self._held:
            if self._held[0][0] >= _PATIENT and is_anything_pending and self._may_pass_time():
                self._waited += 1
                return False
            self._waited = 0
            heapq.heappop(self._held)[2].set_result(None)
            return True
        self._sleeps += 1
        if not is_anything_pending:
            if threading.active_count() > self._threads and self._sleeps < _SECONDS_FOR_THREADS:
                return False
            self._on_stuck("waiting for something that nothing is left to do")
        elif self._sleeps == _MAX_SLEEPS:
            self._on_stuck(f"still going after {_MAX_SLEEPS:,} sleeps")
        else:
            return False
        return True

    def _may_pass_time(self) -> bool:
        """A delay must not be the cause of a timeout."""
        has_sleepers = len(self.active) > len(self._held)
        return has_sleepers and self._waited < _MAX_PATIENCE and not any(each.countdowns for each in self.active)
