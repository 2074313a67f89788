"""Timing of waits: a timeout that runs only while work counts towards it, and the pauses between polls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator


class Countdown:
    """Calls `expire` once `seconds` have passed between `start` and `stop` calls, which may nest and overlap."""

    def __init__(self, seconds: float, expire: Callable[[], object], used: float = 0.0) -> None:
        self._loop = asyncio.get_running_loop()
        self._seconds = seconds
        self._expire = expire
        self._used = used
        self._since = 0.0
        self._workers = 0
        self._timer: asyncio.TimerHandle | None = None
        self._over = False

    @property
    def used(self) -> float:
        return self._used + (self._loop.time() - self._since if self._workers > 0 else 0.0)

    def start(self) -> None:
        self._workers += 1
        if self._workers == 1:
            self._since = self._loop.time()
            if self._timer is None and not self._over:
                self._timer = self._loop.call_later(self._seconds - self._used, self._check)

    def stop(self) -> None:
        if self._workers == 1:
            self._used = self.used
        self._workers -= 1

    def close(self) -> None:
        self._over = True
        if self._timer is not None:
            self._timer.cancel()

    def _check(self) -> None:
        # The timer is left running across a stop, since setting one for each step would cost more than the step.
        self._timer = None
        left = self._seconds - self.used
        if left <= 1e-6:
            self._over = True
            self._expire()
        elif self._workers > 0:
            self._timer = self._loop.call_later(left, self._check)


def pauses(longest: float = 0.1) -> Iterator[float]:
    """The seconds between looks at something that usually comes at once."""
    pause = 0.004
    while True:
        yield pause
        pause = min(pause * 2, longest)
