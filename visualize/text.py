"""Writes a drawing for a terminal: each node, and under it where its events go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from graphflow.visualize import looks
from graphflow.visualize.drawing import Drawing, DrawnEdge


def write_text(drawing: Drawing, with_legend: bool) -> str:
    leaving: defaultdict[str, list[DrawnEdge]] = defaultdict(list)
    for edge in drawing.edges:
        leaving[edge.source].append(edge)
    lines = [drawing.name, "", *_nodes(drawing, None, leaving)]
    nodes, edges = looks.legend(drawing) if with_legend else ({}, {})
    keys = [
        "   ".join(f"{look.glyph} {drawing.words[key]}" for key, look in nodes.items()),
        "   ".join(f"{look.arrow} {drawing.words[key]}" for key, look in edges.items()),
    ]
    if footer := [*filter(None, keys), *drawing.notes]:
        lines += "", *footer
    return "\n".join(line.rstrip() for line in lines) + "\n"


def _nodes(drawing: Drawing, parent: str | None, leaving: dict[str, list[DrawnEdge]]) -> Iterator[str]:
    for node in sorted(drawing.children[parent], key=lambda node: node.rank):
        status = f" {looks.STATUSES[node.status].glyph}" if node.status else ""
        yield f"{looks.NODES[node.kind].glyph} {node.label}{status}" + "".join(f"  ({x})" for x in node.small_print)
        if node.is_open:
            yield "  ╭──"
            yield from (f"  │ {line}" for line in _nodes(drawing, node.id, leaving))
            yield "  ╰──"
        edges = leaving[node.id]
        width = max((len(drawing.by_id[edge.target].label) for edge in edges), default=0)
        for edge in edges:
            arrow = ("◁" if edge.both else "─") + looks.edge_look(edge).arrow
            status = f" {looks.STATUSES[edge.status].glyph}" if edge.status else ""
            target = drawing.by_id[edge.target].label.ljust(min(width, 40))
            yield f"  {'└' if edge is edges[-1] else '├'}{arrow} {target}{status}  {edge.caption}"
