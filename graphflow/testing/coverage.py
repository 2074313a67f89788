"""Which nodes and edges the stories should reach, and which they have."""

from __future__ import annotations

from collections.abc import Iterable

from graphflow.graph.model import END, SEPARATOR, START, Edge, Graph
from graphflow.graph.reach import reachable
from graphflow.testing.choices import EdgeName


def edge_name(prefix: str, edge: Edge) -> EdgeName:
    return prefix + edge.source, prefix + edge.target, edge.event.__name__


class Coverage:
    """Leaves out error edges, edges marked `possible`, and whatever only they lead to."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: dict[str, bool] = {}
        self.edges: dict[EdgeName, bool] = {}
        self._add(graph, "")

    def _add(self, graph: Graph, prefix: str) -> None:
        edges = [edge for edge in (*graph.edges, *graph.exits) if edge.role != "error" and not edge.possible]
        while True:
            names = reachable([START], edges)
            fed = {(edge.target, edge.param) for edge in edges if edge.source in names}
            nodes = (graph.nodes[name] for name in names - {START, END})
            starved = {
                n.name for n in nodes for port in n.inputs if port.mode == "one" and (n.name, port.name) not in fed
            }
            if not starved:
                break
            edges = [edge for edge in edges if edge.target not in starved]
        self.edges.update((edge_name(prefix, edge), False) for edge in edges if edge.source in names)
        for name, node in graph.nodes.items():
            if name in names:
                self.nodes[prefix + name] = False
                if node.graph is not None:
                    self._add(node.graph, prefix + name + SEPARATOR)

    def reach(self, nodes: Iterable[str], edges: Iterable[EdgeName]) -> None:
        self.nodes.update((name, True) for name in nodes if name in self.nodes)
        self.edges.update((name, True) for name in edges if name in self.edges)

    @property
    def missed_nodes(self) -> list[str]:
        return [name for name, is_reached in self.nodes.items() if not is_reached]

    @property
    def missed_edges(self) -> list[EdgeName]:
        return [name for name, is_reached in self.edges.items() if not is_reached]
