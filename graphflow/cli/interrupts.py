"""Runs coroutines one after another on one event loop, and turns Ctrl-C and SIGTERM into their cancellation."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from graphflow.cli.failures import Exit

T = TypeVar("T")
_PATIENCE_SECONDS = 1.0


def run_interruptibly(loop: asyncio.Runner, work: Coroutine[Any, Any, T], farewell: Callable[[], None]) -> T:
    """Raises `KeyboardInterrupt` once the work has let go. A second signal says `farewell` and leaves at once.

    Leaving at once is a crash, which the journal is made for, and the only way past a node that is stuck in a thread.
    """
    events = loop.get_loop()
    task = events.create_task(work)
    is_interrupted = False

    def remind() -> None:
        if not task.done():
            print("Waiting for a node to stop. Ctrl-C again leaves at once.", file=sys.stderr)

    def stop() -> None:
        task.cancel()
        events.call_later(_PATIENCE_SECONDS, remind)

    def on_signal(*_: object) -> None:
        nonlocal is_interrupted
        if is_interrupted:
            try:
                farewell()
            finally:
                os._exit(Exit.INTERRUPTED)
        is_interrupted = True
        events.call_soon_threadsafe(stop)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        return events.run_until_complete(task)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
