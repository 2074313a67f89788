"""Finds inputs of one join that cannot both come, because a branch above them goes one way or the other."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

from graphflow.graph.joins.branches import together
from graphflow.graph.joins.repetition import Repetition
from graphflow.graph.joins.wiring import Input, Step, Vertex


def exclude(repetition: Repetition, one: Vertex, other: Vertex) -> bool:
    """Whether no single pass through the place where they are matched can lead to both."""
    fork = repetition.tree.common(one, other)
    return _part_at(repetition, fork, one, other) and not _shared_by_parallel_senders(repetition, fork)


def meeting_point(repetition: Repetition, one: Vertex, other: Vertex) -> Vertex:
    """Where events on two vertices are matched: their nearest common ancestor, as a rule.

    When parallel senders share a channel whose guards or subclasses part the two, one sender can still supply each.
    """
    fork = repetition.tree.common(one, other)
    if (merge := _shared_by_parallel_senders(repetition, fork)) and _part_at(repetition, fork, one, other):
        return repetition.tree.parent[merge]
    return fork


def _part_at(repetition: Repetition, fork: Vertex, one: Vertex, other: Vertex) -> bool:
    if fork is one or fork is other:
        return False
    first, second = (repetition.tree.exits_towards(fork, each) for each in (one, other))
    return not any(together(fork, left, right) for left in first for right in second)


def _shared_by_parallel_senders(repetition: Repetition, vertex: Vertex) -> Vertex | None:
    while vertex.kind in ("channel", "twice"):
        if repetition.is_merge(vertex):
            return vertex
        vertex = repetition.tree.parent[vertex]
    return None


class Prerequisites:
    """The branches that must have been taken for an event to come, through all the inputs of the joins on its way.

    The tree alone misses `route -> A | B`, `x(A, Config) -> X`, `join(X, B)` when `x` hangs under `Config`. Branches
    are held as bits, and forgotten wherever something repeats, since another pass may go the other way.
    """

    def __init__(self, repetition: Repetition) -> None:
        self._repetition, self._tree = repetition, repetition.tree
        self._bits: dict[Vertex, int] = {}
        self._known: dict[Vertex, tuple[Vertex, int, int]] = {self._tree.root: (self._tree.root, 0, 0)}
        """The nearest ancestor that repeats, and the branches taken and ruled out since."""

    def clashes(self, joins: Iterable[Step]) -> dict[Step, tuple[Input, Input]]:
        """Two required inputs that rule each other out, for each join that has them. Give earlier joins first."""
        found = {}
        for step in joins:
            since, taken, ruled_out = self._of(step)
            inputs = [each for each in step.inputs if each.mode == "one" and self._in_one_pass(since, step, each)]
            for each in inputs:
                taken, ruled_out = taken | self._of(each.channel)[1], ruled_out | self._of(each.channel)[2]
            if not taken & ruled_out:
                self._known[step] = since, taken, ruled_out
            elif pair := next((p for p in combinations(inputs, 2) if self.clash(p[0].channel, p[1].channel)), None):
                found[step] = pair
        return found

    def clash(self, one: Vertex, other: Vertex) -> bool:
        """Whether one needs a branch that the other rules out, in the same pass of whatever repeats above them."""
        (since, taken, _), (also_since, _, ruled_out) = self._of(one), self._of(other)
        return since is also_since and bool(taken & ruled_out)

    def _in_one_pass(self, since: Vertex, step: Step, awaited: Input) -> bool:
        key = meeting_point(self._repetition, self._tree.parent[step], awaited.channel)
        return self._of(awaited.channel)[0] is since and self._tree.covers(since, key)

    def _of(self, vertex: Vertex) -> tuple[Vertex, int, int]:
        if vertex in self._known:
            return self._known[vertex]
        tree, way = self._tree, [vertex]
        while way[-1] not in self._known:
            way.append(tree.parent[way[-1]])
        known = self._known[way.pop()]
        for each in reversed(way):
            if self._repetition.repeats_at(each):
                known = each, 0, 0
            elif rivals := self._rivals(each):
                known = known[0], known[1] | self._bit(each), known[2] | sum(map(self._bit, rivals))
            self._known[each] = known
        return known

    def _rivals(self, arm: Vertex) -> list[Vertex]:
        fork = self._tree.parent[arm]
        if isinstance(arm, Step) or len(fork.after) < 2 or len(arm.before) > 1:
            return []
        return [other for other in fork.after if not together(fork, arm, other)]

    def _bit(self, arm: Vertex) -> int:
        if arm not in self._bits:
            self._bits[arm] = 1 << len(self._bits)
        return self._bits[arm]
