"""A graph as one networkx graph, with its sub-graphs expanded."""

from __future__ import annotations

import networkx as nx

from graphflow.graph.collector import collector_paused
from graphflow.graph.model import END, SEPARATOR, START, Graph, related


@collector_paused()
def to_networkx(graph: Graph) -> nx.MultiDiGraph[str]:
    """A sub-graph node stays, as the way in: it leads to its first nodes, and its last nodes lead to what follows it.

    Nodes have `kind`, `node`, `parent` and `ends` (whether it can end the whole graph). Edges have `event` and `edge`.
    """
    result: nx.MultiDiGraph[str] = nx.MultiDiGraph(name=graph.name)
    result.add_node(START, kind="control", node=graph.start, parent=None, ends=False)
    for name, _ in _expand(graph, START, None, result):
        result.nodes[name]["ends"] = True
    return result


def _expand(graph: Graph, entry: str, parent: str | None, result: nx.MultiDiGraph[str]) -> list[tuple[str, type]]:
    """Add one graph, and return the nodes that can end it, each with the event that it ends with."""
    prefix = "" if parent is None else parent + SEPARATOR
    inner_endings = {}
    for name, node in graph.nodes.items():
        result.add_node(prefix + name, kind=node.kind, node=node, parent=parent, ends=False)
        if node.graph is not None:
            inner_endings[name] = _expand(node.graph, prefix + name, prefix + name, result)
    endings: list[tuple[str, type]] = []
    for edge in (*graph.edges, *graph.exits):
        sources = [entry if edge.source == START else prefix + edge.source]
        if edge.role != "error" and (inner := inner_endings.get(edge.source)):
            adapted = graph.nodes[edge.source].output_adapter is not None
            fitting = [name for name, event in inner if adapted or related(event, [edge.output])]
            sources = list(dict.fromkeys(fitting or (name for name, _ in inner)))
        for source in sources:
            if edge.target == END:
                endings.append((source, edge.event))
            else:
                result.add_edge(source, prefix + edge.target, event=edge.event, edge=edge)
    return endings
