"""An event loop whose clock jumps to the next timer, so that sleeps, backoff and deadlines cost nothing."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import selectors
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from graphflow.engine.courtesy import thread_watcher

T = TypeVar("T")

EPOCH = 1_767_225_600.0
"""What `virtual_clock` reads when a loop starts: 2026-01-01T00:00:00Z."""
_PATIENCE = 1.0
"""A thread that takes longer may be waiting for a timer of the loop."""
_GLANCE = 0.01


class VirtualLoop(asyncio.SelectorEventLoop):
    """Time passes only when nothing else can happen: no callback is ready, and no thread or socket is at work."""

    on_idle: Callable[[bool], bool] | None = None
    """Called before time would pass, with whether a timer or thread is pending. True means that it made work."""
    patience = _PATIENCE
    """Real seconds for which a thread holds the clock, and for which sockets and child processes delay each jump."""
    idle_sockets = 0
    """How many of them are known to be open with nothing to wait for."""

    def __init__(self) -> None:
        self._now = 0.0
        self._threads: dict[asyncio.Future[Any], float] = {}
        self._children: list[asyncio.SubprocessTransport] = []
        self._watcher = _Selector(self._wait)
        super().__init__(self._watcher)
        # With the default of a nanosecond, rounding would keep a timer from ever being due after some virtual months.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._now

    def new_context(self) -> contextvars.Context:
        """A context for the loop's first task, in which `virtual_clock` works and threads hold the clock."""
        context = contextvars.copy_context()
        context.run(_current.set, self)
        context.run(thread_watcher.set, self.hold_clock)
        return context

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        if executor is None:
            func = functools.partial(contextvars.copy_context().run, func)
        future = super().run_in_executor(executor, func, *args)
        self.hold_clock(future)
        return future

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Without the `timeout`, which would be virtual, and so would pass before any thread could end."""
        await super().shutdown_default_executor()

    async def _make_subprocess_transport(self, *args: Any, **kwargs: Any) -> Any:
        transport = await super()._make_subprocess_transport(*args, **kwargs)  # type: ignore[misc]
        self._children.append(transport)
        return transport

    @property
    def open_sockets(self) -> int:
        """Sockets, pipes and child processes."""
        self._children = [each for each in self._children if each.get_returncode() is None]
        return self._watcher.sockets + len(self._children)

    def hold_clock(self, future: asyncio.Future[Any]) -> None:
        """Let no time pass until a thread has completed this future."""
        self._threads[future] = time.monotonic() + self.patience
        future.add_done_callback(self._threads.pop)

    def _wait(self, select: Callable[[float | None], list[Any]], timeout: float | None) -> list[Any]:
        if timeout == 0:
            return select(0)
        has_sockets = self.open_sockets > self.idle_sockets
        if self._threads and (ready := select(max(_GLANCE, max(self._threads.values()) - time.monotonic()))):
            return ready
        if self.on_idle and self.on_idle(timeout is not None or bool(self._threads) or has_sockets):
            return []
        if timeout is None:
            return select(_PATIENCE)
        if not (ready := select(min(timeout, self.patience) if has_sockets else 0)):
            self._now += timeout
        return ready


class _Selector(selectors.DefaultSelector):
    def __init__(self, wait: Callable[[Callable[[float | None], list[Any]], float | None], list[Any]]) -> None:
        super().__init__()
        self._wait = wait

    @property
    def sockets(self) -> int:
        return len(self.get_map()) - 1  # one is the loop's own, through which threads wake it

    def select(self, timeout: float | None = None) -> list[Any]:
        return self._wait(super().select, timeout)


def virtual_clock() -> float:
    """A wall clock for `Runner(clock=)` that follows the virtual loop, also in the threads of its nodes."""
    loop = _current.get(None)
    if loop is None:
        raise RuntimeError("virtual_clock works only inside run_virtual(...)")
    return EPOCH + loop.time()


_current: contextvars.ContextVar[VirtualLoop] = contextvars.ContextVar("virtual_loop")


def run_virtual(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, in virtual time. It may also be called from a running loop, which it blocks."""
    return outside_loop(lambda: _run(main))


def _run(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        loop = runner.get_loop()
        assert isinstance(loop, VirtualLoop)
        return runner.run(main, context=loop.new_context())


def outside_loop(func: Callable[[], T], *, in_thread: bool = False) -> T:
    """Call `func` where no event loop is running: here if possible, or else in a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        in_thread = True
    if not in_thread:
        return func()
    with ThreadPoolExecutor(1, "graphflow-virtual") as pool:
        job: Future[T] = pool.submit(contextvars.copy_context().run, func)
        return job.result()
