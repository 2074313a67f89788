"""Finds the long edges of a drawing that can run together, such as those from every node to one handler.

A layered layout places a point for each layer that an edge crosses. Side by side, such edges take a width and a time
that grow with the square of their number. On one rail they take one point for each layer.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from graphflow.visualize.drawing import Drawing, DrawnEdge

_MIN_EDGES = 6
_MIN_LAYERS = 40
"""Edges that cross fewer layers than this between them are clearer apart."""


class Rail(NamedTuple):
    """Edges that look alike and have one end in common: the later one if it `gathers`, or else the earlier."""

    gathers: bool
    parent: str | None
    stops: list[list[str]]
    """The ids of the edges that join or leave it at each layer, the farthest from the common end first."""
    layers: int


def rails_of(drawing: Drawing) -> list[Rail]:
    nodes = drawing.by_id
    groups: defaultdict[tuple[object, ...], list[DrawnEdge]] = defaultdict(list)
    for edge in drawing.edges:
        if drawing.span(edge) > 1:
            first, last = sorted((edge.source, edge.target), key=lambda id: nodes[id].rank)
            look = edge.style, edge.status, edge.possible, edge.both, edge.back
            groups[True, last, look].append(edge)
            groups[False, first, look].append(edge)
    rails = []
    taken: set[str] = set()
    for (gathers, *_), group in sorted(groups.items(), key=lambda item: -len(item[1])):
        edges = sorted((edge for edge in group if edge.id not in taken), key=drawing.span, reverse=True)
        if len(edges) >= _MIN_EDGES and sum(map(drawing.span, edges)) >= _MIN_LAYERS:
            stops: defaultdict[int, list[str]] = defaultdict(list)
            for edge in edges:
                stops[drawing.span(edge)].append(edge.id)
                taken.add(edge.id)
            rails.append(Rail(bool(gathers), nodes[edges[0].source].parent, list(stops.values()), max(stops)))
    return rails


def cost_with_rails(drawing: Drawing) -> int:
    """As `fitting.cost`, for a layout that uses the rails."""
    rails = rails_of(drawing)
    railed = {id for rail in rails for stop in rail.stops for id in stop}
    lines = sum(1 if edge.id in railed else drawing.span(edge) for edge in drawing.edges)
    return len(drawing.nodes) + lines + sum(rail.layers + len(rail.stops) for rail in rails)
