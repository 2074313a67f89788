"""SDK clients, kept for reuse: one for each event loop and set of settings, closed when the loop shuts down."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

Client = TypeVar("Client")

MOST_CLIENTS = 64
"""A service that has a key or credentials for each of its users would otherwise keep a connection for each."""


@dataclass(eq=False)
class _Shared:
    client: Any
    cleanup: AsyncExitStack
    calls: int = 0


class _Pool:
    def __init__(self) -> None:
        self.clients: dict[Hashable, _Shared] = {}
        self.guard = self._close_at_shutdown()

    async def _close_at_shutdown(self) -> AsyncGenerator[None, None]:
        # asyncio has no shutdown hook, but `asyncio.run` closes every unfinished async generator before the loop.
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _pools.pop(loop, None)
            await self.close()

    async def close(self, keep: int = 0) -> None:
        """Let go of all but the most recently used. One that is in use is closed by its last call."""
        async with AsyncExitStack() as closing:
            while len(self.clients) > keep:
                shared = self.clients.pop(next(iter(self.clients)))
                if not shared.calls:
                    closing.push_async_callback(shared.cleanup.aclose)


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


@asynccontextmanager
async def borrow(key: Hashable, build: Callable[[AsyncExitStack], Client]) -> AsyncIterator[Client]:
    """Use the running loop's client for `key`. `build` makes one, and puts what closes it on the stack."""
    loop = asyncio.get_running_loop()
    pool = _pools.get(loop)
    if pool is None:
        for closed in [each for each in list(_pools) if each.is_closed()]:
            _pools.pop(closed, None)
        pool = _pools[loop] = _Pool()
        await anext(pool.guard)
    shared = pool.clients.pop(key, None)
    if shared is None:
        cleanup = AsyncExitStack()
        shared = _Shared(build(cleanup), cleanup)
    pool.clients[key] = shared
    shared.calls += 1
    try:
        if len(pool.clients) > MOST_CLIENTS:
            await pool.close(keep=MOST_CLIENTS)
        yield shared.client
    finally:
        shared.calls -= 1
        if not shared.calls and pool.clients.get(key) is not shared:
            await shared.cleanup.aclose()


async def close_clients() -> None:
    """Close the running loop's clients; `asyncio.run` does so by itself when it ends.

    It is safe at any time: a client that another run is using closes when its calls end, and later calls get a new one.
    """
    if pool := _pools.get(asyncio.get_running_loop()):
        await pool.close()
