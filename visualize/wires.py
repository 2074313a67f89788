"""One graph's edges as the lines to draw: joined up through plumbing, and shared where they go both ways."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from graphflow.graph.model import Edge, Graph, Role


@dataclass(slots=True, eq=False)
class Wire:
    """`edges` begins with the one that leaves `source`."""

    source: str
    target: str
    edges: list[Edge]
    role: Role
    possible: bool
    is_direct: bool = True
    both: bool = False
    back: bool = False


def hidden_in(graph: Graph) -> set[str]:
    return {name for name, node in graph.nodes.items() if node.plumbing and node.graph is None}


def wires_of(graph: Graph, hidden: Collection[str]) -> list[Wire]:
    edges = (*graph.edges, *graph.exits)
    leaving: defaultdict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        leaving[edge.source].append(edge)
    wires = []
    joined: dict[tuple[str, str, Role], Wire] = {}
    for edge in edges:
        if edge.source in hidden:
            continue
        if edge.target not in hidden:
            wires.append(Wire(edge.source, edge.target, [edge], edge.role, edge.possible))
            continue
        for wire in _through(edge, leaving, hidden):
            first = joined.setdefault((wire.source, wire.target, wire.role), wire)
            if first is wire:
                wires.append(wire)
            else:
                first.edges += wire.edges
                first.possible &= wire.possible
    return wires


def _through(first: Edge, leaving: dict[str, list[Edge]], hidden: Collection[str]) -> Iterator[Wire]:
    """A wire to each drawn node that this edge leads to, by way of hidden nodes only."""
    paths = [Wire(first.source, first.target, [first], first.role, first.possible, is_direct=False)]
    seen = set()
    for path in paths:
        if path.target not in hidden:
            yield path
        elif (state := (path.target, path.role, path.possible)) not in seen:
            seen.add(state)
            for edge in leaving[path.target]:
                role = path.role if edge.role == "flow" else edge.role
                possible = path.possible or edge.possible
                paths.append(Wire(first.source, edge.target, [*path.edges, edge], role, possible, is_direct=False))
