"""Keeps a saturated event loop from starving threads of the GIL: a store's, and those of plain `def` nodes.

CPython forces a switch only for a thread that has waited 5 ms without the GIL being dropped. A loop that always has
work drops it at each poll and takes it straight back, so other threads can wait for seconds: nodes and commits would
stop, and leases run out. When the loop is that busy and the threads make no progress, it stands aside for a moment.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

F = TypeVar("F", bound="asyncio.Future[Any]")

PATIENCE = 0.002
PAUSE = 0.0003

thread_watcher: ContextVar[Callable[[asyncio.Future[Any]], None] | None] = ContextVar("thread_watcher")
"""Told of each future that a thread is to complete, so that a virtual clock can wait for it."""


class Courtesy:
    def __init__(self, next_renewal: Callable[[], float | None] = lambda: None) -> None:
        """`next_renewal` gives the seconds until the leases must be renewed, or None if none is held."""
        self._next_renewal = next_renewal
        self._watches: WeakValueDictionary[int, _Watch] = WeakValueDictionary()  # Each is kept alive by its timer.

    def watch(self, future: F) -> F:
        """See to it that the thread which is to complete this future gets to run."""
        if watcher := thread_watcher.get(None):
            watcher(future)
        loop = future.get_loop()
        watch = self._watches.get(id(loop))
        if watch is None:
            if abs(loop.time() - time.monotonic()) > 1:  # Under virtual time our timers would race the clock ahead.
                return future
            watch = self._watches[id(loop)] = _Watch(loop, self._next_renewal)
        watch.pending.append(future)
        if not watch.alert:
            watch.look_again(PATIENCE)
        return future


class _Watch:
    def __init__(self, loop: asyncio.AbstractEventLoop, next_renewal: Callable[[], float | None]) -> None:
        self.pending: deque[asyncio.Future[Any]] = deque()
        self.alert = False
        self._loop = loop
        self._next_renewal = next_renewal
        self._timer: asyncio.TimerHandle | None = None
        self._since = (0.0, 0.0)

    def look_again(self, delay: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self.alert = delay <= PATIENCE
        self._since = time.monotonic(), time.thread_time()
        self._timer = self._loop.call_later(delay, self._look, context=Context())

    def _look(self) -> None:
        self._timer, self.alert = None, False
        pending, renewal = self.pending, self._next_renewal()
        stuck = (pending and not pending[0].done()) or (renewal is not None and renewal < -PATIENCE)
        while pending and pending[0].done():
            pending.popleft()
        began, used = self._since
        if stuck and time.thread_time() - used > (time.monotonic() - began) / 4:
            time.sleep(PAUSE)
        if pending:
            self.look_again(PATIENCE)
        elif renewal is not None:
            self.look_again(max(renewal, 0) + PATIENCE)
