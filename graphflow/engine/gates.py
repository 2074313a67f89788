"""`concurrency=` and `rate=`. Waiting work is an entry in a heap here, not a task, so a wide batch stays small."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import Callable

from graphflow.engine.work import Execution, Frame
from graphflow.graph.model import Node
from graphflow.graph.policy import Rate

Admit = Callable[[Execution], bool]
"""Lets a waiting execution through. False if it is no longer wanted, and so takes nothing."""


class _Gate:
    def __init__(self) -> None:
        self._waiting: list[tuple[int, int, int, Execution, Admit]] = []
        self._order = itertools.count()

    def _wait(self, execution: Execution, admit: Admit) -> None:
        # The longer its chain of causes, the further along its item is: items in progress go before new ones.
        heapq.heappush(self._waiting, (-execution.steps, -execution.attempts, next(self._order), execution, admit))

    def _admit_next(self) -> bool:
        while self._waiting:
            *_, execution, admit = heapq.heappop(self._waiting)
            if admit(execution):
                return True
        return False


class Slots(_Gate):
    """At most `limit` executions at once."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._free = limit

    def take(self, execution: Execution, admit: Admit) -> bool:
        """Take a slot now, or be admitted to one later."""
        if self._free:
            self._free -= 1
            return True
        self._wait(execution, admit)
        return False

    def release(self) -> None:
        if not self._admit_next():
            self._free += 1


class Pace(_Gate):
    """At most `rate.count` starts in any `rate.per` seconds."""

    def __init__(self, rate: Rate) -> None:
        super().__init__()
        self._per = rate.per
        self._starts: deque[float] = deque(maxlen=rate.count)
        self._runs: set[Admit] = set()
        self._timer: asyncio.TimerHandle | None = None

    def take(self, execution: Execution, admit: Admit) -> bool:
        """Start now, or be admitted later."""
        loop = asyncio.get_running_loop()
        if not self._waiting and self._opens_at() <= loop.time():
            self._starts.append(loop.time())
            return True
        self._wait(execution, admit)
        self._runs.add(admit)
        if self._timer is None:
            self._timer = loop.call_at(self._opens_at(), self._open, loop)
        return False

    def withdraw(self, admit: Admit) -> None:
        """A run that waited here is over. No timer outlives the last of them."""
        self._runs.discard(admit)
        if self._timer is not None and not self._runs:
            self._waiting.clear()
            self._timer.cancel()
            self._timer = None

    def _opens_at(self) -> float:
        return self._starts[0] + self._per if len(self._starts) == self._starts.maxlen else float("-inf")

    def _open(self, loop: asyncio.AbstractEventLoop) -> None:
        now = max(loop.time(), self._opens_at())  # a timer may fire a clock tick early
        while self._opens_at() <= now and self._admit_next():
            self._starts.append(now)
        self._timer = loop.call_at(self._opens_at(), self._open, loop) if self._waiting else None


class Gates(dict[Node, tuple[Slots | None, Pace | None]]):
    """Each node's gates, shared by all the runs of a runner."""

    def __missing__(self, node: Node) -> tuple[Slots | None, Pace | None]:
        concurrency, rate = node.policy.concurrency, node.policy.rate
        gates = self[node] = Slots(concurrency) if concurrency else None, Pace(rate) if rate else None
        return gates


class Passes:
    """One run's way through the gates. A slot is kept across retries; the rate is met again by every attempt.

    A sub-graph gives its slot up while it only waits for answers, and the work inside it takes the slot again.
    """

    def __init__(self, gates: Gates, proceed: Callable[[Execution], None]) -> None:
        self._gates = gates
        self._proceed = proceed
        self._slots: dict[Execution, Slots] = {}
        self._paced: set[Execution] = set()
        self.waiting: set[Execution] = set()
        self._behind: dict[Execution, list[Execution]] = {}
        self._waited_at: set[Pace] = set()

    def clear(self, execution: Execution) -> bool:
        """Whether it may start now. If not, `proceed` is called when it should ask again."""
        if not self.take_slot(execution):
            return False
        _, pace = self._gates[execution.site.node]
        if pace and execution.child is None:
            if execution not in self._paced:
                return self._take(pace, execution, self._got_turn)
            self._paced.remove(execution)
        return True

    def take_slot(self, execution: Execution) -> bool:
        """Take the slots of the sub-graphs around it, outermost first, and then its own."""
        for holder in (*reversed(_around(execution.frame)), execution) if execution.active else ():
            slots, _ = self._gates[holder.site.node]
            if slots and holder not in self._slots:
                if holder in self.waiting or not self._take(slots, holder, self._got_slot):
                    self._behind.setdefault(holder, []).append(execution)
                    return False
                self._slots[holder] = slots
        return True

    def rest(self, frame: Frame) -> None:
        """Free the slots of the sub-graphs around this frame that have nothing to do but wait for answers."""
        for holder in _around(frame):
            if holder in self._slots and _only_waits(holder):
                self._slots.pop(holder).release()

    def release(self, execution: Execution) -> None:
        if execution in self.waiting:
            self.waiting.remove(execution)
            self._behind.pop(execution, None)
        self._paced.discard(execution)
        if slots := self._slots.pop(execution, None):
            slots.release()

    def give_up(self) -> None:
        """The run is over, so nothing of it waits any longer."""
        for pace in self._waited_at:
            pace.withdraw(self._got_turn)
        self.waiting.clear()

    def close(self) -> None:
        """Its nodes have stopped, so their slots are free."""
        for execution in list(self._slots):
            self.release(execution)

    def _take(self, gate: Slots | Pace, execution: Execution, admit: Admit) -> bool:
        if gate.take(execution, admit):
            return True
        self.waiting.add(execution)
        if isinstance(gate, Pace):
            self._waited_at.add(gate)
        return False

    def _got_slot(self, execution: Execution) -> bool:
        slots, _ = self._gates[execution.site.node]
        if slots and execution in self.waiting and not _only_waits(execution):
            self._slots[execution] = slots
        return self._let_through(execution) and execution in self._slots

    def _got_turn(self, execution: Execution) -> bool:
        if execution in self.waiting:
            self._paced.add(execution)
        return self._let_through(execution)

    def _let_through(self, execution: Execution) -> bool:
        if execution not in self.waiting:
            return False
        self.waiting.remove(execution)
        for each in self._behind.pop(execution, (execution,)):
            self._proceed(each)
        return True


def _around(frame: Frame) -> list[Execution]:
    """The sub-graph nodes around a frame, innermost first, as far out as any has `concurrency=`."""
    found = []
    while frame.layout.is_limited and frame.parent:
        found.append(frame.parent)
        frame = frame.parent.frame
    return found


def _only_waits(subgraph: Execution) -> bool:
    live = subgraph.child.live.values() if subgraph.child else ()
    return bool(live) and all(
        each.site.waits or not each.active or (each.flight and not each.flight.is_flying) or _only_waits(each)
        for each in live
    )
