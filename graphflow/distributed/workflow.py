"""All that Temporal knows of a run: that it should be advanced now, and again when a deadline comes.

Histories of this workflow outlive a deploy, so a change to the order of its commands needs `workflow.patched`.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE = "graphflow.advance"
WAKE = "wake"

_NO_LIMIT = timedelta(days=3650)
_RETRY = RetryPolicy(
    initial_interval=timedelta(seconds=0.1), backoff_coefficient=2, maximum_interval=timedelta(seconds=10)
)


@dataclass(frozen=True)
class Job:
    """Only ids, since the journal has the rest."""

    session: str
    run: str
    patience: float
    """The seconds for which a worker may be silent before another takes over."""
    is_handed_over: bool = False
    """A submitter has just opened the run, so nothing of it was cut off."""
    trace: dict[str, str] = field(default_factory=dict)
    """The submitter's trace context."""


@workflow.defn(name="graphflow.run", sandboxed=False)
class RunWorkflow:
    """It lasts while the run has work or a deadline. A run that only waits for an answer gets a new one with it."""

    def __init__(self) -> None:
        self._woken: Job | None = None

    @workflow.signal(name=WAKE)
    def wake(self, job: Job) -> None:
        self._woken = job

    @workflow.run
    async def run(self, job: Job) -> None:
        while True:
            job, self._woken = self._woken or job, None
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job)
            seconds_left: float | None = await workflow.execute_activity(
                ADVANCE,
                job,
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=timedelta(seconds=job.patience),
                retry_policy=_RETRY,
            )
            job = replace(job, is_handed_over=False)
            if seconds_left is not None:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken is not None, timeout=seconds_left)
            elif self._woken is None:
                return
