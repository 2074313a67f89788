"""Keeps runs going that nobody asks after: it resumes those that were interrupted, and delivers deadlines."""

from __future__ import annotations

import asyncio

from graphflow.engine.faults import FlowChanged, RecordError
from graphflow.engine.store import DamagedRecord, RunInfo
from graphflow.runtime.errors import RunError
from graphflow.runtime.runner import Runner
from graphflow.server.refusals import log

_SWEEP_SECONDS = 0.5
_TRIES_PER_SECOND = 100
"""Runs that another live server holds are tried again and again, so with many of them each is tried less often."""


class Keeper:
    """Unlike `Runner.recover`, it waits for no run, so a long one holds up neither the others nor a deadline."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._taken: set[str] = set()
        self._hopeless: set[RunInfo] = set()
        self._complaint = ""

    async def keep(self) -> None:
        runner, loop = self._runner, asyncio.get_running_loop()
        recover_at = 0.0
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    await runner.open()
                    now = runner.conductor.settings.clock()
                    runs = await runner.store.runs(runner.app, status=["paused"], due_by=now)
                    if loop.time() >= recover_at:
                        running = await runner.store.runs(runner.app, status=["running"])
                        unattended = [run for run in running if run.id not in runner.conductor.live]
                        recover_at = loop.time() + len(unattended) / _TRIES_PER_SECOND
                        runs += unattended
                except Exception as error:
                    self._complain(f"Could not look for runs to resume: {error}")
                else:
                    for run in runs:
                        if run.id not in self._taken and run not in self._hopeless:
                            self._taken.add(run.id)
                            tasks.create_task(self._take(run))
                await asyncio.sleep(_SWEEP_SECONDS)

    async def _take(self, run: RunInfo) -> None:
        conductor = self._runner.conductor
        try:
            async with conductor.feeds.hold(run.id):
                await conductor.take_over(run)
        except RunError as error:
            if error.result.status == "failed":
                log.info("The run %s failed: %s", run.id, error)
        except Exception as error:
            if isinstance(error, FlowChanged | RecordError | DamagedRecord):
                self._hopeless.add(run)
            self._complain(f"The run {run.id} could not be resumed: {error}")
        finally:
            self._taken.discard(run.id)

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            self._complaint = complaint
            log.warning("%s", complaint)
