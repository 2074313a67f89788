"""Why a vertex can be passed more than once: fan-outs, loops that it has not left, and parallel branches that meet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property

from graphflow.graph.joins.branches import any_together, together
from graphflow.graph.joins.search import cycles, members, spread, walk
from graphflow.graph.joins.tree import Tree
from graphflow.graph.joins.wiring import Step, Vertex

Weight = tuple[int, ...]


class Marked:
    """Some of the vertices, arranged to answer quickly which of them lie above a given one."""

    def __init__(self, tree: Tree, marked: Collection[Vertex]) -> None:
        self._tree, self._marked = tree, marked
        self.count = count = {tree.root: 0}
        """How many cover each vertex."""
        self._nearest: dict[Vertex, Vertex | None] = {tree.root: None}
        for vertex, parent in zip(tree.downward[1:], map(tree.parent.__getitem__, tree.downward[1:]), strict=True):
            count[vertex] = count[parent] + (vertex in marked)
            self._nearest[vertex] = vertex if vertex in marked else self._nearest[parent]

    def __contains__(self, vertex: Vertex) -> bool:
        return vertex in self._marked

    def upward(self, lower: Vertex, upper: Vertex | None = None) -> Iterator[Vertex]:
        """Those that cover `lower`, nearest first, and that lie strictly under `upper`."""
        vertex, floor = self._nearest[lower], self._tree.depth[upper] if upper else 0
        while vertex and self._tree.depth[vertex] > floor:
            yield vertex
            vertex = self._nearest[self._tree.parent[vertex]]

    def between(self, upper: Vertex, lower: Vertex) -> int:
        return self.count[lower] - self.count[upper]


class Repetition:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        meetings = [vertex for vertex in tree.downward if len(tree.before[vertex]) > 1]
        self.fans = Marked(
            tree, {v for v in tree.downward if v.kind == "item"} | set(filter(self._gets_items, meetings))
        )
        self.heads = [vertex for vertex in meetings if any(tree.covers(vertex, each) for each in tree.before[vertex])]
        """Where loops come back in."""
        self.bodies = {head: self._body(head) for head in self.heads}
        self._bit = {head: 1 << number for number, head in enumerate(self.heads)}
        self._inside = self._loops_not_left()
        self.entries = cycles((other, vertex) for vertex, others in tree.fed_by.items() for other in others)
        """The ways into loops that have several and so no head, numbered by loop."""
        self._parallel: dict[Vertex, bool] = {}
        self._merges = {tree.root: 0}
        self.splits = cache(lambda vertex: any_together(vertex, tree.after[vertex]))
        """Whether one pass through a vertex can go on to two successors."""

    def weight(self, vertex: Vertex) -> Weight:
        """How much it repeats: fan-outs count most, then loops, then merges."""
        unknown = []
        for each in self.tree.upward(vertex):
            if each in self._merges:
                break
            unknown.append(each)
        for each in reversed(unknown):
            repeats = self.is_merge(each) or (each in self.entries and each not in self._bit)
            self._merges[each] = self._merges[self.tree.parent[each]] + repeats
        return self.fans.count[vertex], self._inside.get(vertex, 0).bit_count(), self._merges[vertex]

    def repeats_at(self, vertex: Vertex) -> bool:
        """Whether it can be passed more than once in one pass through its parent."""
        return vertex in self.fans or vertex in self.bodies or vertex in self.entries or self.is_merge(vertex)

    @cached_property
    def plural(self) -> Marked:
        """The vertices that make a list worth collecting: a fan-out, a loop, or several senders."""
        return Marked(self.tree, set(filter(self._is_plural, self.tree.downward)))

    def _is_plural(self, vertex: Vertex) -> bool:
        if len(self.tree.before[vertex]) < 2:
            return vertex.kind in ("item", "twice")
        # The two sides of one node's `A | B` are a single sender, whether or not they have channels of their own.
        return len({wire.source for wire in vertex.wires}) > 1 or vertex in self.fans or self.is_merge(vertex)

    def _gets_items(self, vertex: Vertex) -> bool:
        """Whether items arrive here, among other events, from a fan-out that is not an ancestor."""
        for wire in vertex.wires:
            way = wire.route[: wire.route.index(vertex)]
            for position, each in enumerate(way):
                if each.kind == "item" and self.tree.parent[vertex] not in way[position:]:
                    return True
        return False

    def causes(self, vertex: Vertex) -> list[Vertex]:
        """What comes just before it, counting every input of a step."""
        before = self.tree.before[vertex]
        return before + vertex.channels() if isinstance(vertex, Step) else before

    def _leading_to(self, ends: list[Vertex], keep: Callable[[Vertex], bool]) -> set[Vertex]:
        return set(walk(ends, lambda vertex: filter(keep, self.tree.before[vertex])))

    def _body(self, head: Vertex) -> set[Vertex]:
        """What has a part in going round."""
        return set(walk([head], lambda vertex: [v for v in self.causes(vertex) if self.tree.covers(head, v)]))

    def _loops_not_left(self) -> dict[Vertex, int]:
        """An event has left a loop only if it comes by a branch that excludes going round."""
        if not self.heads:
            return {}
        tree = self.tree
        beside: dict[Vertex, int] = {}
        for head, body in self.bodies.items():
            for vertex in body:
                if body.issuperset(tree.after[vertex]):
                    continue
                onward = [each for each in tree.after[vertex] if each in body]
                per_item = self.fans.between(head, vertex)
                for each in tree.after[vertex]:
                    if each not in body and (per_item or any(together(vertex, each, other) for other in onward)):
                        beside[each] = beside.get(each, 0) | self._bit[head]
        under = {tree.root: 0}
        for vertex in tree.downward[1:]:
            above = under[tree.parent[vertex]]
            under[vertex] = above | self._bit[vertex] if vertex in self._bit else above
        outside = {vertex: ~under[vertex] for vertex in tree.fed_by}  # only where ways meet can one get out from under
        seeds = {vertex: bits & under[vertex] for vertex, bits in beside.items()}
        inside = spread(tree.flow_order, tree.after, seeds, outside)
        for vertex in outside:
            inside[vertex] &= under[vertex]
        for head, body in self.bodies.items():
            for vertex in body:
                inside[vertex] |= self._bit[head]
        return inside

    def loops_around(self, vertex: Vertex) -> list[Vertex]:
        """The heads of the loops in which it can come every round."""
        return [self.heads[number] for number in members(self._inside.get(vertex, 0))]

    def has_left(self, head: Vertex, vertex: Vertex) -> bool:
        return head in self._bit and self.tree.covers(head, vertex) and not self._inside[vertex] & self._bit[head]

    def is_merge(self, vertex: Vertex) -> bool:
        """Whether parallel branches meet in it. The arms of an if-else do not count, nor does a loop coming back."""
        tree = self.tree
        if len(tree.before[vertex]) < 2:
            return vertex.kind == "twice"
        if vertex not in self._parallel:
            parent = tree.parent[vertex]
            self._parallel[vertex] = False
            if sum(not tree.covers(vertex, each) for each in tree.before[vertex]) > 1:
                way = self._leading_to([vertex], lambda each: each is not parent and not tree.covers(vertex, each))
                splits = any_together(parent, filter(way.__contains__, tree.after[parent]))
                self._parallel[vertex] = splits or self._widens(way - {vertex}, way)
        return self._parallel[vertex]

    def branches_out(self, heads: list[Vertex]) -> bool:
        """Whether one round of the loop with these entries can start several more, as a crawl does."""
        outside = self.tree.parent[heads[0]]
        if heads[0] in self.entries:
            way = self._leading_to(heads, lambda each: each is not outside)
        else:
            way = self._leading_to(heads, lambda each: self.tree.covers(heads[0], each))
        return self._widens(way, way)

    def _widens(self, vertices: set[Vertex], way: set[Vertex]) -> bool:
        return any(
            vertex.kind in ("item", "twice")
            or (self.splits(vertex) and any_together(vertex, filter(way.__contains__, self.tree.after[vertex])))
            for vertex in vertices
        )
