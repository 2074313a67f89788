"""Notices that this whole process has stood still, as when it was stopped, swapped out or its machine suspended."""

from __future__ import annotations

import threading
import time


class FreezeWatch:
    """It has a thread, as the store's leases do, so a blocked event loop is no freeze."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._count = 0
        self._seen = time.time()  # a monotonic clock may stand still with the machine
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="graphflow-freeze-watch", daemon=True).start()

    def count(self) -> int:
        """How often it has stood still for longer than `seconds`, up to this very moment."""
        with self._lock:
            before, self._seen = self._seen, time.time()
            self._count += self._seen - before > self._seconds
            return self._count

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(self._seconds / 8):
            self.count()
