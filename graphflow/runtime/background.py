"""Runs that belong to the runner: their caller waits only until what it gave has been committed."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable

from graphflow.engine.records import Finished, Key, Record
from graphflow.engine.store import StoreError
from graphflow.engine.threads import outlast
from graphflow.events import DisplayEvent
from graphflow.runtime.errors import RunError, runner_closed
from graphflow.runtime.feeds import Feeds

_log = logging.getLogger("graphflow")


class Receipt:
    """The listener of a caller who does not wait for the run. The first record signs it, or the `answer`'s."""

    answer: Key | None = None

    def __init__(self) -> None:
        self.signed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def __call__(self, seq: int, item: Record | DisplayEvent) -> None:
        if seq and (self.answer is None or (isinstance(item, Finished) and item.key == self.answer)):
            self.sign()

    def sign(self) -> None:
        if not self.signed.done():
            self.signed.set_result(None)


class Background:
    def __init__(self, feeds: Feeds) -> None:
        self._feeds = feeds
        self._tasks: set[asyncio.Task[None]] = set()

    async def launch(self, run_id: str, begin: Callable[[Receipt], Awaitable[object]]) -> str:
        """Raises what `begin` raises before its receipt is signed. Cancelling this does not stop it."""
        receipt = Receipt()
        task = asyncio.create_task(self._carry(run_id, begin, receipt))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        await asyncio.wait([task, receipt.signed], return_when=asyncio.FIRST_COMPLETED)
        if not receipt.signed.done():
            if task.cancelled():
                raise runner_closed()
            task.result()
        return run_id

    async def close(self) -> None:
        """End those that still wait for their session's turn."""
        for task in self._tasks:
            task.cancel()
        await outlast(self._tasks)

    async def _carry(self, run_id: str, begin: Callable[[Receipt], Awaitable[object]], receipt: Receipt) -> None:
        try:
            async with self._feeds.hold(run_id):
                await begin(receipt)
        except Exception as error:
            if not receipt.signed.done():
                raise
            # How a run ended is in its journal, unless it was the store that failed.
            if not isinstance(error, RunError) or isinstance(error.__cause__, StoreError):
                _log.error("The run %s was interrupted, and can be resumed: %s", run_id, error)
            elif error.result.status == "failed":
                _log.info("The run %s failed: %s", run_id, error)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # its caller, who has it too, may have gone
