"""Finds the stored runs that can go on, and takes many of them over at once."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence

from graphflow.engine.store import RunInfo, RunStatus, Store
from graphflow.errors import GraphflowError
from graphflow.runtime.conductor import Conductor
from graphflow.runtime.errors import RunError
from graphflow.runtime.result import RunResult

_log = logging.getLogger("graphflow")
_TAKEN_AT_ONCE = 32


async def unfinished_runs(
    store: Store, app: str, statuses: Sequence[RunStatus], session: str | None = None
) -> list[RunInfo]:
    """A failed run counts only if it is the latest of its session, as no other can go on."""
    runs = await store.runs(app, session=session, status=statuses)
    return [
        run
        for run in runs
        if run.status != "failed" or ((info := await store.session(app, run.session)) and info.run == run.id)
    ]


async def take_over_all(conductor: Conductor, runs: Sequence[RunInfo]) -> list[RunResult]:
    """The results of those that went on, failed ones included. One that cannot be resumed is logged."""
    turn = asyncio.Semaphore(_TAKEN_AT_ONCE)

    async def take(run: RunInfo) -> RunResult | None:
        async with turn:
            try:
                return await conductor.take_over(run)
            except RunError as error:
                return error.result
            except GraphflowError as error:
                _log.warning("The run %s could not be resumed: %s", run.id, error)
                return None

    return [result for result in await asyncio.gather(*map(take, runs)) if result is not None]
