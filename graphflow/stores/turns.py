"""First come, first served turns on sessions, among the tasks of one process."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Hashable
from threading import RLock


class Turns:
    """A lock for each key, which costs nothing once it is free and is bound to no event loop."""

    __slots__ = ("_guard", "_taken")

    def __init__(self) -> None:
        self._taken: dict[Hashable, deque[asyncio.Future[None]] | None] = {}
        self._guard = RLock()  # Re-entrant, because the garbage collector may close a coroutine that has a turn.

    def take(self, key: Hashable) -> bool:
        """Take the turn if nobody has it."""
        with self._guard:
            if key in self._taken:
                return False
            self._taken[key] = None
            return True

    async def wait(self, key: Hashable) -> None:
        """Take the turn after all who asked before."""
        with self._guard:
            if self.take(key):
                return
            waiters = self._taken[key] = self._taken[key] or deque()
            woken = asyncio.get_running_loop().create_future()
            waiters.append(woken)
        try:
            await woken
        except asyncio.CancelledError:
            with self._guard:
                if woken in waiters:
                    waiters.remove(woken)
                else:  # The turn was already ours.
                    self.give_up(key)
            raise

    def give_up(self, key: Hashable) -> None:
        """Pass the turn on. Safe from any thread."""
        with self._guard:
            waiters = self._taken[key]
            while waiters:
                woken = waiters.popleft()
                try:
                    woken.get_loop().call_soon_threadsafe(_wake, woken)
                except RuntimeError:  # Its event loop has closed.
                    continue
                return
            del self._taken[key]


def _wake(woken: asyncio.Future[None]) -> None:
    if not woken.done():
        woken.set_result(None)
