"""Keeps the code under test off the network, out of threads, and off the real clock."""

from __future__ import annotations

import asyncio
import functools
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

on_network: ContextVar[Callable[[str], None] | None] = ContextVar("on_network", default=None)
"""Called with the address before any connection or look-up made in this context. It refuses by raising."""

_SENDS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKUPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"})
_sleep = time.sleep
_lock = threading.Lock()
_users = 0
_inline = threading.local()


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _SENDS:
        if (refuse := on_network.get()) and args[1] and args[0].family in (socket.AF_INET, socket.AF_INET6):
            refuse(f"{args[1][0]}:{args[1][1]}")
    elif event in _LOOKUPS and (refuse := on_network.get()) and args[0]:
        refuse(args[0].decode() if isinstance(args[0], bytes) else str(args[0]))


@functools.cache
def _listen() -> None:
    # An audit hook sees every socket, whichever library made it. It cannot be removed, and is idle outside a check.
    sys.addaudithook(_audit)


def _virtual_sleep(seconds: float, /) -> None:
    if getattr(_inline, "slept", None) is None:
        _sleep(seconds)
    else:
        _inline.slept += seconds


async def without_thread(call: Callable[[], Any]) -> Any:
    """Make a plain call here and now, as if in a thread: it sees no running loop, and its sleeps are virtual."""
    loop = asyncio.get_running_loop()
    _inline.slept = 0.0
    asyncio._set_running_loop(None)
    try:
        value = call()
    finally:
        asyncio._set_running_loop(loop)
        slept, _inline.slept = _inline.slept, None
    if slept:
        await asyncio.sleep(slept)
    return value


@contextmanager
def watching() -> Iterator[None]:
    """While any of these is open, `on_network` takes effect, and `without_thread` makes sleeps virtual."""
    global _users, _sleep
    _listen()
    with _lock:
        if not _users:
            _sleep, time.sleep = time.sleep, _virtual_sleep  # type: ignore[assignment]
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                time.sleep = _sleep
