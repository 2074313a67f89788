"""A run that this process holds the lease for: it writes the run's first and last records, and drives the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Self, cast

from graphflow.engine.activation import Listener
from graphflow.engine.courtesy import thread_watcher
from graphflow.engine.journal import Journal
from graphflow.engine.records import Effects, Ended, Record, Resumed, Started
from graphflow.engine.scheduler import Scheduler
from graphflow.engine.store import Checkpoint, Extras, Lease, RunInfo, RunStatus, StoreError
from graphflow.engine.work import Execution
from graphflow.runtime.answers import Answers
from graphflow.runtime.checkpoints import checkpoint_if_worthwhile
from graphflow.runtime.errors import RunError
from graphflow.runtime.outcome import Outcome, outcome_of
from graphflow.runtime.replay import RunState
from graphflow.runtime.result import RunResult

FINAL: tuple[RunStatus, ...] = ("completed", "escalated", "cancelled")
"""A run with one of these statuses never goes on."""


class Interrupted(Exception):
    """The run's caller went away. Nothing is recorded, so the run can be resumed as after a crash."""


_INTERRUPTIONS = (Interrupted,)


class LiveRun:
    __slots__ = (
        "_answers",
        "_poll",
        "_ready",
        "_released",
        "answered",
        "interruptions",
        "is_temporary",
        "journal",
        "lease",
        "outcome",
        "result",
        "scheduler",
        "state",
    )

    def __init__(self, state: RunState, lease: Lease) -> None:
        self.state = state
        self.lease = lease
        self.result: RunResult | None = None
        self.outcome: Outcome | None = None
        self.answered: Execution | None = None
        """The request that its caller reopened it to answer."""
        self.is_temporary = False
        self.interruptions: tuple[type[Exception], ...] = _INTERRUPTIONS
        """What leaves the run as a crash would, and does not fail it."""
        self._ready: Sequence[Execution] | None = None
        self._answers: Answers | None = None
        self._released: asyncio.Event | None = None
        self._poll: asyncio.TimerHandle | None = None
        encoder = None
        if not state.scope.settings.store.keeps_objects:
            from graphflow.engine.encoding import Encoder

            encoder = Encoder(state.machine.layout, state.used)
            state.used = encoder.used
        self.journal = Journal(state.scope, lease, state.first, state.records, encoder)
        self.scheduler = Scheduler(state.scope, state.machine, self.journal)
        self.scheduler.on_request = self._on_request

    @classmethod
    def without_lease(cls, state: RunState) -> Self:
        """A copy of a run that someone else holds. It can check an answer, and must write nothing."""
        return cls(state, cast(Lease, None))

    @property
    def answers(self) -> Answers:
        self._answers = self._answers or Answers(self.scheduler)
        return self._answers

    @property
    def released(self) -> asyncio.Event:
        """Set when the run has let go of its session. Only those who join a live run wait for it."""
        self._released = self._released or asyncio.Event()
        return self._released

    def mark_released(self) -> None:
        if self._released:
            self._released.set()

    def listen(self, listener: Listener) -> None:
        """Have it hear the run from here on."""
        if not self.state.scope.listeners:
            self.journal.published = len(self.journal.records)
        self.state.scope.listeners.append(listener)

    def begin(self, started: Started) -> None:
        """Start the machine. The record is not written until it is passed to `drive`."""
        self._ready = self.state.machine.apply(started)

    def reopen(self) -> Resumed:
        """Make the machine ready to go on. The record is not written until it is passed to `drive`."""
        machine = self.state.machine
        record = Resumed(self.state.scope.settings.clock())
        machine.apply(record)
        return record

    async def hand_over(self, opening: Record) -> None:
        """Write the `opening` record and the answers that were given, and leave the work to another process."""
        commits = [self._append(opening, "running")]
        for execution, record in self.scheduler.decided.items():
            if execution.active:
                payload = self.journal.encode(record, execution)
                self.state.machine.apply(record)
                commits.append(self.journal.append(record, payload))
        if commits[-1] is not None:
            await commits[-1]

    async def drive(self, opening: Record | None, poll: Callable[[], float] | None) -> None:
        """Write the `opening` record, which the machine has had, and run until there is an `outcome`.

        `poll` gives the seconds until the next look at the inbox, if others can write to it.
        """
        scope, machine, scheduler = self.state.scope, self.state.machine, self.scheduler
        if opening and ((committed := self._append(opening, "running")) is not None or scope.listeners):
            await self._publish(committed)
        try:
            if poll:
                self._poll_later(poll)
            await self._start_scheduler()
        finally:
            try:
                await scheduler.close()
            finally:
                scheduler.on_request = None
                if self._poll:
                    self._poll.cancel()
                if self._answers:
                    self._answers.close()
                if scope.exit_stack:
                    await scope.exit_stack.aclose()
        abort = scheduler.abort
        if abort is not None and isinstance(abort, self.interruptions):
            return self.conclude(Outcome("running", None, f"the run was interrupted: {abort}"))
        if abort is not None and not isinstance(abort, Exception):
            raise abort
        outcome = outcome_of(machine, abort)
        try:
            if (committed := self._end(outcome)) is not None or scope.listeners:
                await self._publish(committed)
        except StoreError as error:
            outcome = outcome_of(machine, error) if outcome.status != "failed" else outcome
        return self.conclude(outcome)

    def finish(self) -> RunResult:
        """The result, or the error of a run that is not done."""
        assert self.outcome is not None and self.result is not None
        return returned(self.outcome, self.result)

    def conclude(self, outcome: Outcome) -> None:
        state = self.state
        self.outcome = outcome
        self.result = RunResult(outcome.status, state.scope, state.machine, state.records, self.lease)

    async def _publish(self, committed: Awaitable[None] | None) -> None:
        """Tell the listeners of the run's first or last record, once it is committed."""
        if committed is not None:
            await committed
        if self.state.scope.listeners:
            self.journal.publish(len(self.journal.records))

    def _start_scheduler(self) -> Awaitable[None]:
        ready, self._ready = self._ready, None
        timed = self._timed() if self.state.scope.settings.limits.timeout else 0.0
        return self.scheduler.start(self.state.runnable() if ready is None else ready, timed)

    def _end(self, outcome: Outcome) -> Awaitable[None] | None:
        state, scope = self.state, self.state.scope
        record = Ended(scope.settings.clock(), outcome.status, outcome.node, outcome.message, self.scheduler.timed)
        checkpoint = due = None
        if outcome.status == "paused":
            due = self.answers.earliest_deadline()
        elif outcome.status in FINAL and not self.is_temporary:
            unsaved = state.unsaved_bytes + self.journal.bytes_written
            checkpoint = checkpoint_if_worthwhile(scope.settings.store, scope.ledger, state.seq + 1, unsaved)
        if outcome.status == "cancelled":
            from graphflow.runtime.letters import cancel_key

            record.effects = Effects(letter=cancel_key(scope.run_id))
        state.machine.apply(record)
        committed = self._append(record, outcome.status, due, checkpoint)
        state.unsaved_bytes = 0 if checkpoint else state.unsaved_bytes + self.journal.bytes_written
        return committed

    def _append(
        self, record: Record, status: RunStatus, due: float | None = None, checkpoint: Checkpoint | None = None
    ) -> Awaitable[None] | None:
        scope, journal = self.state.scope, self.journal
        info = RunInfo(scope.settings.app, scope.session_id, scope.run_id, journal.first, status, record.at, due)
        return journal.append(record, journal.encode(record), Extras(info, checkpoint))

    def _timed(self) -> float:
        """What the run had used of its timeout when it last paused. After a failure it starts afresh."""
        ended = next((each for each in reversed(self.state.records) if isinstance(each, Ended)), None)
        return ended.timed if ended and ended.status == "paused" else 0.0

    def _on_request(self) -> None:
        self.answers.check_soon()

    def _poll_later(self, interval: Callable[[], float]) -> None:
        async def look() -> None:
            thread_watcher.set(None)  # a virtual clock that waited for every look would take real time
            await self.answers.deliver_inbox()
            self._poll_later(interval)

        self._poll = asyncio.get_running_loop().call_later(interval(), self.scheduler.run_job, look)


def returned(outcome: Outcome, result: RunResult) -> RunResult:
    """A run that is not done never returns as if it were."""
    if outcome.status in ("completed", "paused", "escalated"):
        return result
    raise RunError(outcome.message or outcome.status, outcome.node, result) from outcome.cause
