"""Runs a plain function in a thread, so that it cannot block the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from graphflow.engine.courtesy import Courtesy

MAX_THREADS = 128
T = TypeVar("T")
_courtesy = Courtesy()
_nesting = threading.local()

thread_stand_in: contextvars.ContextVar[Callable[[Callable[[], Any]], Awaitable[Any]]] = contextvars.ContextVar(
    "thread_stand_in"
)
"""Makes the call in place of a thread, for tests that must decide the order themselves."""
untimed: dict[asyncio.Task[Any] | None, Callable[[Awaitable[None]], Awaitable[None]]] = {}
"""For each task that is in a node with a timeout, how to wait for a free thread without that counting."""


class _Pool(ThreadPoolExecutor):
    """asyncio's own has a few threads for each core, which would make waiting nodes queue behind each other."""

    def __init__(self, depth: int) -> None:
        super().__init__(MAX_THREADS, "graphflow", setattr, (_nesting, "depth", depth + 1))
        self.jobs: set[Future[Any]] = set()


@functools.cache
def _pool(process: int, depth: int) -> _Pool:
    # A forked process has none of its parent's threads, so each process gets its own.
    # So does a flow that runs inside one of the threads, or it could wait for those that wait for it.
    return _Pool(depth)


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
    pool = _pool(os.getpid(), getattr(_nesting, "depth", 0))
    wait = untimed.get(asyncio.current_task(loop)) if len(pool.jobs) >= MAX_THREADS else None
    began = wait and _expect(loop)

    def call() -> T:
        if began:
            loop.call_soon_threadsafe(_wake, began)
        return func(*args, **kwargs)

    pool.jobs.add(job := pool.submit(contextvars.copy_context().run, call))
    job.add_done_callback(pool.jobs.discard)
    try:
        if wait and began:
            await wait(began)
        await _end_of(job, loop)
    except asyncio.CancelledError:
        if not job.cancel():
            await outlast([_end_of(job, loop)])
        raise
    return job.result()


def _end_of(job: Future[Any], loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
    ended = _expect(loop)
    job.add_done_callback(lambda _: loop.call_soon_threadsafe(_wake, ended))
    return ended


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
