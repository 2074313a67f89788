"""`Worker`: takes runs from Temporal's queue, and tells Temporal that it is alive while it works on them."""

from __future__ import annotations

import asyncio
import logging
from contextlib import nullcontext
from datetime import timedelta
from typing import Self

import temporalio.worker
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from graphflow.distributed.advancer import Advancer
from graphflow.distributed.queue import QueueError
from graphflow.distributed.submitter import Submitter
from graphflow.distributed.sweeper import sweep_forever
from graphflow.distributed.workflow import ADVANCE, Job, RunWorkflow
from graphflow.engine.threads import outlast
from graphflow.errors import GraphflowError
from graphflow.graph.policy import require_positive
from graphflow.runtime.runner import Runner

_log = logging.getLogger("graphflow")
_BEATS = 4
"""Heartbeats in the time for which a worker may be silent."""


class Worker:
    """Works on up to `max_runs` runs at once, with the flow and the settings of a runner that has `temporal=`.

    Use it as `async with Worker(runner):`. On the way out its runs get `grace` seconds to come to rest, and those that
    have not are handed to other workers.
    """

    def __init__(self, runner: Runner, *, max_runs: int = 100, grace: float = 10.0) -> None:
        if not isinstance(runner.conductor, Submitter):
            raise QueueError("A worker needs a runner that was made with temporal=.")
        require_positive("max_runs", max_runs, whole=True)
        self._runner = runner
        self._max_runs = max_runs
        self._grace = grace
        self._advancing: set[asyncio.Task[float | None]] = set()

    async def __aenter__(self) -> Self:
        await self._runner.open()
        submitter = self._runner.conductor
        assert isinstance(submitter, Submitter)
        self._queue = queue = submitter.queue
        await queue.check()
        self._advancer = Advancer(submitter)
        self._worker = temporalio.worker.Worker(
            queue.client,
            task_queue=queue.name,
            workflows=[RunWorkflow],
            activities=[self._advance],
            max_concurrent_activities=self._max_runs,
            # A cached workflow's next task would wait for this worker, which may be dead. Histories are short.
            max_cached_workflows=0,
            # A task's timeout runs from when it is taken, so taking many from a busy server makes them all late.
            max_concurrent_workflow_tasks=8,
            # Each poll that a frozen worker has open can swallow an attempt, until that times out.
            max_concurrent_activity_task_polls=2,
            # The queue goes in order, and to whichever worker has room.
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=queue.patience / _BEATS),
            graceful_shutdown_timeout=timedelta(seconds=self._grace),
        )
        self._polling = asyncio.create_task(self._worker.run())
        self._sweeping = asyncio.create_task(sweep_forever(submitter.settings, queue))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sweeping.cancel()
        cancelled = await outlast([self._sweeping, asyncio.create_task(self._worker.shutdown()), self._polling])
        for task in self._advancing:
            task.cancel()
        cancelled |= await outlast(self._advancing)
        await self._advancer.close()
        if cancelled:
            raise asyncio.CancelledError
        with self._queue.explained():
            self._polling.result()

    async def serve(self, until: asyncio.Event) -> None:
        """Wait for the event. It returns sooner if Temporal turns the worker away; leaving the worker then says why."""
        waiting = asyncio.create_task(until.wait())
        try:
            await asyncio.wait([waiting, self._polling], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()

    @activity.defn(name=ADVANCE)
    async def _advance(self, job: Job) -> float | None:
        # The lease says who holds a run. If Temporal gives up on this attempt, because a node blocked the event loop
        # or Temporal was out of reach, the run goes on here, and the next attempt waits for the lease.
        tracer = self._advancer.settings.tracer
        is_handed_over = job.is_handed_over and activity.info().attempt == 1
        with tracer.under(job.trace) if tracer else nullcontext():
            task = asyncio.create_task(self._advancer.advance(job.session, job.run, is_handed_over))
        self._advancing.add(task)
        task.add_done_callback(self._forget)
        try:
            while not (await asyncio.wait([task], timeout=job.patience / _BEATS))[0]:
                activity.heartbeat()
            return task.result()
        except asyncio.CancelledError:
            if not activity.is_worker_shutdown():
                raise
            task.cancel()
            await outlast([task])
            reason = "its worker was stopped"
        except GraphflowError as error:
            _log.warning("The run %s will be tried again: %s", job.run, error)
            reason = type(error).__name__  # its message may quote the run's data, which Temporal is not given
        raise ApplicationError(reason, category=ApplicationErrorCategory.BENIGN)

    def _forget(self, task: asyncio.Task[float | None]) -> None:
        self._advancing.discard(task)
        if not task.cancelled():
            task.exception()  # if its attempt was given up, the next one meets the same cause
