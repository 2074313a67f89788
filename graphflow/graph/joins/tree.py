"""The tree of ancestors: with each step hung under one trigger, which vertex has every execution passed before which.

These are the dominators of the trigger graph. They are what "the same item" and "the nearest ancestor" mean.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise

from graphflow.graph.joins.search import dominators, walk
from graphflow.graph.joins.wiring import Step, Vertex, Wiring


class Tree:
    def __init__(self, wiring: Wiring, triggers: Mapping[Step, Vertex]) -> None:
        self.root: Vertex = wiring.root
        self.after = {vertex: list(vertex.after) for vertex in wiring.vertices}
        self.before = {vertex: vertex.before for vertex in wiring.vertices}
        for step, trigger in triggers.items():
            self.after[trigger].append(step)
            self.before[step] = [trigger]
        self.parent = self._dominators()
        self.children: dict[Vertex, list[Vertex]] = {vertex: [] for vertex in wiring.vertices}
        for vertex in wiring.vertices:
            if vertex in self.parent:
                self.children[self.parent[vertex]].append(vertex)
        self._number()

    def _dominators(self) -> dict[Vertex, Vertex]:
        if all(len(before) < 2 for before in self.before.values()):
            return {vertex: before[0] for vertex, before in self.before.items() if before}
        return dominators(self.root, self.after)

    def _number(self) -> None:
        """Lay the tree out so that a subtree is a range of numbers, with long jumps for climbing in log time."""
        self.downward: list[Vertex] = [self.root]
        """The vertices that can be reached, each before its subtree."""
        self.depth = depth = {self.root: 0}
        self._jump = jump = {self.root: self.root}
        stack = self.children[self.root][::-1]
        while stack:
            vertex = stack.pop()
            self.downward.append(vertex)
            parent = self.parent[vertex]
            far = jump[parent]
            depth[vertex] = depth[parent] + 1
            jump[vertex] = jump[far] if depth[parent] - depth[far] == depth[far] - depth[jump[far]] else parent
            stack += self.children[vertex][::-1]
        self._first = {vertex: number for number, vertex in enumerate(self.downward)}
        self._last = last = dict(self._first)
        for vertex in reversed(self.downward):
            if children := self.children[vertex]:
                last[vertex] = last[children[-1]]

    def covers(self, upper: Vertex, lower: Vertex) -> bool:
        """Whether `upper` is `lower` or an ancestor of it."""
        return self._first[upper] <= self._first[lower] <= self._last[upper]

    def common(self, vertex: Vertex, *others: Vertex) -> Vertex:
        """The nearest vertex that covers them all."""
        for other in others:
            while not self.covers(vertex, other):
                far = self._jump[vertex]
                vertex = self.parent[vertex] if self.covers(far, other) else far
        return vertex

    def deepest(self, *vertices: Vertex) -> Vertex:
        return max(vertices, key=self.depth.__getitem__)

    def lowest(self, vertices: list[Vertex]) -> list[Vertex]:
        """Those that are not an ancestor of another."""
        ordered = sorted(set(vertices), key=self._first.__getitem__)
        return [upper for upper, lower in pairwise(ordered) if not self.covers(upper, lower)] + ordered[-1:]

    def upward(self, vertex: Vertex) -> Iterator[Vertex]:
        """The vertex and its ancestors, the root left out."""
        while vertex is not self.root:
            yield vertex
            vertex = self.parent[vertex]

    def child_towards(self, upper: Vertex, lower: Vertex) -> Vertex:
        children = self.children[upper]
        return children[bisect_right(children, self._first[lower], key=self._first.__getitem__) - 1]

    @cached_property
    def fed_by(self) -> dict[Vertex, list[Vertex]]:
        """For a vertex where ways meet, the other children of its parent from under which a way leads to it."""
        found = {}
        for vertex in self.downward:
            if len(self.before[vertex]) > 1:
                parent = self.parent[vertex]
                others = [each for each in self.before[vertex] if each is not parent and not self.covers(vertex, each)]
                found[vertex] = [self.child_towards(parent, each) for each in others]
        return found

    def exits_towards(self, upper: Vertex, lower: Vertex) -> list[Vertex]:
        """The successors of `upper` by which one pass through it can get to `lower`, which is under it."""
        siblings = walk([self.child_towards(upper, lower)], lambda vertex: self.fed_by.get(vertex, ()))
        return [vertex for vertex in siblings if upper in self.before[vertex]]

    @cached_property
    def flow_order(self) -> list[Vertex]:
        """The vertices, each before its successors as far as loops allow."""
        finished, seen = [], {self.root}
        stack = [(self.root, iter(self.after[self.root]))]
        while stack:
            for vertex in stack[-1][1]:
                if vertex not in seen:
                    seen.add(vertex)
                    stack.append((vertex, iter(self.after[vertex])))
                    break
            else:
                finished.append(stack.pop()[0])
        return finished[::-1]
