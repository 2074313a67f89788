"""Graph searches that the passes share. None recurses, and none depends on the order of a set."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from graphflow.graph.joins.wiring import Vertex, Wiring

if TYPE_CHECKING:
    import networkx as nx

Arc = tuple[Vertex, Vertex]


def walk(starts: Iterable[Vertex], onward: Callable[[Vertex], Iterable[Vertex]]) -> Iterator[Vertex]:
    """The starts and all that can be reached from them, nearest first."""
    queue = deque(dict.fromkeys(starts))
    seen = set(queue)
    while queue:
        vertex = queue.popleft()
        yield vertex
        for other in onward(vertex):
            if other not in seen:
                seen.add(other)
                queue.append(other)


def cycles(arcs: Iterable[Arc]) -> dict[Vertex, int]:
    """A number for each vertex on a cycle, shared by those that can reach each other."""
    onward: dict[Vertex, list[Vertex]] = {}
    waiting: dict[Vertex, int] = {}
    for source, target in arcs:
        onward.setdefault(source, []).append(target)
        waiting[target] = waiting.get(target, 0) + 1
    # Peel off what no cycle leads to. That is all of most graphs, which then never pay for importing networkx.
    free = [vertex for vertex in onward if vertex not in waiting]
    while free:
        for target in onward.pop(free.pop(), ()):
            waiting[target] -= 1
            if not waiting[target]:
                free.append(target)
    if not onward:
        return {}
    import networkx as nx

    groups = nx.strongly_connected_components(_digraph(onward))
    return {vertex: number for number, group in enumerate(groups) if len(group) > 1 for vertex in group}


def dominators(root: Vertex, onward: Mapping[Vertex, Sequence[Vertex]]) -> dict[Vertex, Vertex]:
    """For each other vertex that the root leads to, the last one that all ways to it have in common."""
    import networkx as nx

    found: dict[Vertex, Vertex] = nx.immediate_dominators(_digraph(onward), root)
    found.pop(root, None)  # older versions list the root as its own dominator
    return found


def _digraph(onward: Mapping[Vertex, Sequence[Vertex]]) -> nx.DiGraph[Vertex]:
    import networkx as nx

    graph: nx.DiGraph[Vertex] = nx.DiGraph()
    graph.add_edges_from((source, target) for source, targets in onward.items() for target in targets)
    return graph


def dependencies(wiring: Wiring, *, lists: bool = True) -> Iterator[Arc]:
    """The arcs along every wire and into every input, whether or not it is the one that starts its node."""
    for step in (wiring.root, *wiring.steps):
        for wire in step.wires:
            yield from zip((step, *wire.route), wire.route, strict=False)
        for each in step.inputs:
            if lists or each.mode != "list":
                yield each.channel, step


def spread(
    order: Sequence[Vertex],
    onward: Mapping[Vertex, Sequence[Vertex]],
    seeds: Mapping[Vertex, int],
    stops: Mapping[Vertex, int],
) -> dict[Vertex, int]:
    """Carry sets, held as bits, from the `seeds` along `onward`. A vertex gets its `stops` but does not pass them on.

    One sweep serves all the bits at once, which is what keeps planning near-linear when there are many joins.
    `order` should list a vertex before those onward of it, as far as cycles allow.
    """
    bits = dict.fromkeys(order, 0) | dict(seeds)
    stale = set(seeds)
    while stale:
        for vertex in order:
            if vertex in stale:
                stale.remove(vertex)
                passed = bits[vertex] & ~stops[vertex] if vertex in stops else bits[vertex]
                for other in onward[vertex]:
                    held = bits[other]
                    if held is not passed and (merged := held | passed if held else passed) != held:
                        bits[other] = merged
                        stale.add(other)
    return bits


def members(bits: int) -> Iterator[int]:
    """The positions of the bits that are set."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
