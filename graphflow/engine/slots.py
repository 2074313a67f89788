"""Holds a run's model calls to a number at once."""

from __future__ import annotations

import asyncio
from collections import deque


class Slots:
    """A first come, first served semaphore. Taking a free slot needs no `await`, which is most of what one costs."""

    __slots__ = ("_free", "_waiters")

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiters: deque[asyncio.Future[None]] | None = None

    def take(self) -> bool:
        """Take a slot if one is free."""
        if not self._free:
            return False
        self._free -= 1
        return True

    async def wait(self) -> None:
        """Take a slot when `take` has found none."""
        granted = asyncio.get_running_loop().create_future()
        self._waiters = self._waiters or deque()
        self._waiters.append(granted)
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release()
            raise

    def release(self) -> None:
        while self._waiters:
            if not (granted := self._waiters.popleft()).cancelled():
                granted.set_result(None)
                return
        self._free += 1
