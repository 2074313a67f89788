"""The planner's picture of a graph: nodes and the places that an event passes on its way between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from graphflow.graph.model import Edge, EventType, Node

Mode = Literal["one", "optional", "list"]
VertexKind = Literal["step", "twice", "round", "batch", "item", "channel", "filter"]
"""In the order that an event meets them.

step     a node; it is passed when the node has finished
twice    one run of a node sends several events this way, as in `tuple[A, A]`
round    a collector's loop starts a round here
batch    a whole list, even an empty one
item     one event of a list
channel  events from these senders, for whichever inputs share them
filter   those events of a channel that pass a guard, or are of a subclass
"""


@dataclass(slots=True, eq=False, repr=False)
class Vertex:
    kind: VertexKind
    rank: int = -1
    """Its place in the order of declaration, which settles ties."""
    after: dict[Vertex, list[Wire]] = field(default_factory=dict)
    """The vertices that come next, each with the wires that go there."""
    before: list[Vertex] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    """The wires that pass it, or for a step those that leave it."""

    @property
    def types(self) -> tuple[EventType, ...]:
        """The events that pass it, as the user names them."""
        edges = [wire.edge for wire in self.wires if wire.edge]
        found = {edge.event if self.kind == "filter" else edge.output for edge in edges}
        return tuple(sorted(found, key=lambda each: each.__name__))


@dataclass(slots=True, eq=False, repr=False)
class Wire:
    """One edge as one outlet uses it. The wires of hidden steps have no edge."""

    source: Step
    outlet: int
    edge: Edge | None
    route: list[Vertex]
    """From just after the source to the channel of the input."""


@dataclass(slots=True, eq=False, repr=False)
class Input:
    name: str
    mode: Mode
    types: tuple[EventType, ...]
    """Empty for the hidden input that carries a round of feedback."""
    channel: Vertex
    wires: list[Wire]

    def carriers(self) -> set[Vertex]:
        """The vertices that each of its events has passed as that very event, and not as part of something larger."""
        shared = set.intersection(*(set(wire.route) for wire in self.wires))
        return {vertex for vertex in shared if vertex.kind in ("item", "channel", "filter")}


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Step(Vertex):
    """A node, or one of the two hidden steps of a feedback loop, whose `node` is then the one to blame."""

    kind: VertexKind = "step"
    node: Node
    role: Literal["node", "seed", "gate"] = "node"
    inputs: list[Input] = field(default_factory=list)
    tuples: list[tuple[int, ...]] = field(default_factory=list)
    """The outlets that it can send together."""

    def channels(self, *modes: Mode) -> list[Vertex]:
        return [each.channel for each in self.inputs if not modes or each.mode in modes]


@dataclass(slots=True, eq=False, repr=False)
class Feedback:
    """A feedback loop. The `seed` starts its first round and the `gate` each further one, both through `channel`."""

    takers: dict[Step, list[tuple[Input, Input]]]
    """For each node that goes round, its feedback inputs, each with the gate's input that stands for it."""
    seed: Step
    gate: Step
    channel: Vertex


@dataclass(slots=True, eq=False, repr=False)
class Wiring:
    root: Step
    steps: list[Step]
    """All but the root."""
    feedback: list[Feedback] = field(default_factory=list)
    vertices: list[Vertex] = field(default_factory=list)
    cycle: dict[Vertex, int] = field(default_factory=dict)
    """For each vertex that can lead back to itself, a number shared with those that it passes on the way."""

    def wires(self) -> Iterator[Wire]:
        for step in (self.root, *self.steps):
            yield from step.wires

    def connect(self) -> None:
        """Number the vertices and link them along the wires, once the routes are final."""
        self.vertices = [self.root, *self.steps]
        for wire in self.wires():
            last: Vertex = wire.source
            for vertex in wire.route:
                if not vertex.wires:
                    self.vertices.append(vertex)
                vertex.wires.append(wire)
                if vertex not in last.after:
                    last.after[vertex] = []
                    vertex.before.append(last)
                last.after[vertex].append(wire)
                last = vertex
        for rank, vertex in enumerate(self.vertices):
            vertex.rank = rank

    @property
    def top(self) -> Vertex:
        """The lowest vertex that stands for the whole run: the start event, if there is only one."""
        if len(self.root.after) == 1 and len(self.root.node.returns) == 1:
            (first,) = self.root.after
            if first.kind == "channel" and len(first.before) == 1:
                return first
        return self.root
