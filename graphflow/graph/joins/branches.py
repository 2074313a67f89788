"""Tells branches that exclude each other (`A | B`, disjoint guards) from those taken together (`tuple[A, B]`)."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

from graphflow.graph.joins.wiring import Step, Vertex
from graphflow.graph.model import Edge


def together(vertex: Vertex, one: Vertex, other: Vertex) -> bool:
    """Whether one pass through the vertex can go on to both of these successors."""
    if one is other or one.kind == "step" or other.kind == "step" or vertex.kind == "twice":
        return True
    if isinstance(vertex, Step):
        return any(
            all(any(wire.outlet in sent for wire in vertex.after[each]) for each in (one, other))
            for sent in vertex.tuples
        )
    edges: dict[tuple[Step, int], list[Edge | None]] = {}
    for wire in vertex.after[one]:
        edges.setdefault((wire.source, wire.outlet), []).append(wire.edge)
    return any(
        edge is None or wire.edge is None or _take_one_event(edge, wire.edge)
        for wire in vertex.after[other]
        for edge in edges.get((wire.source, wire.outlet), ())
    )


def any_together(vertex: Vertex, successors: Iterable[Vertex]) -> bool:
    """Whether one pass through the vertex can go on to two of these."""
    found = list(successors)
    if len(found) < 2:
        return False
    if any(isinstance(each, Step) for each in found):
        return True
    if isinstance(vertex, Step) and not vertex.tuples:
        return False
    if _is_switch(vertex, found):
        return False
    return any(together(vertex, one, other) for one, other in combinations(found, 2))


def _is_switch(vertex: Vertex, successors: list[Vertex]) -> bool:
    """Whether each is taken for its own text in one field, save one for `otherwise`. This spares trying all pairs."""
    if isinstance(vertex, Step) or vertex.kind == "twice":
        return False
    takers: dict[tuple[str, str] | None, Vertex] = {}
    for successor in successors:
        for edge in (wire.edge for wire in vertex.after[successor]):
            field = next(iter(edge.guard.fields.items())) if edge and edge.guard and edge.guard.fields else None
            if not (type(field[1]) is str if field else edge and edge.otherwise):
                return False
            if takers.setdefault(field, successor) is not successor:
                return False
    return len({field[0] for field in takers if field}) == 1


def _take_one_event(one: Edge, other: Edge) -> bool:
    if (one.guard and other.otherwise) or (one.otherwise and other.guard):
        return False
    if one.guard and other.guard:
        first, second = one.guard.fields or {}, other.guard.fields or {}
        if any(name in second and second[name] != value for name, value in first.items()):
            return False
    return _overlap(one.event, other.event)


def _overlap(one: type, other: type) -> bool:
    """Whether any class is both, counting those that inherit from the two."""
    if issubclass(one, other) or issubclass(other, one):
        return True
    return any(_overlap(subclass, other) for subclass in one.__subclasses__())
