"""The tables that the engine runs on, worked out once for each place where a graph is used."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from graphflow.events import ExceptionEvent
from graphflow.graph.collector import collector_paused
from graphflow.graph.model import END, SEPARATOR, START, Edge, Graph, Node
from graphflow.graph.routing import Router


class Site:
    """A node at one place in the flow. `name` is its full name."""

    def __init__(self, node: Node, layout: Layout, edges: list[Edge]) -> None:
        graph = layout.graph
        policy = node.policy
        self.name = layout.prefix + node.name
        self.node = node
        self.body = node.body
        self.layout = layout
        self.router = Router(node, edges)
        self.handlers = graph.handlers.get(node.name, ())
        self.is_side = node.name in graph.side_nodes
        self.waits = node.body is None and node.graph is None
        self.may_end = any(edge.target == END for edge in edges)
        self.takes_lists = any(port.mode == "list" for port in node.inputs)
        self.max_in_flight = policy.max_in_flight
        self.max_executions = policy.max_executions
        self.timeout = policy.timeout
        self.is_gated: bool = layout.is_limited or bool(policy.concurrency or policy.rate)
        self.is_held = self.waits or self.is_gated or layout.is_timed or bool(node.graph and policy.timeout)
        """Whether the scheduler has anything to see to around an attempt: an answer, a slot or a countdown."""
        is_bare = node.body is not None and node.body.is_async and not (self.takes_lists or policy.timeout)
        self.bare_input = node.body.only if node.body and is_bare else None
        """Its function's one parameter, if that is all that a call of it needs."""

    @cached_property
    def inner(self) -> Layout:
        """A sub-graph node's layout. It is made on first entry, since a shared graph may be used in many places."""
        assert self.node.graph is not None
        return Layout(self.node.graph, self)


class Layout:
    """A graph at one place in the flow: at the top, or inside `parent`."""

    @collector_paused()
    def __init__(self, graph: Graph, parent: Site | None = None) -> None:
        self.graph = graph
        self.prefix: str = parent.name + SEPARATOR if parent else ""
        self.is_timed: bool = parent is not None and (parent.layout.is_timed or bool(parent.node.policy.timeout))
        self.is_limited: bool = parent is not None and (
            parent.layout.is_limited or bool(parent.node.policy.concurrency)
        )
        """Whether a sub-graph node around it has `concurrency=`, so that work here needs that node's slot."""
        leaving: defaultdict[str, list[Edge]] = defaultdict(list)
        for edge in (*graph.edges, *graph.exits):
            leaving[edge.source].append(edge)
        self.root = Site(graph.start, self, leaving[START])
        self.start = self.root.router
        self.sites = {name: Site(node, self, leaving[name]) for name, node in graph.nodes.items()}
        self.traced = _traced(graph)
        """The parameters whose events are remembered down a chain of causes, for a handler or its recovery path."""


def layout_of(graph: Graph) -> Layout:
    layout: Layout | None = graph.cache.get(Layout)
    if layout is None:
        layout = graph.cache[Layout] = Layout(graph)
    return layout


def _traced(graph: Graph) -> frozenset[tuple[str, str]]:
    if not graph.handlers:
        return frozenset()
    outside = (each for region in graph.regions.values() for each in region.outside.items())
    wanted = {(name, port.name) for name, ports in outside for port in ports}
    extras = (edge for edge in graph.edges if edge.role == "error" and edge.output is not ExceptionEvent)
    return frozenset(wanted | {(edge.target, edge.param) for edge in extras})
