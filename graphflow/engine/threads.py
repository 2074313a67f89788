"""Runs a plain function in a thread, so that it cannot block the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

MAX_THREADS = 128
T = TypeVar("T")

thread_watcher: contextvars.ContextVar[Callable[[asyncio.Future[Any]], None]] = contextvars.ContextVar("thread_watcher")
"""Told of each call in a thread, so that a virtual clock can wait for it."""


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    # asyncio's own pool has a few threads for each core, which would make waiting nodes queue behind each other.
    # A forked process has none of its parent's threads, so each process gets its own.
    return ThreadPoolExecutor(MAX_THREADS, "graphflow")


async def in_thread(func: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call `func` with the caller's context variables. A thread cannot be interrupted, so a cancel waits for it."""

    def call() -> T:
        try:
            return func(*args, **kwargs)
        except StopIteration as error:  # a future cannot carry it
            raise RuntimeError("the function raised StopIteration") from error

    job = _pool(os.getpid()).submit(contextvars.copy_context().run, call)
    future = asyncio.wrap_future(job)
    if watch := thread_watcher.get(None):
        watch(future)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if not job.cancel():
            await outlast([future])
            future.exception()  # discarded, and marked as seen
        raise


async def outlast(futures: Collection[asyncio.Future[Any]]) -> bool:
    """Wait for all of them even if this task is cancelled meanwhile. Returns whether it was."""
    cancelled = False
    while pending := [future for future in futures if not future.done()]:
        try:
            await asyncio.wait(pending)
        except asyncio.CancelledError:
            cancelled = True
    return cancelled
