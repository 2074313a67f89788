"""A graph while it is being compiled."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from graphflow.graph.model import EventType, Node
from graphflow.graph.problems import Problem


@dataclass(slots=True)
class Draft:
    """What the builder knows while it compiles: the nodes so far, and everything that is wrong."""

    config: Any
    nodes: dict[str, Node] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    possible: set[tuple[str, EventType]] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)
    """Nodes whose annotations could not all be read, so that faults which follow from that are not reported too."""
    inputs_known: bool = True
    outputs_known: bool = True

    def report(self, node: Node, message: str, fix: str) -> None:
        self.problems.append(Problem(node.name, node.source, f"{node.name} {message}", fix))
