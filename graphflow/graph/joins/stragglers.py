"""Finds steps on a side branch of a loop that goes round without waiting for them, so that their rounds overlap."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile

from graphflow.graph.joins.branches import any_together, together
from graphflow.graph.joins.repetition import Repetition
from graphflow.graph.joins.search import Arc, cycles, members, spread, walk
from graphflow.graph.joins.watches import Watches
from graphflow.graph.joins.wiring import Step, Vertex, Wiring


@dataclass(slots=True)
class _Branch:
    """A side branch, by the vertex at which it starts and the ways round the loop that start there too."""

    fork: Vertex
    ways: list[Vertex]
    ending: Step | None = None
    """A step on it that is known to run only in the last round, as all under that step then do."""


class Stragglers:
    def __init__(self, wiring: Wiring, repetition: Repetition, watches: Watches) -> None:
        self._repetition, self._watches = repetition, watches
        self._tree = tree = repetition.tree
        order = tree.flow_order if wiring.cycle else []
        self._position = {vertex: number for number, vertex in enumerate(order)}
        self._cycle = cycle = cycles((vertex, each) for vertex in order for each in tree.after[vertex])
        self._loop_of: dict[Vertex, list[Vertex]] = {}
        """All that has a part in going round with a vertex: what sends to the joins on its cycle, too."""
        loops: dict[int, list[Vertex]] = defaultdict(list)
        for vertex in order:
            if vertex in wiring.cycle:
                loop = self._loop_of[vertex] = loops[wiring.cycle[vertex]]
                loop.append(vertex)
        self._branches: list[_Branch] = []
        sides: dict[Vertex, int] = defaultdict(int)
        for fork in self._loop_of:
            if fork in cycle and any_together(fork, tree.after[fork]):
                onward = [each for each in tree.after[fork] if cycle.get(each) == cycle[fork]]
                for side in tree.after[fork]:
                    if ways := [way for way in onward if way is not side and together(fork, side, way)]:
                        sides[side] |= 1 << len(self._branches)
                        self._branches.append(_Branch(fork, ways))
        self._on = spread(order, tree.after, sides, {})
        """The branches, as bits, that lead to a vertex."""

    def is_overtaken(self, step: Step) -> bool:
        """Whether a loop can start the step, and come back to start it again before it has finished."""
        if not self._on.get(step):
            return False
        waiting = set(walk([step], self._waiting_for))
        for branch in (self._branches[number] for number in members(self._on[step])):
            if (branch.ending and self._tree.covers(branch.ending, step)) or not self._comes_back(branch, waiting):
                continue
            untaken = set(self._ruled_out_by(step, branch.fork))
            closed = self._cut_off(self._loop_of[branch.fork], untaken)
            if not self._comes_back(branch, closed, untaken):
                branch.ending = step
            elif self._comes_back(branch, closed | waiting, untaken):
                return True
        return False

    def _waiting_for(self, vertex: Vertex) -> Iterator[Step]:
        for number in members(self._watches.fed_by(vertex)):
            yield from self._watches.waiters[number]

    def _comes_back(self, branch: _Branch, closed: set[Vertex], untaken: Collection[Arc] = ()) -> bool:
        fork = branch.fork

        def onward(vertex: Vertex) -> list[Vertex]:
            successors = branch.ways if vertex is fork else self._tree.after[vertex]
            inside = (each for each in successors if self._cycle.get(each) == self._cycle[fork])
            return [each for each in inside if each not in closed and (vertex, each) not in untaken]

        return fork in walk(onward(fork), onward)

    def _ruled_out_by(self, step: Step, fork: Vertex) -> Iterator[Arc]:
        """What a round cannot take if the step runs in it. A join may be started in each, and need the loop's exit."""
        tree, entries, bodies = self._tree, self._repetition.entries, self._repetition.bodies
        head = next((each for each in tree.upward(fork) if each in entries or fork in bodies.get(each, ())), fork)
        first = self._position[self._loop_of[fork][0]]
        above = takewhile(lambda each: self._position[each] > self._position[fork], tree.upward(step))
        conditions = (needed for each in above for needed in self._watches.conditions(each, head))
        needs: list[list[Vertex]] = [[step], *conditions]
        for needed in needs:
            for vertex, taken in self._ways_to(needed, head, first).items():
                for other in tree.after[vertex] if vertex not in needed else ():
                    if not any(together(vertex, other, each) for each in taken):
                        yield vertex, other

    def _ways_to(self, ends: list[Vertex], head: Vertex, first: int) -> dict[Vertex, list[Vertex]]:
        """The arcs by which one round gets to any of these. What stands before position `first` is above the loop."""
        position = self._position
        arcs: dict[Vertex, list[Vertex]] = defaultdict(list)

        def causes(vertex: Vertex) -> list[Vertex]:
            before = [each for each in self._tree.before[vertex] if first <= position[each] < position[vertex]]
            for each in before:
                arcs[each].append(vertex)
            return [*before, *chain(*self._watches.conditions(vertex, head))]

        for _ in walk(ends, causes):
            pass
        return arcs

    def _cut_off(self, loop: list[Vertex], untaken: set[Arc]) -> set[Vertex]:
        """Those of a loop's vertices that cannot be passed without these arcs."""
        before, conditions = self._tree.before, self._watches.conditions
        dependents: dict[Vertex, list[Vertex]] = defaultdict(list)
        for vertex in loop:
            for cause in chain(before[vertex], *conditions(vertex)):
                dependents[cause].append(vertex)
        closed, queue = set(loop), deque(loop)
        while queue:
            vertex = queue.popleft()
            is_reached = any(each not in closed and (each, vertex) not in untaken for each in before[vertex])
            if vertex in closed and is_reached and not any(map(closed.issuperset, conditions(vertex))):
                closed.remove(vertex)
                queue += dependents[vertex]
        return closed
