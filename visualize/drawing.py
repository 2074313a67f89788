"""The drawing: what every exporter shows. An edge always joins two nodes of the same graph, as it does when it runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from graphflow.errors import GraphflowError
from graphflow.graph.model import Edge, Node, Port
from graphflow.visualize.privacy import Censor

Style = Literal["flow", "fanout", "join", "loop", "call", "transfer", "escalation", "error", "recovery"]
Status = Literal["", "active", "done", "failed", "waiting", "stopped", "idle", "missed"]
"""What an overlay says of a node or an edge.

`stopped` had its input when the run ended, `idle` is not reached by the run, and `missed` not reached by a test.
"""
Direction = Literal["down", "right"]
EdgeKey = tuple[str, str, str]
"""One of the graph's edges: the full names of its source and target, and the name of its event."""


class DrawingError(GraphflowError, ValueError):
    """A diagram cannot be made as it was asked for."""


def edge_name(prefix: str, edge: Edge) -> str:
    """Tells an edge from all others, also in a record that another build of the same flow wrote."""
    guard = edge.guard.text if edge.guard else edge.otherwise
    return f"{prefix}{edge.source}\0{edge.target}\0{edge.event.__name__}\0{edge.param}\0{guard}"


@dataclass(slots=True)
class DrawnNode:
    """`kind` is a node's kind, or `start`, `end`, `hub` or `more`. `parent` is the id of the sub-graph around it."""

    id: str
    name: str
    label: str
    kind: str
    parent: str | None
    rank: int = 0
    """Its layer in its own graph. Every edge leads to a later layer, unless it is marked `back`."""
    marks: tuple[str, ...] = ()
    is_open: bool = False
    ports: tuple[Port, ...] = ()
    leaving: tuple[Edge, ...] = ()
    """For a handler, the edges of what it returns."""
    details: dict[str, str] = field(default_factory=dict)
    status: Status = ""
    note: str = ""

    @property
    def small_print(self) -> list[str]:
        return [line for line in (" · ".join(self.marks), self.note) if line]


@dataclass(slots=True)
class DrawnEdge:
    """Stands for the graph's `edges`: one, or several where plumbing is left out or two directions share a line."""

    id: str
    source: str
    target: str
    label: str
    style: Style
    edges: tuple[EdgeKey, ...]
    possible: bool = False
    both: bool = False
    back: bool = False
    status: Status = ""
    count: int = 0
    hops: tuple[tuple[str, str], ...] = ()
    """For each way that counts as taking it, the `edge_name` of the first edge and of the last."""

    @property
    def caption(self) -> str:
        return f"{self.label} ×{self.count}".strip() if self.count > 1 else self.label


@dataclass
class Drawing:
    """`nodes` lists a sub-graph before what is inside it. `notes` are sentences to show with the picture."""

    name: str
    nodes: list[DrawnNode]
    edges: list[DrawnEdge]
    direction: Direction
    words: dict[str, str]
    notes: list[str] = field(default_factory=list)
    hidden: dict[str, Node] = field(default_factory=dict)
    """The plumbing that is left out, by full name."""
    censor: Censor = field(default_factory=Censor)

    def span(self, edge: DrawnEdge) -> int:
        """How many layers the edge crosses."""
        return max(abs(self.by_id[edge.source].rank - self.by_id[edge.target].rank), 1)

    @cached_property
    def by_id(self) -> dict[str, DrawnNode]:
        return {node.id: node for node in self.nodes}

    @cached_property
    def edges_by_id(self) -> dict[str, DrawnEdge]:
        return {edge.id: edge for edge in self.edges}

    @cached_property
    def lines_between(self) -> Counter[frozenset[str]]:
        return Counter(frozenset((edge.source, edge.target)) for edge in self.edges)

    @cached_property
    def children(self) -> dict[str | None, list[DrawnNode]]:
        """The nodes directly inside each open sub-graph; the top graph's are under None."""
        found: defaultdict[str | None, list[DrawnNode]] = defaultdict(list)
        for node in self.nodes:
            found[node.parent].append(node)
        return dict(found)
