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
from graphflow.engine.layout import Layout
from graphflow.engine.line import Line
from graphflow.engine.machine import Machine
from graphflow.engine.records import Entered, Failed, Finished
from graphflow.engine.threads import outlast
from graphflow.engine.timing import Countdown
from graphflow.engine.work import OBJECTS_PER_EXECUTION, Execution, Frame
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
        self.running: dict[Execution, asyncio.Task[None]] = {}
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._queue: Line[Execution] = Line()
        self._lanes: set[asyncio.Task[None]] = set()
        self._cancelled: dict[asyncio.Task[None], None] = {}  # an empty set is three times the size
        self._unstarted = 0
        self._width = min(_WIDE, run.settings.limits.max_live or _WIDE)
        self._decided: dict[Execution, Finished | Failed] = {}
        self._countdowns: dict[Execution, Countdown] = {}

    @property
    def is_over(self) -> bool:
        return self._done.done()

    @property
    def timed(self) -> float:
        return self._countdown.used if self._countdown else 0.0

    @property
    def decided(self) -> Mapping[Execution, Finished | Failed]:
        """What `decide` was given, and no lane has taken yet."""
        return self._decided

    async def drive(self, ready: Sequence[Execution], timed: float = 0.0) -> None:
        """When this returns or raises, no task of the run is alive."""
        if timeout := self.run.settings.limits.timeout:
            self._countdown = Countdown(timeout, partial(self.stop, timed_out(timeout)), timed)
        self._queue.put_last(ready)
        self._is_driving = True
        try:
            if (size := max(self.machine.live, len(self.machine.layout.sites))) > _WIDE:
                self._make_room(size)
            if not self.is_over:
                self._widen()
            await self._done
        finally:
            if self._passes:
                self._passes.give_up()
            if self._lanes:
                at_work = {lane: execution for execution, lane in self.running.items()}
                for lane in self._lanes:
                    self._cancel(lane, at_work.get(lane))
            cancelled = await outlast(self._lanes) if self._lanes else False
            if self._room:
                self._room.resize(0)
            if self._passes:
                self._passes.close()
            if self._countdown or self._countdowns:
                for countdown in filter(None, (self._countdown, *self._countdowns.values())):
                    countdown.close()
        if cancelled:
            raise asyncio.CancelledError

    def stop(self, reason: BaseException) -> None:
        """End the run from outside. No further node starts."""
        if not self.is_over:
            self.abort = reason
            self._done.set_result(None)

    def decide(self, execution: Execution, record: Finished | Failed) -> None:
        """Commit this record for an execution that no lane is running: an answer, or a sub-graph's timeout."""
        self._decided[execution] = record
        self._enqueue(execution, first=True)

    def is_decided(self, execution: Execution) -> bool:
        return execution in self._decided

    def run_job(self, job: Callable[[], Awaitable[None]]) -> bool:
        """Run `job` as a task of the run, which does not pause before it returns. False if the run is not going."""
        if not self._is_driving or self.is_over:
            return False
        self._lanes.add(self._loop.create_task(self._lane(job), context=self._context.copy()))
        return True

    def _enqueue(self, execution: Execution, first: bool = False) -> None:
        if not self.is_over:
            (self._queue.put_first if first else self._queue.put_last)([execution])
            if self._is_driving and not self._unstarted:
                self._widen()

    def _widen(self) -> None:
        """Start spare lanes, doubling their number. They find work only if the present lanes come to wait."""
        for _ in range(max(1, min(self._queue.length, len(self._lanes)))):
            self._unstarted += 1
            self._lanes.add(self._loop.create_task(self._lane(), context=self._context.copy()))

    async def _lane(self, job: Callable[[], Awaitable[None]] | None = None) -> None:
        self._unstarted -= job is None
        task = asyncio.current_task()
        assert task is not None
        try:
            await (job() if job else self._work(task))
        except asyncio.CancelledError:
            if task not in self._cancelled:  # the work that it had in hand is lost, so the run must not look paused
                self.stop(RuntimeError("one of the run's tasks was cancelled from outside the scheduler"))
        except BaseException as error:
            self.stop(error)
        finally:
            self._lanes.discard(task)
            self._cancelled.pop(task, None)
            if not self.is_over:
                if self._queue and not self._unstarted:
                    self._widen()
                elif not self._lanes and not (self._passes and self._passes.waiting):
                    self._done.set_result(None)

    async def _work(self, task: asyncio.Task[None]) -> None:
        """A lane's loop: take an execution, make an attempt, commit its record, and queue what that made ready.

        Every step of every run passes here, so it is one function, and each rare feature is behind one test.
        """
        queue, machine, journal, running = self._queue, self.machine, self.journal, self.running
        is_over, context, listeners = self._done.done, self._context, self.run.listeners
        attempts, on_record = Attempts(self.run), self.on_record
        is_timed, cancelling = self._countdown is not None, task.cancelling
        steps = 0
        in_hand: Execution | None = None
        while (in_hand or queue) and not is_over():
            execution, in_hand = in_hand or queue.take(), None
            if steps and (listeners or not steps % _STEPS_BETWEEN_YIELDS):
                await asyncio.sleep(0)  # with its next work in hand, so that a spare lane finds the work behind it
                if is_over():
                    return
            if queue and not self._unstarted:
                self._widen()
            site = execution.site
            decided = self._decided.pop(execution, None) if self._decided else None
            if not execution.active:
                continue
            if decided is None:
                if site.waits:
                    if self.on_request:
                        self.on_request()
                    continue
                if site.is_gated and not self._may_start(execution):
                    continue
            elif type(decided) is Failed:
                decided.then = fate_of(execution)

            countdowns = self._start_countdowns(execution.frame) if is_timed or site.layout.is_timed else ()
            attempts.countdowns = countdowns
            try:
                delay = 0.0
                record: Finished | Entered | Failed
                running[execution] = task
                try:
                    record = decided or await attempts.make(execution)
                    if not execution.active or is_over():
                        return  # it was cancelled, and caught the cancellation
                    if type(record) is Finished:
                        made = len(record.sent)
                        made = made if made < _MANY_EVENTS else _executions(record.sent, site.layout)
                        if machine.live + made - 1 > self._width:
                            self._grow(machine.live + made - 1)
                    payload = journal.encode(record, execution)
                except (Exception, asyncio.CancelledError) as error:
                    if not execution.active or is_over():
                        return
                    record, delay = attempts.failed(execution, error)
                    payload = journal.encode(record, execution)
                finally:
                    del running[execution]

                ready = machine.apply(record)
                if on_record:
                    on_record(execution, record)
                committed = journal.append(record, payload)
                position = machine.position
                stopping = self._interrupt() if machine.interrupted else None
                if committed is not None:
                    await committed
                if listeners:
                    journal.publish(position)
                if not execution.active and (site.is_gated or self._countdowns):
                    if (passes := self._passes) and not is_over():
                        # An item that comes round to this node again gets in line before the slot is handed on.
                        ready = [each for each in ready if each.site is not site or passes.take_slot(each)]
                    self._release(execution)
                if site.is_gated and machine.waiting and self._passes:
                    self._passes.rest(execution.child or execution.frame)
                if stopping:
                    await asyncio.wait(stopping)
                if delay and not await self._back_off(execution, task, delay):
                    return
            finally:
                for countdown in countdowns:
                    countdown.stop()

            if cancelling() or ((variables := copy_context()) and _differs(variables, context)):
                queue.put_last(ready)
                return  # a fresh lane goes on, so that no node sees the context variables that another one set
            # Items in progress go before new ones.
            if len(ready) == 1:
                in_hand = ready[0]
            else:
                queue.put_first(ready)
            steps += 1

    def _grow(self, live: int) -> None:
        """The run is about to have this much work live, which is more than it has room for."""
        max_live = self.run.settings.limits.max_live
        if max_live and live > max_live:
            raise too_wide(max_live)
        self._width = min(2 * live, max_live or 2 * live)
        self._make_room(live)

    def _make_room(self, executions: int) -> None:
        self._room = self._room or Room()
        self._room.resize(max(self._room.objects, executions * OBJECTS_PER_EXECUTION))

    async def _back_off(self, execution: Execution, task: asyncio.Task[None], seconds: float) -> bool:
        if not execution.active:
            return False
        self.running[execution] = task
        try:
            await asyncio.sleep(seconds)
        finally:
            del self.running[execution]
        return True

    def _interrupt(self) -> list[asyncio.Task[None]]:
        """Stop what the machine has cancelled, and return the tasks that must end before the run goes on."""
        interrupted, self.machine.interrupted = self.machine.interrupted, []
        tasks = []
        for execution in interrupted:
            if task := self.running.get(execution):
                self._cancel(task, execution)
                task.add_done_callback(partial(self._release, execution))
                tasks.append(task)
            else:
                self._release(execution)
        return tasks

    def _cancel(self, lane: asyncio.Task[None], execution: Execution | None) -> None:
        """Only once, since a second cancel would cut the node's `finally` short.

        `lane.cancelling()` would not do: it also counts a timeout of the node's own that the node is about to catch.
        """
        if lane not in self._cancelled:
            self._cancelled[lane] = None
            if execution is None or not execution.is_unwinding:
                lane.cancel()
            if execution:
                execution.is_unwinding = True

    def _may_start(self, execution: Execution) -> bool:
        if self._passes is None:
            self._passes = Passes(self.run.settings.gates, self._enqueue)
        return self._passes.clear(execution)

    def _release(self, execution: Execution, _: object = None) -> None:
        if self._passes:
            self._passes.release(execution)
        if countdown := self._countdowns.pop(execution, None):
            countdown.close()

    def _start_countdowns(self, frame: Frame) -> Sequence[Countdown]:
        """The timeouts that work in this frame counts towards. They stand still while it all waits."""
        countdowns = [self._countdown] if self._countdown else []
        while frame.layout.is_timed and (parent := frame.parent):
            if seconds := parent.site.node.policy.timeout:
                if parent not in self._countdowns:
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
