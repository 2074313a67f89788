"""What the cases of the store conformance suite share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from graphflow.engine.store import Extras, Lease, RunInfo, RunStatus, Store

APP = "shop"
AWKWARD_NAMES = [
    *("", " ", "a", "A", "a ", "a:b", "a%3Ab", "a\0", "a\0b", "a%00b", "%", "_", "*", "{a}", "?", "%s", "a\nb", "\\"),
    *("'; DROP TABLE x; --", '"', "é", "e\u0301", "🦉", "\ud800", "1", "01", "1.0", "None", "null"),
]


def case(test: Callable[[Any, Store, Store], Awaitable[None]]) -> Callable[[Any, Callable[[], Store]], None]:
    """Make a plain test of a coroutine that takes two stores on one database."""

    def run(self: Any, connect: Callable[[], Store]) -> None:
        async def main() -> None:
            store, other = connect(), connect()
            try:
                async with asyncio.timeout(120):
                    await test(self, store, other)
            finally:
                await store.close()
                await other.close()

        asyncio.run(main())

    return run


def record(value: object) -> bytes:
    return f'{{"value":"{value}"}}'.encode()


def records(*values: object) -> list[bytes]:
    return [record(value) for value in values]


def run_info(
    session: str, run: str, first: int = 1, status: RunStatus = "running", at: float = 1.0, due: float | None = None
) -> RunInfo:
    return RunInfo(APP, session, run, first, status, at, due)


async def commit(lease: Lease, value: object, extras: Extras | None = None) -> None:
    if (pending := lease.append(record(value), extras)) is not None:
        await pending


@asynccontextmanager
async def holding(store: Store, session: str, user: str | None = None, app: str = APP) -> AsyncIterator[Lease]:
    lease = await store.acquire(app, session, user)
    try:
        yield lease
    finally:
        await lease.release()


async def write(store: Store, session: str, value: object, extras: Extras | None = None) -> None:
    async with holding(store, session) as lease:
        await commit(lease, value, extras)
