"""The scheduler: the asyncio driver around the machine.

Work is done by lanes. A lane is a task that makes an attempt, commits its record, and carries straight on with the
work that the record made ready. More lanes are started only while work is queued and the present ones are waiting.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context, copy_context
from functools import partial

from graphflow.engine.activation import RunScope
from graphflow.engine.attempts import Attempts, failure_record
from graphflow.engine.fates import fate_of
from graphflow.engine.faults import timed_out, too_wide
from graphflow.engine.gates import Passes
from graphflow.engine.journal import Journal
from graphflow.engine.lanes import Lane
from graphflow.engine.layout import Layout
from graphflow.engine.line import Line
from graphflow.engine.machine import Machine
from graphflow.engine.records import Entered, Failed, Finished
from graphflow.engine.threads import outlast
from graphflow.engine.timing import Countdown
from graphflow.engine.work import NOTHING, OBJECTS_PER_EXECUTION, Execution, Frame
from graphflow.graph.collector import Room
from graphflow.graph.model import END, Edge, Sent

_STEPS_BETWEEN_YIELDS = 32
"""Nodes that never wait would otherwise starve other runs, timers and cancellation."""
_MANY_EVENTS = 100
"""Fewer events than this count as one execution each, which is quicker than to look where they go."""
_WIDE = 5000
"""A run with more nodes or live work than this asks the garbage collector for room."""


class Scheduler:
    """Drives one run until it has nothing left that it can do."""

    __slots__ = (
        "_context",
        "_countdown",
        "_countdowns",
        "_decided",
        "_done",
        "_is_driving",
        "_lanes",
        "_loop",
        "_passes",
        "_queue",
        "_room",
        "_unstarted",
        "_width",
        "abort",
        "journal",
        "machine",
        "on_record",
        "on_request",
        "run",
    )

    def __init__(self, run: RunScope, machine: Machine, journal: Journal) -> None:
        self.run = run
        self.machine = machine
        self.journal = journal
        self.on_request: Callable[[], None] | None = None
        """Called when a request has been committed."""
        self.on_record: Callable[[Execution, Finished | Entered | Failed], None] | None = None
        """Called when the machine has had a record, before what that interrupted is stopped."""
        self.abort: BaseException | None = None
        """Why the run was ended from outside its graph: its timeout, a store's failure, a cancel."""
        self._is_driving = False
        self._room: Room | None = None
        self._passes: Passes | None = None
        self._countdown: Countdown | None = None
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._queue: Line[Execution] = Line()
        self._lanes: list[Lane] = []
        self._unstarted = 0
        max_live = run.settings.limits.max_live
        self._width = max_live if max_live and max_live < _WIDE else _WIDE
        self._decided: dict[Execution, Finished | Failed] = NOTHING
        self._countdowns: dict[Execution, Countdown] = NOTHING

    @property
    def is_over(self) -> bool:
        return self._done.done()

    @property
    def timed(self) -> float:
        return self._countdown.used if self._countdown else 0.0

    @property
    def running(self) -> set[Execution]:
        """What the lanes are working on. Safe from any thread."""
        return {execution for lane in self._lanes.copy() if (execution := lane.execution)}

    @property
    def decided(self) -> Mapping[Execution, Finished | Failed]:
        """What `decide` was given, and no lane has taken yet."""
        return self._decided

    def start(self, ready: Sequence[Execution], timed: float = 0.0) -> Awaitable[None]:
        """Await the result, and then `close` whatever has happened. `timed` is what is used up of the timeout."""
        if timeout := self.run.settings.limits.timeout:
            self._countdown = Countdown(timeout, partial(self.stop, timed_out(timeout)), timed)
        self._queue.put_last(ready)
        self._is_driving = True
        machine = self.machine
        if machine.live > _WIDE or len(machine.layout.sites) > _WIDE:
            self._make_room(max(machine.live, len(machine.layout.sites)))
        if not self._done.done():
            self._open_lane()
        return self._done

    async def close(self) -> None:
        """When this returns or raises, no task of the run is alive."""
        if self._passes:
            self._passes.give_up()
        was_cancelled = False
        if self._lanes:
            for lane in self._lanes:
                lane.cancel()
            was_cancelled = await outlast([lane.task for lane in self._lanes])
        if self._room:
            self._room.resize(0)
        if self._passes:
            self._passes.close()
        if self._countdown or self._countdowns:
            for countdown in filter(None, (self._countdown, *self._countdowns.values())):
                countdown.close()
        if was_cancelled:
            raise asyncio.CancelledError

    def stop(self, reason: BaseException) -> None:
        """End the run from outside. No further node starts."""
        if not self.is_over:
            self.abort = reason
            self._done.set_result(None)

    def decide(self, execution: Execution, record: Finished | Failed) -> None:
        """Commit this record for an execution that no lane is running: an answer, or a sub-graph's timeout."""
        self._decided = self._decided or {}
        self._decided[execution] = record
        self._enqueue(execution, first=True)

    def is_decided(self, execution: Execution) -> bool:
        return execution in self._decided

    def run_job(self, job: Callable[[], Awaitable[None]]) -> bool:
        """Run `job` as a task of the run, which does not pause before it returns. False if the run is not going."""
        if not self._is_driving or self.is_over:
            return False
        self._open_lane(job)
        return True

    def _enqueue(self, execution: Execution, first: bool = False) -> None:
        if not self.is_over:
            (self._queue.put_first if first else self._queue.put_last)([execution])
            if self._is_driving and not self._unstarted:
                self._widen()

    def _widen(self) -> None:
        """Start spare lanes, doubling their number. They find work only if the present lanes come to wait."""
        for _ in range(max(1, min(self._queue.length, len(self._lanes)))):
            self._open_lane()

    def _open_lane(self, job: Callable[[], Awaitable[None]] | None = None) -> None:
        lane = Lane(self._lanes)
        self._unstarted += job is None
        work = self._work(lane) if job is None else self._do(lane, job)
        # Not through the loop's task factory: an eager one would start the work in here.
        lane.task = asyncio.Task(work, loop=self._loop, context=self._context.copy())

    def _close_lane(self, lane: Lane, error: BaseException | None) -> None:
        lane.leave(self._lanes)
        if error is not None:
            if not isinstance(error, asyncio.CancelledError):
                self.stop(error)
            elif not lane.is_cancelled:  # the work that it had in hand is lost, so the run must not look paused
                self.stop(RuntimeError("one of the run's tasks was cancelled from outside the scheduler"))
        if not self._done.done():
            if self._queue and not self._unstarted:
                self._widen()
            elif not self._lanes and not (self._passes and self._passes.waiting):
                self._done.set_result(None)

    async def _do(self, lane: Lane, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except BaseException as error:
            self._close_lane(lane, error)
        else:
            self._close_lane(lane, None)

    async def _work(self, lane: Lane) -> None:
        """A lane's loop: take an execution, make an attempt, commit its record, and queue what that made ready.

        Every step of every run passes here, so it is one function, and each rare feature is behind one test.
        """
        self._unstarted -= 1
        queue, machine, journal, is_over = self._queue, self.machine, self.journal, self._done.done
        listeners, attempts = self.run.listeners, Attempts(self.run)
        all_are_held = self._countdown is not None or journal.confirm is not None
        record: Finished | Entered | Failed | None
        until_yield = _STEPS_BETWEEN_YIELDS
        ready: Sequence[Execution] = ()
        try:
            while not is_over():
                # Items in progress go before new ones.
                if len(ready) == 1:
                    (execution,) = ready
                else:
                    if ready:
                        queue.put_first(ready)
                    elif not queue:
                        break
                    execution = queue.take()
                if not until_yield:
                    until_yield = _STEPS_BETWEEN_YIELDS
                    await asyncio.sleep(0)  # with work in hand, so that a spare lane finds the work behind it
                    if is_over():
                        break
                if queue and not self._unstarted:
                    self._widen()
                record = None
                is_held = execution.site.is_held or all_are_held or not execution.active
                if is_held:
                    if journal.confirm is not None and (confirmed := journal.confirm()) is not None:
                        await confirmed
                        if is_over():
                            break
                    record = self._decided.pop(execution) if execution in self._decided else None
                    if not self._may_start(execution, record):
                        ready = ()
                        continue
                    attempts.countdowns = self._start_countdowns(execution.frame)

                lane.execution, execution.lane = execution, lane
                try:
                    if record is None:
                        record = attempts.end(execution, await attempts.begin(execution))
                    if not execution.active or is_over():
                        break  # it was cancelled, and caught the cancellation
                    if type(record) is Finished and (len(record.sent) != 1 or machine.live > self._width):
                        self._make_way(record.sent, execution.site.layout)
                    payload = journal.encode(record, execution)
                except (Exception, asyncio.CancelledError) as error:
                    if not execution.active or is_over():
                        break
                    record, is_held = attempts.failed(execution, error), True
                    payload = journal.encode(record, execution)
                finally:
                    lane.execution = execution.lane = None

                ready = machine.finish(execution, record) if type(record) is Finished else machine.apply(record)
                if self.on_record is not None:
                    self.on_record(execution, record)
                committed = journal.append(record, payload, None)
                until_yield -= 1
                if is_held or committed is not None or listeners or machine.interrupted:
                    ready = await self._follow_up(lane, attempts, execution, committed, ready)
                    until_yield = 0 if listeners else until_yield
                if lane.task.cancelling() or (copy_context() and _differs(copy_context(), self._context)):
                    queue.put_last(ready)
                    break  # a fresh lane goes on, so that no node sees the context variables that another one set
        except BaseException as error:
            attempts.stop_countdowns()
            self._close_lane(lane, error)
        else:
            if attempts.countdowns:
                attempts.stop_countdowns()
            self._close_lane(lane, None)

    async def _follow_up(
        self,
        lane: Lane,
        attempts: Attempts,
        execution: Execution,
        committed: Awaitable[None] | None,
        ready: Sequence[Execution],
    ) -> Sequence[Execution]:
        """All that can stand between queueing a record and starting what it made ready. Returns what to start."""
        position = self.machine.position
        stopping = self._interrupt() if self.machine.interrupted else None
        if committed is not None:
            await committed
        if self.run.listeners:
            self.journal.publish(position)
        if execution.site.is_gated or self._countdowns:
            ready = self._hand_on(execution, ready)
        if stopping:
            await asyncio.wait(stopping)
        delay, attempts.delay = attempts.delay, 0.0
        if delay and execution.active:
            await lane.back_off(execution, delay)
        attempts.stop_countdowns()
        return ready

    def _may_start(self, execution: Execution, decided: Finished | Failed | None) -> bool:
        if not execution.active:
            return False
        if decided is not None:
            if type(decided) is Failed:
                decided.then = fate_of(execution)
            return True
        if execution.site.waits:
            if self.on_request:
                self.on_request()
            return False
        if not execution.site.is_gated:
            return True
        if self._passes is None:
            self._passes = Passes(self.run.settings.gates, self._enqueue)
        return self._passes.clear(execution)

    def _hand_on(self, execution: Execution, ready: Sequence[Execution]) -> Sequence[Execution]:
        """After a commit, give up the slots that are no longer needed. Returns those of `ready` that need not wait."""
        site, passes = execution.site, self._passes
        if not execution.active:
            if passes and not self.is_over:
                # An item that comes round to this node again gets in line before the slot is handed on.
                ready = [each for each in ready if each.site is not site or passes.take_slot(each)]
            self._release(execution)
        if site.is_gated and self.machine.waiting and passes:
            passes.rest(execution.child or execution.frame)
        return ready

    def _make_way(self, sent: Sequence[Sent], layout: Layout) -> None:
        """Make room for the work that these events are about to make, or refuse it."""
        live = self.machine.live - 1 + (len(sent) if len(sent) < _MANY_EVENTS else _executions(sent, layout))
        if live > self._width:
            max_live = self.run.settings.limits.max_live
            if max_live and live > max_live:
                raise too_wide(max_live)
            self._width = min(2 * live, max_live or 2 * live)
            self._make_room(live)

    def _make_room(self, executions: int) -> None:
        self._room = self._room or Room()
        self._room.resize(max(self._room.objects, executions * OBJECTS_PER_EXECUTION))

    def _interrupt(self) -> list[asyncio.Task[None]]:
        """Stop what the machine has cancelled, and return the tasks that must end before the run goes on."""
        interrupted, self.machine.interrupted = self.machine.interrupted, []
        tasks = []
        for execution in interrupted:
            if lane := execution.lane:
                lane.cancel()
                lane.task.add_done_callback(partial(self._release, execution))
                tasks.append(lane.task)
            else:
                self._release(execution)
        return tasks

    def _release(self, execution: Execution, _: object = None) -> None:
        if self._passes:
            self._passes.release(execution)
        if execution in self._countdowns:
            self._countdowns.pop(execution).close()

    def _start_countdowns(self, frame: Frame) -> Sequence[Countdown]:
        """The timeouts that work in this frame counts towards. They stand still while it all waits."""
        countdowns = [self._countdown] if self._countdown else []
        while frame.layout.is_timed and (parent := frame.parent):
            if seconds := parent.site.node.policy.timeout:
                if parent not in self._countdowns:
                    self._countdowns = self._countdowns or {}
                    self._countdowns[parent] = Countdown(seconds, partial(self._expire, parent, seconds))
                countdowns.append(self._countdowns[parent])
            frame = parent.frame
        for countdown in countdowns:
            countdown.start()
        return countdowns

    def _expire(self, subgraph: Execution, seconds: float) -> None:
        if subgraph.child and subgraph.child.live:
            now = self.run.settings.clock()
            self.decide(subgraph, failure_record(subgraph, timed_out(seconds), now - seconds, now))


def _differs(context: Context, original: Context) -> bool:
    """By identity: an equal list is still another list, and some values cannot be compared at all."""
    return len(context) != len(original) or any(context.get(name) is not value for name, value in original.items())


def _executions(sent: Sequence[Sent], layout: Layout) -> int:
    """How much work these events make: one for each node that takes them singly, and at least one."""

    def takers(edges: tuple[Edge, ...]) -> set[str]:
        ports = ((edge, port) for edge in edges if edge.target != END for port in layout.sites[edge.target].node.inputs)
        return {edge.target for edge, port in ports if port.name == edge.param and port.mode != "list"}

    return sum(count * max(len(takers(edges)), 1) for edges, count in Counter(each[2] for each in sent).items())
