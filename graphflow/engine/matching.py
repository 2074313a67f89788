"""Matches events to the inputs of nodes during one run of a graph, by following its `JoinPlan`. Pure and synchronous.

Each execution carries its scopes: one for each key that it has passed and that still matters. A scope has a cell for
each input that is matched there, with the events that have arrived and a count of the live work that can still send
one. An input is complete at zero. Passing a key again opens a new scope, so nothing is stale and old rounds are freed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from graphflow.graph.model import Sent

if TYPE_CHECKING:
    from graphflow.graph.joins import JoinPlan
    from graphflow.graph.joins.tables import Address, Lap, Need, Task, Visit

Cause = Any
"""Whatever the caller wants to know about where an event came from."""

_Order = tuple[Any, ...]
"""Sorts an event in a list: the branches and positions on its way, and `tag, round, lineage` for each loop."""

_Scopes = dict[int, list["_Cell"]]

Ticket = list[Any]
"""Stands for one execution, from `ready` until it is handed back to `finish` or `cancel`: its task, scopes and order.

It is emptied then, because a cause that held on to its ticket would keep every earlier round of a loop alive.
"""

Ready = Callable[[Any, str, dict[str, Any], Ticket, Cause, str | None], object]

_ORDER = itemgetter(0)


class _Cell:
    __slots__ = ("arrived", "cancelled", "live", "reached", "waiting")

    def __init__(self) -> None:
        self.arrived: list[tuple[_Order, Any, Cause]] = []
        self.waiting: list[tuple[_Join, Need]] = []
        self.live = 0
        self.reached = self.cancelled = False


class _Join:
    """An execution that has its trigger and may have to wait for its other inputs."""

    __slots__ = ("args", "cause", "incomplete", "skipped", "task", "ticket")

    def __init__(self, ticket: Ticket, args: dict[str, Any], cause: Cause) -> None:
        self.ticket = ticket
        self.task: Task = ticket[0]
        self.args = args
        self.cause = cause
        self.incomplete = 0
        self.skipped = False


class _Round(NamedTuple):
    """The hidden event that starts a round of a feedback loop, with the feedback that came."""

    feedback: dict[str, Any]
    causes: Sequence[Cause]


_FIRST_ROUND = _Round({}, ())


class _Lineage:
    """Orders the passes of one round when a loop branches out, as a crawl does: by the ways that led to them."""

    __slots__ = ("depth", "far", "previous", "way")

    def __init__(self, previous: _Lineage | None, way: _Order) -> None:
        self.previous, self.way = previous, way
        self.depth: int = previous.depth + 1 if previous else 0
        self.far: _Lineage | None = previous
        # A long jump back, so that two lines that parted thousands of rounds ago are compared in log time.
        if previous and (far := previous.far) and far.far and previous.depth - far.depth == far.depth - far.far.depth:
            self.far = far.far

    def __lt__(self, other: _Lineage) -> bool:
        one: Any = self
        two: Any = other
        while one.previous is not two.previous:
            one, two = (one.previous, two.previous) if one.far is two.far else (one.far, two.far)
        return bool(one.way < two.way)


def _go_round(order: _Order, lap: Lap) -> _Order:
    """The round's number stands where the loop was entered and replaces what came after, so an order does not grow."""
    if lap.tag not in order:
        return (*order, lap.branch, lap.tag, 0, None)
    at = order.index(lap.tag) + 1
    return (*order[:at], order[at] + 1, _Lineage(order[at + 1], order[at + 2 :]) if lap.branches_out else None)


class Matcher:
    """Calls `ready(frame, node, args, ticket, cause, fault)` for each execution, as soon as its inputs are complete.

    A join's `cause` is what `merge` makes of those of its inputs, the trigger's first. `fault` says why the run must
    fail instead. `ready` must not call back.
    """

    __slots__ = (
        "_cells",
        "_complete",
        "_counts",
        "_frame",
        "_merge",
        "_owed",
        "_plan",
        "_ready",
        "_skipped",
        "_spawned",
    )

    def __init__(self, plan: JoinPlan, ready: Ready, frame: Any, merge: Callable[[list[Cause]], Cause]) -> None:
        self._plan = plan
        self._ready = ready
        self._frame = frame
        self._merge = merge
        self._cells = plan.cells
        self._spawned: list[_Join] = []
        self._complete: list[_Cell] = []
        self._owed = 0
        self._skipped: dict[tuple[Task, str], None] = {}
        self._counts = [0] * plan.counters
        """How many cells of each watch got an event, and (from the end) how often each task was triggered."""

    def finish(
        self, ticket: Ticket | None, sent: Sequence[Sent], cause: Cause, causes: Iterator[Cause] | None = None
    ) -> None:
        """Send an execution's outputs; with no ticket, the root's. `causes` has one for each entry of `sent`."""
        self._send(ticket or [self._plan.root, {}, ()], sent, cause, causes)
        if self._spawned or self._complete:
            self._settle()

    def cancel(self, tickets: Iterable[Ticket]) -> None:
        """These executions will never finish. Joins that waited on them are skipped, and so are those behind them."""
        for ticket in tickets:
            self._drop(ticket, cancelled=True)
        self._settle()

    def skipped(self) -> list[tuple[str, str]]:
        """Each node that did not run for want of an input, with that parameter, in the order of declaration."""
        found = {*self._skipped, *self._plan.never_triggered(self._counts)}
        return [(task.node.name, param) for task, param in sorted(found, key=lambda each: (each[0].number, each[1]))]

    def shared_lists(self, ticket: Ticket) -> Iterator[tuple[str, str, set[str]]]:
        """The lists that this execution feeds, and that other work feeds or has fed too, as `lists_at` gives them."""
        own: Counter[tuple[_Cell, Address]] = Counter()
        tickets, seen = [ticket], set[_Join]()
        for task, scopes, _ in tickets:  # it grows by the joins that wait for it, which are no other work
            for key, slot in self._cells[task.feeds]:
                cell = scopes[key][slot]
                if (cell, (key, slot)) not in own:
                    joins = {join for join, _ in cell.waiting if not join.skipped} - seen
                    seen |= joins
                    tickets += [join.ticket for join in joins]
                own[cell, (key, slot)] += 1
        shared = {address for (cell, address), count in own.items() if cell.arrived or cell.live > count}
        return self._plan.lists_at(shared, ticket[0])

    def _send(self, ticket: Ticket, sent: Sequence[Sent], cause: Cause, causes: Iterator[Cause] | None) -> None:
        task, scopes, order = ticket
        # What the execution holds open passes to its successors, so along a chain no count changes at all.
        self._owed = task.feeds
        if task.done is not None:
            scopes, order = self._visit(task.done, scopes, order, None, cause)
        current = position = -1
        for outlet, event, edges in sent:
            position += 1
            own = cause if causes is None else next(causes)
            way = task.exits[outlet]
            if way.batch is None or outlet != current:
                current, inner, place = outlet, scopes, (*order, position) if task.numbers_outputs else order
                if way.batch:
                    for visit in way.batch:
                        inner, place = self._visit(visit, inner, place, None, cause)
            if event is not None:
                self._visit(
                    way.deliveries[edges], inner, (*place, position) if way.numbers_items else place, event, own
                )
        if self._owed:
            self._release(self._owed, ticket[1])
        ticket.clear()

    def _visit(self, visit: Visit, scopes: _Scopes, order: _Order, event: Any, cause: Cause) -> tuple[_Scopes, _Order]:
        """Most of a visit is empty, and to test for that costs a fifth of an empty loop."""
        if (opening := visit.opening) is not None:
            above = scopes
            scopes = {opening.key: [_Cell()] if opening.size == 1 else [_Cell() for _ in range(opening.size)]}
            if opening.kept:
                for key in opening.kept:
                    scopes[key] = above[key]
            if opening.forgets_order:
                order = ()
        if visit.lap is not None:
            order = _go_round(order, visit.lap)
        if visit.reaches:
            for key, slot in visit.reaches:
                scopes[key][slot].reached = True
        if visit.stores:
            for key, slot, watch in visit.stores:
                arrived = scopes[key][slot].arrived
                if not arrived:
                    self._counts[watch] += 1
                arrived.append((order, event, cause))
        if visit.spawns:
            for spawn in visit.spawns:
                task = spawn.task
                if feeds := task.feeds:
                    inherited = spawn.inherits & self._owed
                    self._owed ^= inherited
                    if feeds != inherited:
                        for key, slot in self._cells[feeds ^ inherited]:
                            scopes[key][slot].live += 1
                ticket = [task, scopes, order + spawn.branch if spawn.branch else order]
                args = {spawn.param: event} if spawn.param else {}
                if task.is_plain:
                    ready = self._ready
                    ready(self._frame, task.node.name, args, ticket, cause, None)
                else:
                    self._spawned.append(_Join(ticket, args, cause))
        if visit.then:
            for following in visit.then:
                self._visit(following, scopes, order, event, cause)
        return scopes, order

    def _release(self, watches: int, scopes: _Scopes) -> None:
        for key, slot in self._cells[watches]:
            cell = scopes[key][slot]
            cell.live -= 1
            if not cell.live and cell.waiting:
                self._complete.append(cell)

    def _drop(self, ticket: Ticket, *, cancelled: bool) -> None:
        task, scopes, _ = ticket
        if task.feeds:
            if cancelled:
                for key, slot in self._cells[task.feeds]:
                    scopes[key][slot].cancelled = True
            self._release(task.feeds, scopes)
        ticket.clear()

    def _settle(self) -> None:
        """Look at joins only now that all of an execution's successors are counted, or a zero would mean nothing."""
        while self._spawned or self._complete:
            spawned, complete = self._spawned, self._complete
            self._spawned, self._complete = [], []
            for cell in complete:
                waiting, cell.waiting = cell.waiting, []
                for join, need in waiting:
                    join.incomplete -= 1
                    self._check(join, need, cell)
                    if not join.incomplete and not join.skipped:
                        self._run(join)
            for join in spawned:
                task, scopes, _ = join.ticket
                self._counts[~task.number] += 1
                for need in task.needs:
                    cell = scopes[need.key][need.slot]
                    if cell.live:
                        cell.waiting.append((join, need))
                        join.incomplete += 1
                    else:
                        self._check(join, need, cell)
                if not join.incomplete and not join.skipped:
                    self._run(join)

    def _check(self, join: _Join, need: Need, cell: _Cell) -> None:
        """Skip the join if this input, now complete, will not do. It does not wait for its other inputs first."""
        if not cell.cancelled:
            if cell.arrived or cell.reached or not need.is_required:
                return
            if need.label:
                self._skipped[join.task, need.param] = None
        if not join.skipped:
            join.skipped = True
            self._drop(join.ticket, cancelled=cell.cancelled)

    def _run(self, join: _Join) -> None:
        task, scopes, _ = ticket = join.ticket
        args, causes, fault = join.args, [join.cause], None
        for need in task.needs:
            arrived = scopes[need.key][need.slot].arrived
            if need.mode == "list":
                if len(arrived) > 1:
                    arrived.sort(key=_ORDER)
                events = args[need.param] = []
                for _, event, cause in arrived:
                    events.append(event)
                    causes.append(cause)
            elif arrived:
                _, args[need.param], cause = arrived[0]
                causes.append(cause)
                if len(arrived) > 1:
                    fault = fault or _second_value(task, need.param, need.label, len(arrived))
            else:
                args[need.param] = None
        for hidden, fills in task.rounds:
            feedback, earlier = args.pop(hidden)
            causes += earlier
            for param, source, is_list in fills:
                args[param] = list(feedback.get(source, ())) if is_list else feedback.get(source)
        if task.role == "node" or fault:
            ready, merge = self._ready, self._merge
            ready(self._frame, task.node.name, args, ticket, merge(causes), fault)
        elif task.role == "seed":
            self._send(ticket, [(0, _FIRST_ROUND, ())], join.cause, None)  # type: ignore[list-item]
        else:
            self._pass_gate(ticket, args, causes)

    def _pass_gate(self, ticket: Ticket, args: dict[str, Any], causes: list[Cause]) -> None:
        """Start another round if feedback came."""
        task = ticket[0]
        if not any(args[param] for param in task.reruns_on):
            self._drop(ticket, cancelled=False)
            return
        # The round before is left out: a round that held on to it would keep every earlier one alive.
        feedback = {param: value for param, value in args.items() if not isinstance(value, _Round)}
        self._send(ticket, [(0, _Round(feedback, causes[1:]), ())], causes[0], None)  # type: ignore[list-item]


def _second_value(task: Task, param: str, label: str, count: int) -> str:
    name = task.node.name
    if not label:
        return f"{name} got a second value for its feedback, since its loop went round {count} times while it waited."
    if task.role == "gate":
        name, _, param = param.rpartition(".")
    return (
        f"{name} got a second value for {param}, which takes one {label} ({count} came). "
        f"Take list[{label}] to get them all, or make sure that only one is sent."
    )
