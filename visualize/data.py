"""Writes a drawing for other programs: as JSON, and as GraphML."""

from __future__ import annotations

from typing import Any
from xml.etree import ElementTree

from graphflow.visualize.drawing import Drawing
from graphflow.visualize.words import printable

FORMAT_VERSION = 1
_NODE_FIELDS = ("name", "label", "kind", "parent", "rank", "marks", "is_open", "details", "status", "note")
_EDGE_FIELDS = ("source", "target", "label", "style", "edges", "possible", "both", "back", "status", "count")
_GRAPHML = {
    "node": ("name", "label", "kind", "marks", "status", "note"),
    "edge": ("label", "style", "possible", "both", "status", "count"),
}
_TYPES = {"possible": "boolean", "both": "boolean", "count": "int"}


def as_data(drawing: Drawing) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "name": drawing.name,
        "direction": drawing.direction,
        "notes": drawing.notes,
        "nodes": [{key: getattr(node, key) for key in ("id", *_NODE_FIELDS)} for node in drawing.nodes],
        "edges": [{key: getattr(edge, key) for key in ("id", *_EDGE_FIELDS)} for edge in drawing.edges],
    }


def write_graphml(drawing: Drawing) -> str:
    """Flat, with a `parent` on the nodes of a sub-graph, since most readers skip nested graphs."""
    add = ElementTree.SubElement
    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    keys = {"node": (*_GRAPHML["node"], "parent"), "edge": _GRAPHML["edge"]}
    for kind, names in keys.items():
        for name in names:
            described = {"for": kind, "attr.name": name, "attr.type": _TYPES.get(name, "string")}
            add(root, "key", {"id": f"{kind}_{name}", **described})
    graph = add(root, "graph", edgedefault="directed")
    add(graph, "desc").text = " ".join([drawing.name, *drawing.notes])
    parts: list[tuple[Any, ElementTree.Element]] = [(node, add(graph, "node", id=node.id)) for node in drawing.nodes]
    parts += ((edge, add(graph, "edge", id=edge.id, source=edge.source, target=edge.target)) for edge in drawing.edges)
    for part, element in parts:
        for name in keys[element.tag]:
            if value := printable(part.name, None) if name == "name" else getattr(part, name):
                text = " · ".join(value) if name == "marks" else "true" if value is True else str(value)
                add(element, "data", key=f"{element.tag}_{name}").text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
