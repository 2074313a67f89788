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


class _Room:
    """CPython scans every object each time that their number has grown by a quarter, which was half the cost of a
    fan-out of 100,000. With room for a job's objects, the next full scan waits until about that many have been made.
    Young garbage is collected as always, and old garbage that waits longer stays in proportion to the job.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._objects = 0
        self._added = 0
        self._set = gc.get_threshold()

    @contextmanager
    def __call__(self, objects: int) -> Iterator[None]:
        self._change(objects)
        try:
            yield
        finally:
            self._change(-objects)

    def _change(self, objects: int) -> None:
        with self._lock:
            young, middle, old = found = gc.get_threshold()
            own = old - self._added if found == self._set else old  # else the application has set new ones since
            self._objects += objects
            self._added = self._objects // max(young * middle, 1) if young and middle else 0
            gc.set_threshold(young, middle, own + self._added)
            self._set = gc.get_threshold()


room_for = _Room()
