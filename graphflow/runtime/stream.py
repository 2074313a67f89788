"""`RunStream`: a run's events as they happen."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self

from graphflow.engine.activation import Listener
from graphflow.engine.records import Record, new_events
from graphflow.engine.threads import outlast
from graphflow.events import DisplayEvent, Event
from graphflow.runtime.errors import RunError
from graphflow.runtime.result import RunResult


class RunStream:
    """Yields control events once they are committed, and display events at once; then raises if the run failed.

    The run starts with the iteration and never waits for the reader. If the reader leaves early, the run is
    interrupted and can be resumed, unless it has an open request or its stop: then it goes on until it rests.
    """

    result: RunResult | None = None
    """Set when the iteration has ended."""

    def __init__(
        self, run_id: str, begin: Callable[[Listener], Coroutine[Any, Any, RunResult]], is_waiting: Callable[[], bool]
    ) -> None:
        self.run_id = run_id
        self._begin = begin
        self._is_waiting = is_waiting
        self._events: deque[Event] = deque()
        self._task: asyncio.Task[RunResult] | None = None
        self._news = asyncio.Event()
        self._is_finished = False

    def then(self, cleanup: Callable[[], Awaitable[None]]) -> Self:
        """Have `cleanup` awaited when the run has let go, however it does."""
        begin = self._begin

        async def begin_then_clean_up(listener: Listener) -> RunResult:
            try:
                return await begin(listener)
            finally:
                await cleanup()

        self._begin = begin_then_clean_up
        return self

    def __aiter__(self) -> _Reading:
        return _Reading(self)

    async def __anext__(self) -> Event:
        if self._task is None:
            self._task = asyncio.create_task(self._begin(self._hear))
            self._task.add_done_callback(self._on_done)
            _running.add(self._task)
        while not self._events:
            if self._is_finished:
                raise StopAsyncIteration
            if self._task.done():
                self._finish(self._task)
                continue
            self._news.clear()
            try:
                await self._news.wait()
            except asyncio.CancelledError:
                self._task.cancel()
                await outlast([self._task])
                raise
        return self._events.popleft()

    async def aclose(self) -> None:
        """Stop reading, and wait until the run has let go."""
        self._leave()
        if self._task is not None and await outlast([self._task]):
            raise asyncio.CancelledError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _finish(self, task: asyncio.Task[RunResult]) -> None:
        self._is_finished = True
        if task.cancelled():
            raise RuntimeError(f"the run {self.run_id} was interrupted when its stream was left; resume it")
        if isinstance(error := task.exception(), RunError):
            self.result = error.result
        self.result = task.result()

    def _hear(self, seq: int, item: Record | DisplayEvent) -> None:
        self._events.extend([item] if isinstance(item, DisplayEvent) else new_events(item))
        self._news.set()

    def _on_done(self, task: asyncio.Task[RunResult]) -> None:
        _running.discard(task)
        if not task.cancelled() and task.exception() is None:
            self.result = task.result()
        self._news.set()

    def _leave(self) -> None:
        task = self._task
        if task and not task.done() and not task.get_loop().is_closed() and not self._is_waiting():
            task.cancel()


_running: set[asyncio.Task[RunResult]] = set()
"""The event loop keeps only weak references to tasks, and a stream that was left may be collected."""


class _Reading:
    """What an `async for` holds. Python drops it when the loop is left, which is the only sign of a `break`."""

    def __init__(self, stream: RunStream) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, Event]:
        return self._stream.__anext__()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def __del__(self) -> None:
        self._stream._leave()
