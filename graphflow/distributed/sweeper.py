"""Finds runs that need a worker and may not be in the queue: begun without Temporal, or lost with Temporal's data."""

from __future__ import annotations

import asyncio
import itertools
import logging

from graphflow.distributed.queue import Queue
from graphflow.engine.activation import Settings
from graphflow.engine.store import RunInfo
from graphflow.errors import GraphflowError

_log = logging.getLogger("graphflow")
_SWEEPS_REMEMBERED = 60
"""For this long a run that was seen in the queue is left alone, so that a backlog is not gone through every time."""


async def sweep_forever(settings: Settings, queue: Queue) -> None:
    store, app = settings.store, settings.app
    queued: set[RunInfo] = set()
    for sweep in itertools.count():
        if not sweep % _SWEEPS_REMEMBERED:
            queued.clear()
        stale = settings.clock() - (queue.patience if sweep else 0)
        try:
            runs = [run for run in await store.runs(app, status=["running"]) if run.updated <= stale]
            for run in (*runs, *await store.runs(app, status=["paused"], due_by=stale)):
                if run not in queued:
                    await queue.ensure(run.session, run.id)
                    queued.add(run)
        except GraphflowError as error:
            _log.warning("Could not look for runs that are not in the queue: %s", error)
        await asyncio.sleep(queue.patience)
