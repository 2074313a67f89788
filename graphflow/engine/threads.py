"""Runs a plain function in a thread, so that it cannot block the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from graphflow.engine.courtesy import Courtesy

MAX_THREADS = 128
T = TypeVar("T")
_courtesy = Courtesy()

thread_stand_in: contextvars.ContextVar[Callable[[Callable[[], Any]], Awaitable[Any]]] = contextvars.ContextVar(
    "thread_stand_in"
)
"""Makes the call in place of a thread, for tests that must decide the order themselves."""


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    # asyncio's own pool has a few threads for each core, which would make waiting nodes queue behind each other.
    # A forked process has none of its parent's threads, so each process gets its own.
    return ThreadPoolExecutor(MAX_THREADS, "graphflow")


async def call_plain(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function that is not `async def`. It may still return an awaitable, as a wrapper of one does."""
    value = await in_thread(func, *args, **kwargs)
    return await value if inspect.isawaitable(value) else value


async def in_thread(func: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call `func` with the caller's context variables. A thread cannot be interrupted, so a cancel waits for it."""
    if stand_in := thread_stand_in.get(None):
        value: T = await stand_in(functools.partial(contextvars.copy_context().run, func, *args, **kwargs))
        return value
    loop = asyncio.get_running_loop()
    woken = _expect(loop)
    job = _pool(os.getpid()).submit(contextvars.copy_context().run, functools.partial(func, *args, **kwargs))
    job.add_done_callback(lambda _: loop.call_soon_threadsafe(_wake, woken))
    try:
        await woken
    except asyncio.CancelledError:
        if not job.cancel():
            ended = _expect(loop)
            job.add_done_callback(lambda _: loop.call_soon_threadsafe(_wake, ended))
            await outlast([ended])
        raise
    return job.result()


def _expect(loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
    """A future that a thread is to complete."""
    return _courtesy.watch(loop.create_future())


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def outlast(futures: Collection[asyncio.Future[Any]]) -> bool:
    """Wait for all of them even if this task is cancelled meanwhile. Returns whether it was."""
    cancelled = False
    while pending := [future for future in futures if not future.done()]:
        try:
            await asyncio.wait(pending)
        except asyncio.CancelledError:
            cancelled = True
    return cancelled
