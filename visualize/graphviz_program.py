"""The child process that runs Graphviz: the format as its argument, DOT and rails as JSON in, the image out.

It is run as a file and imports nothing of graphflow, so that it starts quickly.
"""

from __future__ import annotations

import json
import sys
from typing import Any

import pygraphviz  # type: ignore[import-untyped]

Path = tuple[dict[str, str], list[str]]
"""An edge's `pos`: the tips of its arrows by `s` and `e`, and the points of its Bézier curves."""


def lay_out(graph: Any, rails: list[Any]) -> None:
    """Each rail is laid out as a chain of junctions. Then those go, and every edge gets its whole way as its own."""
    edges = {edge.name: (edge[0], edge[1], dict(edge.attr)) for edge in graph.edges_iter() if edge.name}
    laid = []
    for number, (gathers, parent, stops, _) in enumerate(rails):
        home = _cluster(graph, f"cluster_{parent}") if parent else graph
        junctions = [f"rail_{number}_{index}" for index in range(len(stops))]
        for junction in junctions:
            home.add_node(junction, shape="point", label="", width=0.001, height=0.001, group=f"rail_{number}")
        tail, head, look = edges[stops[0][0]]
        near, far = ("head", "tail") if gathers else ("tail", "head")
        order = 1 if gathers else -1
        links = []
        for here, there in zip(junctions, [*junctions[1:], head if gathers else tail], strict=True):
            ends = {"dir": "none"} if there in junctions else _without(look, far) | {"label": "", "minlen": 1}
            links.append(_add(graph, (here, there)[::order], here, ends | {"weight": 1}))
        spurs: list[dict[str, Any]] = []
        for junction, stop in zip(junctions, stops, strict=True):
            spurs.append({})
            for id in stop:
                tail, head, look = edges[id]
                graph.remove_edge(tail, head, id)
                ends = _without(look, near) | {"weight": 2, "minlen": 1}  # so the junction stays beside its node
                spurs[-1][id] = _add(graph, (tail if gathers else head, junction)[::order], id, ends)
        laid.append((order, junctions, links, spurs))
    graph.layout(prog="dot")
    for order, junctions, links, spurs in laid:
        rest: Path = {}, []
        whole = {}
        for link, stop in zip(reversed(links), reversed(spurs), strict=True):
            rest = _joined(*(_path(link), rest)[::order])
            for id, spur in stop.items():
                tips, points = _joined(*(_path(spur), rest)[::order])
                whole[id] = {"pos": " ".join([*(f"{end},{tip}" for end, tip in tips.items()), *points])}
                whole[id] |= {"lp": spur.attr["lp"]} if spur.attr.get("lp") else {}
        graph.remove_nodes_from(junctions)
        for id, place in whole.items():
            tail, head, look = edges[id]
            _add(graph, (tail, head), id, look | place)


def _add(graph: Any, ends: tuple[str, ...], key: str, attributes: dict[str, Any]) -> Any:
    graph.add_edge(*ends, key, **attributes)
    return graph.get_edge(*ends, key)


def _without(look: dict[str, Any], end: str) -> dict[str, Any]:
    """For a piece of an edge, whose `head` or `tail` is at a junction."""
    return look | {f"arrow{end}": "none", f"l{end}": ""}


def _cluster(graph: Any, name: str) -> Any:
    found = [graph]
    for each in found:
        found += each.subgraphs()
    return next(each for each in found if each.name == name)


def _path(edge: Any) -> Path:
    parts = edge.attr["pos"].split()
    return {part[0]: part[2:] for part in parts if part[0] in "se"}, [part for part in parts if part[0] not in "se"]


def _joined(first: Path, second: Path) -> Path:
    """A straight stretch becomes one curve, or the paths would grow with the square of the rail's length."""
    before, after = first[1], second[1]
    tips = dict(sorted((first[0] | second[0]).items(), reverse=True))
    if not before or not after:
        return tips, before or after
    around = [point.split(",") for point in (*before[-4:], *after[:4])]
    if any(len({point[axis] for point in around}) == 1 for axis in (0, 1)):
        return tips, before[:-2] + after[2:]
    return tips, before + after[1:]


def main() -> None:
    source, rails = json.loads(sys.stdin.buffer.read())
    graph = pygraphviz.AGraph(string=source)
    if rails:
        lay_out(graph, rails)
    if sys.argv[1] == "png":
        graph.graph_attr.update(dpi=144, size="80,80")
    sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="nop2" if rails else "dot"))


if __name__ == "__main__":
    main()
