"""The drawing: what every exporter shows. An edge always joins two nodes of the same graph, as it does when it runs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from graphflow.errors import GraphflowError

Style = Literal["flow", "fanout", "join", "loop", "call", "transfer", "escalation", "error", "recovery"]
Status = Literal["", "done", "failed", "waiting", "idle", "missed"]
"""What an overlay says of a node or an edge. `idle` is not reached by the run, and `missed` not reached by a test."""
Direction = Literal["down", "right"]
EdgeKey = tuple[str, str, str]
"""One of the graph's edges: the full names of its source and target, and the name of its event."""


class DrawingError(GraphflowError, ValueError):
    """A diagram cannot be made as it was asked for."""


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

    @cached_property
    def by_id(self) -> dict[str, DrawnNode]:
        return {node.id: node for node in self.nodes}

    @cached_property
    def children(self) -> dict[str | None, list[DrawnNode]]:
        """The nodes directly inside each open sub-graph; the top graph's are under None."""
        found: defaultdict[str | None, list[DrawnNode]] = defaultdict(list)
        for node in self.nodes:
            found[node.parent].append(node)
        return dict(found)
