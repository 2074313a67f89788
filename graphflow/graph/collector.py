"""Keeps Python's cyclic garbage collector from scanning a large job over and over. Settings come back when it ends."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that never waits, and makes many objects and little garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Room:
    """Room for one job's objects. Whoever makes it must shrink it to 0 again.

    CPython scans every object each time that their number has grown by a quarter, which was half the cost of a fan-out
    of 100,000. With room, the next full scan waits until about that many objects have been made. Young garbage is
    collected as always, and old garbage that waits longer stays in proportion to the job.
    """

    objects = 0

    def resize(self, objects: int) -> None:
        if objects != self.objects:
            _thresholds.add(objects - self.objects)
            self.objects = objects


class _Thresholds:
    """The application's own, plus what all rooms ask for."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._objects = 0
        self._added = 0
        self._set = gc.get_threshold()

    def add(self, objects: int) -> None:
        with self._lock:
            young, middle, old = found = gc.get_threshold()
            own = old - self._added if found == self._set else old  # else the application has set new ones since
            self._objects += objects
            self._added = self._objects // (young * middle) if young and middle else 0
            gc.set_threshold(young, middle, own + self._added)
            self._set = gc.get_threshold()


_thresholds = _Thresholds()
