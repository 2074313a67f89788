"""Closes sub-graphs, and collapses a drawing that is too large to lay out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from graphflow.visualize.drawing import Drawing, DrawnEdge, DrawnNode


def depths(drawing: Drawing) -> dict[str, int]:
    found: dict[str, int] = {}
    for node in drawing.nodes:
        found[node.id] = found[node.parent] + 1 if node.parent else 0
    return found


def closed(drawing: Drawing, depth: int) -> Drawing:
    """With only so many levels of sub-graphs open."""
    level = depths(drawing)
    nodes = [
        replace(node, is_open=node.is_open and level[node.id] < depth)
        for node in drawing.nodes
        if level[node.id] <= depth
    ]
    return replace(drawing, nodes=nodes, edges=[edge for edge in drawing.edges if level[edge.source] <= depth])


def cost(drawing: Drawing) -> int:
    """A layered layout places each node, and a point for each layer that an edge crosses."""
    return len(drawing.nodes) + sum(map(drawing.span, drawing.edges))


def fitted(drawing: Drawing, limit: int, cost: Callable[[Drawing], int] = cost) -> Drawing:
    """Closes the innermost sub-graphs until it costs no more than `limit`, then folds away the last nodes."""
    if cost(drawing) <= limit:
        return drawing
    note = drawing.words["collapsed"]
    drawing = replace(drawing, notes=list(dict.fromkeys([*drawing.notes, note])))
    for depth in reversed(range(max(depths(drawing).values()))):
        drawing = closed(drawing, depth)
        if cost(drawing) <= limit:
            return drawing
    keep = min(len(drawing.nodes) - 2, limit // 8)
    while cost(cut := _cut(drawing, keep)) > limit and keep > 1:
        keep //= 2
    return cut


def _cut(drawing: Drawing, keep: int) -> Drawing:
    kept = {node.id for node in sorted(drawing.nodes, key=lambda node: node.rank)[: max(keep, 1)]}
    nodes = [node for node in drawing.nodes if node.id in kept]
    label = drawing.words["more"].format(f"{len(drawing.nodes) - len(nodes):,}")
    more = DrawnNode("more", "…", label, "more", None, max(node.rank for node in nodes) + 1)
    edges: dict[object, DrawnEdge] = {}
    for edge in drawing.edges:
        if edge.source in kept and edge.target in kept:
            edges[edge.id] = edge
        elif edge.source in kept:
            edges.setdefault((edge.source, more.id), replace(edge, target=more.id, label="", back=False))
    return replace(drawing, nodes=[*nodes, more], edges=list(edges.values()))
