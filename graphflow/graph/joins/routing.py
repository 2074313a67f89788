"""Pass 7: write the decisions down as tables, so that the matcher only has to follow them."""

from __future__ import annotations

from collections import defaultdict
from functools import partial, reduce
from operator import or_

from graphflow.graph.joins.placement import Placement
from graphflow.graph.joins.search import members, spread
from graphflow.graph.joins.tables import AFTER_ITEMS, Address, Exit, Lap, Memo, Need, Opening, Spawn, Task, Visit
from graphflow.graph.joins.watches import Watches
from graphflow.graph.joins.wiring import Feedback, Input, Step, Vertex, Wire, Wiring
from graphflow.graph.model import Edge
from graphflow.graph.text import type_names

_Ways = dict[Vertex, "_Ways"]
"""The routes that one event takes, with their common beginnings shared."""


class Routing:
    def __init__(self, wiring: Wiring, placement: Placement, watches: Watches) -> None:
        self._placement, self._watches, self._tree = placement, watches, placement.tree
        self._keys = {key: number for number, key in enumerate(watches.keyed_at)}
        sizes: dict[Vertex, int] = defaultdict(int)
        self._addresses: list[Address] = []
        for watch in watches.all:
            self._addresses.append((self._keys[watch.key], sizes[watch.key]))
            sizes[watch.key] += 1
        self._scopes_in_use = self._find_scopes_in_use()
        self._laps = self._find_laps()
        self.cells: Memo[int, tuple[Address, ...]] = Memo(self._addresses_of)
        """The addresses of a set of watches."""
        self.tasks = {step: self._task(step) for step in (wiring.root, *wiring.steps)}
        for loop in wiring.feedback:
            self._add_feedback(loop)
        for step, task in self.tasks.items():
            self._add_exits(step, task)

    def _addresses_of(self, watches: int) -> tuple[Address, ...]:
        return tuple(self._addresses[number] for number in members(watches))

    def _find_scopes_in_use(self) -> dict[Vertex, int]:
        """The keys whose scopes anything still looks at after each vertex. The others are let go."""
        uses: dict[Vertex, int] = defaultdict(int)
        for step, awaited in self._watches.awaited.items():
            for _, watch in awaited:
                uses[step] |= 1 << self._keys[watch.key]
                uses[watch.channel] |= 1 << self._keys[watch.key]
        opened = {key: 1 << number for key, number in self._keys.items()}
        return spread(self._tree.flow_order[::-1], self._tree.before, uses, opened)

    def _find_laps(self) -> dict[Vertex, tuple[int, bool]]:
        repetition = self._placement.repetition
        loops: dict[int | Vertex, list[Vertex]] = defaultdict(list)
        for vertex in self._tree.downward:
            if vertex in repetition.entries or vertex in repetition.bodies:
                loops[repetition.entries.get(vertex, vertex)].append(vertex)
        laps = {}
        for number, heads in enumerate(loops.values(), start=1):
            if ordered := [head for head in heads if self._watches.fed_by(head) & self._watches.lists]:
                laps.update(dict.fromkeys(ordered, (-number, repetition.branches_out(heads))))
        return laps

    def _task(self, step: Step) -> Task:
        needs = []
        for each, watch in self._watches.awaited.get(step, ()):
            is_required = each.mode == "one" or (each.mode == "list" and step.role == "node")
            key, slot = self._addresses[watch.number]
            needs.append(Need(each.name, each.mode, key, slot, watch.number, is_required, type_names(each.types)))
        is_plain = not needs and step.role == "node"
        return Task(step.rank, step.node, step.role, self._watches.fed_by(step), tuple(needs), is_plain)

    def _add_feedback(self, loop: Feedback) -> None:
        for step, pairs in loop.takers.items():
            hidden = next(each.name for each in step.inputs if each.channel is loop.channel)
            fills = tuple((own.name, stand_in.name, own.mode == "list") for own, stand_in in pairs)
            self.tasks[step].rounds += ((hidden, fills),)
            self.tasks[step].is_plain = False
        awaited = [each for each in loop.gate.inputs if each.channel is not loop.channel]
        news = [each for each in awaited if not any(self._precedes(each, other) for other in awaited)]
        news = [each for each in news if not _is_carried_over(each, loop)] or news
        self.tasks[loop.gate].reruns_on = tuple(each.name for each in news)

    def _precedes(self, one: Input, other: Input) -> bool:
        """Whether one input is what the other is feedback on, such as the last draft."""
        return any(self._tree.covers(carrier, other.channel) for carrier in one.carriers() - other.carriers())

    def _add_exits(self, step: Step, task: Task) -> None:
        watches = self._watches
        has_joins = len(self._tree.after[step]) > len(step.after)
        if has_joins or step in self._keys or watches.starts.get(step):
            task.done = self._visit(step, {}, (), watches.lists)
        if watches.reach[step] & watches.lists:
            task.numbers_outputs = has_joins or any(len(sent) > 1 for sent in step.node.returns)
        many = [outlet.many for outlet in step.node.outlets] if step.role == "node" else [False]
        wires: list[list[Wire]] = [[] for _ in many]
        for wire in step.wires:
            wires[wire.outlet].append(wire)
        task.exits = tuple(self._exit(step, found, is_list) for found, is_list in zip(wires, many, strict=True))

    def _exit(self, step: Step, wires: list[Wire], is_list: bool) -> Exit:
        if not is_list or not wires:
            return Exit(None, False, Memo(partial(self._delivery, wires, (step,))))
        watches, way = self._watches, (step, *wires[0].route)
        item = next(position for position, vertex in enumerate(way) if vertex.kind == "item")
        batch = tuple(self._visit(way[position], {}, way[:position], watches.lists) for position in range(1, item))
        numbered = bool(watches.fed_by(way[item]) & watches.lists)
        return Exit(batch, numbered, Memo(partial(self._delivery, wires, way[:item])))

    def _delivery(self, wires: list[Wire], passed: tuple[Vertex, ...], edges: tuple[Edge, ...]) -> Visit:
        """What one event does when it has taken these edges."""
        taken = {None, *edges}
        ways: _Ways = {}
        fed = contested = 0
        for wire in wires:
            level = ways
            for vertex in wire.route[len(passed) - 1 :] if wire.edge in taken else ():
                if vertex not in level:
                    level[vertex] = {}
                    for bits in (self._watches.on.get(vertex, 0), *map(self._watches.fed_by, self._hung(vertex))):
                        contested |= fed & bits
                        fed |= bits
                level = level[vertex]
        visit = self._fold(Visit(), ways, passed, contested & self._watches.lists)
        # An event replayed from before a node was added passes the channel that they now share, but not the new edge.
        ports = {(edge.target, edge.param) for edge in edges}
        _remove_spawns(visit, {(wire.edge.target, wire.edge.param) for wire in wires if wire.edge} - ports)
        return visit

    def _hung(self, vertex: Vertex) -> list[Step]:
        return [each for each in self._tree.after[vertex] if isinstance(each, Step)]

    def _visit(self, vertex: Vertex, ways: _Ways, passed: tuple[Vertex, ...], contested: int) -> Visit:
        """`passed` is the way here from the step that sent the event, and `contested` the lists that need an order."""
        watches, visit = self._watches, Visit()
        opened = reduce(or_, (watches.keyed_at.get(each, 0) for each in (*passed, vertex)))
        if vertex in self._keys:
            key, own = self._keys[vertex], watches.keyed_at[vertex]
            kept = tuple(members(self._scopes_in_use[vertex] & ~(1 << key)))
            visit.opening = Opening(key, own.bit_count(), kept, not watches.fed_by(vertex) & watches.lists)
        visit.reaches = self._addresses_of(watches.starts.get(vertex, 0))
        visit.stores = tuple((*self._addresses[number], number) for number in members(watches.on.get(vertex, 0)))
        spawns = []
        for step in self._hung(vertex):
            task, own_input = self.tasks[step], self._placement.own_input(step)
            branch = (AFTER_ITEMS + step.rank,) if task.feeds & contested else ()
            spawns.append(Spawn(task, own_input.name if own_input else None, task.feeds & ~opened, branch))
        visit.spawns = tuple(spawns)
        if vertex in self._laps and not any(self._laps.get(each) == self._laps[vertex] for each in passed):
            tag, branches_out = self._laps[vertex]  # one event makes one round, even past two entries of a loop
            visit.lap = Lap(tag, self._first_branch(vertex, ways), branches_out)
        return self._fold(visit, ways, (*passed, vertex), contested)

    def _first_branch(self, vertex: Vertex, ways: _Ways) -> int:
        """A loop stands among its siblings where the first node that it starts was declared."""
        ranks = [AFTER_ITEMS + step.rank for step in self._hung(vertex)]
        return min(ranks + [self._first_branch(*way) for way in ways.items()], default=0)

    def _fold(self, visit: Visit, ways: _Ways, passed: tuple[Vertex, ...], contested: int) -> Visit:
        """Add what comes next. Vertices that change neither scope nor order are folded in, and so cost nothing."""
        for vertex, onward in ways.items():
            following = self._visit(vertex, onward, passed, contested)
            if following.opening or following.lap:
                visit.then += (following,)
            else:
                visit.reaches += following.reaches
                visit.stores += following.stores
                visit.spawns += following.spawns
                visit.then += following.then
        visit.spawns = tuple(sorted(visit.spawns, key=lambda spawn: spawn.task.number))
        is_idle = not (visit.opening or visit.lap or visit.reaches or visit.stores or visit.spawns)
        return visit.then[0] if is_idle and len(visit.then) == 1 else visit


def _remove_spawns(visit: Visit, ports: set[tuple[str, str]]) -> None:
    if ports:
        visit.spawns = tuple(each for each in visit.spawns if (each.task.node.name, each.param) not in ports)
        for following in visit.then:
            _remove_spawns(following, ports)


def _is_carried_over(awaited: Input, loop: Feedback) -> bool:
    """Whether it is only ever sent by the loop's own nodes beside another output, as notes for the next round are."""
    return all(
        wire.source in loop.takers and all(len(sent) > 1 for sent in wire.source.node.returns if wire.outlet in sent)
        for wire in awaited.wires
    )
