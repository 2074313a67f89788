"""Finds state keys that would be written by executions with no order between them, so that timing picks the value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product, takewhile

from graphflow.graph.joins.availability import Availability
from graphflow.graph.joins.branches import any_together, together
from graphflow.graph.joins.exclusions import Prerequisites, exclude
from graphflow.graph.joins.placement import Placement
from graphflow.graph.joins.refusals import problem
from graphflow.graph.joins.search import members, spread, walk
from graphflow.graph.joins.watches import Watches
from graphflow.graph.joins.wiring import Step, Vertex, Wiring
from graphflow.graph.problems import Problem
from graphflow.graph.text import type_names


def racing_writes(wiring: Wiring, history: Availability, placement: Placement) -> list[Problem]:
    writers = [step for step in wiring.steps if step.role == "node" and step.node.writes]
    writers.sort(key=history.time.__getitem__)
    races = _Races(wiring, placement)
    finished, forks = races.finished_before(writers), races.forks_before(writers)
    earlier: dict[str, int] = defaultdict(int)
    found = []
    for number, step in enumerate(writers):
        for key in dict.fromkeys(step.node.writes):
            rivals = (writers[each] for each in members(earlier[key] & ~finished[step]))
            rivals = (other for other in rivals if forks[other] & forks[step])
            earlier[key] |= 1 << number
            if repeated := races.with_itself(step):
                where = "under a fan-out" if repeated in placement.repetition.fans else "from parallel branches"
                names = type_names(repeated.types) or "feedback"
                message = f"writes the output_key {key!r} {where}, once per {names}, so timing would pick what is kept."
                fix = "Remove the output_key, collect the results in a node that takes a list, and write them there."
                found.append(problem(step, message, fix))
            elif rival := next((other for other in rivals if races.between(step, other)), None):
                message = (
                    f"and {rival.node.name} both write the output_key {key!r} from parallel branches, "
                    "so timing would pick what is kept."
                )
                found.append(problem(step, message, "Give each its own output_key, or run one after the other."))
    return found


class _Races:
    def __init__(self, wiring: Wiring, placement: Placement) -> None:
        self._placement, self._tree = placement, placement.tree
        self._branches_out = cache(lambda head: placement.repetition.branches_out([head]))
        self._prerequisites = Prerequisites(placement.repetition)
        self._watches = Watches(wiring, placement)
        self._overlaps = cache(self._can_overlap)
        self._causes: dict[Vertex, list[Vertex]] = {}
        self._awaiting: dict[Vertex, list[Step]] = defaultdict(list)
        for step, awaited in self._watches.awaited.items():
            for each, _ in awaited:
                self._awaiting[each.channel].append(step)

    def finished_before(self, writers: list[Step]) -> dict[Vertex, int]:
        """The writers, as bits, above a vertex or awaited by a join above it. This spares most pairs a search."""
        tree, watches = self._tree, self._watches
        own = {step: 1 << number for number, step in enumerate(writers)}
        feeding: dict[int, int] = defaultdict(int)
        for step, bit in own.items():
            for watch in members(watches.fed_by(step)):
                feeding[watch] |= bit
        finished = {tree.root: 0}
        for vertex in tree.downward[1:]:
            finished[vertex] = finished[tree.parent[vertex]]
            if isinstance(vertex, Step):
                finished[vertex] |= own.get(vertex, 0)
                for _, awaited in watches.awaited.get(vertex, ()):
                    finished[vertex] |= feeding[awaited.number]
        return finished

    def forks_before(self, writers: list[Step]) -> dict[Vertex, int]:
        """The forks, as bits, that lead to a vertex and can start two ways to writers at once. A race needs one."""
        tree = self._tree
        leading = set(walk(writers, tree.before.__getitem__))
        forks = (each for each in leading if any_together(each, filter(leading.__contains__, tree.after[each])))
        return spread(tree.flow_order, tree.after, {fork: 1 << number for number, fork in enumerate(forks)}, {})

    def with_itself(self, step: Step) -> Vertex | None:
        """The fan-out or merge that lets two executions of the step overlap."""
        repetition = self._placement.repetition
        fans, _, merges = repetition.weight(step)
        if fans:
            return next(repetition.fans.upward(step))
        if merges and (merge := next(filter(self._overlaps, repetition.plural.upward(step)), None)):
            return merge
        return next((head for head in repetition.loops_around(step) if self._branches_out(head)), None)

    def _can_overlap(self, merge: Vertex) -> bool:
        """Whether parallel branches meet in it, counting a collector only on the branch that starts its list."""
        tree = self._tree
        if merge.kind == "twice" or not self._placement.repetition.is_merge(merge):
            return merge.kind == "twice"
        top = tree.parent[merge]
        arcs: dict[Vertex, list[Vertex]] = defaultdict(list)
        way: dict[Vertex, list[Vertex]] = {}

        def back(vertex: Vertex) -> list[Vertex]:
            causes = [] if vertex is top else self._causes_of(vertex)
            if not all(tree.covers(top, each) for each in causes):
                causes = tree.before[vertex]
            way[vertex] = [each for each in causes if not tree.covers(merge, each)]
            for each in way[vertex]:
                arcs[each].append(vertex)
            return way[vertex]

        widening = {
            each
            for each in list(walk([merge], back))
            if (each.kind in ("item", "twice") and each not in (top, merge)) or any_together(each, arcs[each])
        }
        # A collector runs once per pass through its key, however wide the flow gets between there and its list.
        for collector in (each for each in way if isinstance(each, Step) and each is not top):
            if widening and way[collector] != tree.before[collector]:
                widening &= _leading_around(collector, [merge, tree.parent[collector]], way)
        return bool(widening)

    def _causes_of(self, vertex: Vertex) -> list[Vertex]:
        """What comes just before it. For a collector that is where its list starts, since it is skipped otherwise."""
        if vertex not in self._causes:
            self._causes[vertex] = before = self._tree.before[vertex]
            awaited = self._watches.awaited.get(vertex, ()) if isinstance(vertex, Step) else ()
            if watch := next((each for _, each in awaited if each.is_list and [each.key] == before), None):
                starts = [start for start, lists in self._watches.starts.items() if lists >> watch.number & 1]
                self._causes[vertex] = [each for each in starts if self._is_first(each, starts, watch.key)] or before
        return self._causes[vertex]

    def _is_first(self, start: Vertex, starts: list[Vertex], key: Vertex) -> bool:
        """Whether a pass through the key can get to this start of a list without passing another."""
        return key in walk([start], lambda vertex: [each for each in self._causes_of(vertex) if each not in starts])

    def between(self, one: Step, other: Step) -> bool:
        """Whether some fork starts a way to each, and neither way has a join that waits for the other step."""
        tree = self._tree
        if self._prerequisites.clash(one, other) or tree.covers(one, other):
            return False
        top = tree.common(one, other)
        if any(self._exclude(*pair, top) for pair in product(self._conditions(one, top), self._conditions(other, top))):
            return False
        first, second = self._way_to(one, other, top), self._way_to(other, one, top)
        return any(
            left is not right and together(fork, left, right)
            for fork in filter(self._placement.repetition.splits, first.keys() & second.keys())
            for left in first[fork]
            for right in second[fork]
        )

    def _conditions(self, step: Step, top: Vertex) -> Iterator[list[Vertex]]:
        """Sets of vertices, of each of which one must be passed for the step to run: no join above it is skipped."""
        yield [step]
        for vertex in takewhile(lambda each: each is not top, self._tree.upward(step)):
            if isinstance(vertex, Step) and vertex.role == "node":
                for each, watch in self._watches.awaited.get(vertex, ()):
                    if each.mode != "optional":
                        starts = self._watches.starts.items() if watch.is_list else ()
                        yield [each.channel, *(start for start, lists in starts if lists >> watch.number & 1)]

    def _exclude(self, ones: list[Vertex], others: list[Vertex], top: Vertex) -> bool:
        tree, repetition = self._tree, self._placement.repetition
        return all(
            exclude(repetition, one, other)
            and not any(map(repetition.repeats_at, repetition.plural.upward(tree.common(one, other), top)))
            for one, other in product(ones, others)
        )

    def _way_to(self, step: Step, rival: Step, top: Vertex) -> dict[Vertex, list[Vertex]]:
        """The arcs by which one pass through `top` gets to the step without waiting for its rival."""
        tree = self._tree

        def onward(vertex: Vertex) -> list[Vertex]:
            found = (*tree.after[vertex], *self._awaiting.get(vertex, ()))
            return [each for each in found if each is not step and not tree.covers(each, top)]

        held_up = {join for vertex in walk([rival], onward) for join in self._awaiting.get(vertex, ())}
        arcs: dict[Vertex, list[Vertex]] = defaultdict(list)

        def back(vertex: Vertex) -> list[Vertex]:
            if vertex is top or vertex is rival or vertex in held_up:
                return []
            found = [each for each in tree.before[vertex] if not tree.covers(vertex, each)]
            for each in found:
                arcs[each].append(vertex)
            return found

        for _ in walk([step], back):
            pass
        return arcs


def _leading_around(avoided: Vertex, ends: list[Vertex], causes: dict[Vertex, list[Vertex]]) -> set[Vertex]:
    """The vertices that lead to one of the ends without passing the avoided one."""
    return set(walk(ends, lambda vertex: () if vertex is avoided else causes.get(vertex, ())))
