"""The compiled graph: immutable nodes and edges, read alike by the scheduler, the diagrams and the checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple, Protocol, runtime_checkable

from graphflow.events import ControlEvent
from graphflow.graph.policy import Policy
from graphflow.graph.problems import Source
from graphflow.graph.text import Label

if TYPE_CHECKING:
    from contextlib import AsyncExitStack

    import networkx as nx

    from graphflow.graph.joins import JoinPlan
    from graphflow.graph.regions import Region

START: Final = "__start__"
END: Final = "__end__"
SEPARATOR: Final = "/"
"""Stands between a sub-graph node's name and the name of a node inside it."""

EventType = type[ControlEvent]
Kind = Literal["step", "llm", "tool", "agent", "subgraph", "code", "human", "control"]
Role = Literal["flow", "escalation", "transfer", "error", "recovery"]
"""What an edge is for. `error` edges lead to a handler, and `recovery` edges away from one."""


class Port(NamedTuple):
    """An event parameter: `a: A | B` is `one`, `a: A | None` is `optional`, `a: list[A]` is `list`."""

    name: str
    types: tuple[EventType, ...]
    mode: Literal["one", "optional", "list"]


class Outlet(NamedTuple):
    """One thing that a node can send: a single event of one type, or (`many`) a list of these types."""

    types: tuple[EventType, ...]
    many: bool


Shape = int | tuple[int | None, ...] | None
"""A value that a node may return: one outlet's index, a tuple of them, or None."""


class Resource(NamedTuple):
    """A parameter that is injected, and is not an event. One that is not `required` has a default."""

    name: str
    type: Any
    required: bool


@dataclass(frozen=True, slots=True, eq=False)
class Body:
    """A user's function, and what its annotations say."""

    call: Callable[..., Any]
    is_async: bool
    inputs: tuple[Port, ...]
    resources: tuple[Resource, ...]
    outlets: tuple[Outlet, ...]
    shapes: tuple[Shape, ...]
    source: Source
    only: str | None = None
    """The name of its one parameter, if it is a plain function that takes no other. A call by position is quicker."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    """A function (`body`), a sub-graph (`graph`, with optional adapters) or a wait for an answer (neither).

    `inputs` and `outlets` are the node as its graph sees it, adapters included. `returns` lists the alternatives of
    its return type, each as the indices of the outlets that are sent together: `A | tuple[B, C] | None` is
    `((0,), (1, 2), ())`, and `tuple[A, A]` is `((0, 0),)`.
    """

    name: str
    kind: Kind
    inputs: tuple[Port, ...]
    outlets: tuple[Outlet, ...]
    returns: tuple[tuple[int, ...], ...]
    source: Source
    shapes: tuple[Shape, ...] = ()
    body: Body | None = None
    graph: Graph | None = None
    input_adapter: Body | None = None
    output_adapter: Body | None = None
    policy: Policy = field(default_factory=Policy)
    label: Label | None = None
    description: Label | None = None
    history: Literal["own", "session"] = "own"
    writes: tuple[str, ...] = ()
    """State keys that it always writes (an agent's `output_key`), those of its sub-graph included."""
    plumbing: bool = False
    """Added by a front end to hold a graph together; diagrams leave it out by default."""
    meta: Mapping[str, Any] = field(default_factory=dict)
    """Whatever a front end wants to find again. The engine does not read it."""

    @property
    def is_join(self) -> bool:
        return len(self.inputs) > 1 or any(port.mode != "one" for port in self.inputs)

    @property
    def bodies(self) -> list[Body]:
        return [body for body in (self.body, self.input_adapter, self.output_adapter) if body]

    def __repr__(self) -> str:
        return f"<{self.kind} node {self.name}>"


@dataclass(frozen=True, slots=True)
class Guard:
    """A condition on an edge. `fields` is set when it was given as field values, which can be reasoned about."""

    test: Callable[[Any], object]
    text: str
    fields: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Edge:
    """Carries an `event` from `source` (or START) to the parameter `param` of `target` (or END).

    `output` is the type as the source declares it. It is a base of `event` when the target takes only a subclass,
    and then the edge is taken only by an event that is one. Of the edges that fit an event's type, each one whose
    guard passes is taken, and those marked `otherwise` only if no guard did.
    """

    source: str
    target: str
    event: EventType
    output: EventType
    param: str = ""
    guard: Guard | None = None
    otherwise: bool = False
    role: Role = "flow"
    possible: bool = False
    """Only code that the graph cannot see, such as a tool's actions, would take it."""

    def __repr__(self) -> str:
        return f"<edge {self.source} -{self.event.__name__}-> {self.target}>"


Sent = tuple[int, ControlEvent | None, tuple[Edge, ...]]
"""An event as it left a node: the outlet's index, the event, and the edges that it took.

The items of a list follow each other under the same index. An empty list is one entry with no event.
"""


class Result(NamedTuple):
    """The event that a graph's stop turns into when the graph is a node: an agent's `output_schema`."""

    type: EventType
    extract: Callable[[Any], ControlEvent]


class Setup(Protocol):
    """Something outside that a graph needs open while it runs, and whose nodes may depend on: an MCP server."""

    @property
    def version(self) -> object:
        """Changes when the graphs that were built on it must be built again."""

    async def open(self, stack: AsyncExitStack) -> None:
        """Called by a runner before its first run. The runner closes the stack, perhaps from another task."""


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """What every flow compiles into. Make one with `GraphBuilder` or `graphflow.compile`."""

    name: str
    nodes: Mapping[str, Node]
    edges: tuple[Edge, ...]
    """From START or a node, to a node."""
    exits: tuple[Edge, ...]
    """From a node to END: the stops and escalations that end this graph."""
    start: Node
    """START as a node: its outlets are the events that can begin a run."""
    handlers: Mapping[str, tuple[str, ...]]
    """For a node that has any, the handlers that its failure goes to, in turn."""
    side_nodes: frozenset[str]
    """The nodes that cannot lead to a stop, and so are left to finish after one."""
    regions: Mapping[str, Region]
    """How work is matched from START, and from each handler that can take a recovery path."""
    nesting: int = 0
    """How deep its sub-graphs go."""
    size: int = 0
    """How many nodes it has at every depth. A sub-graph counts each time that it is used."""
    config: Any = None
    """The default `AgentConfig`, if there is one."""
    kind: Literal["subgraph", "agent"] = "subgraph"
    """The kind of node that this graph becomes inside another."""
    result: Result | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    setups: Mapping[Setup, object] = field(default_factory=dict)
    """Its own and its sub-graphs', each with the version that it was built on."""
    rebuild: Callable[[], Graph] | None = None
    cache: dict[object, Any] = field(default_factory=dict, init=False)
    """Tables that upper layers work out from the graph once."""

    @property
    def joins(self) -> JoinPlan | None:
        return self.regions[START].joins

    @cached_property
    def start_events(self) -> tuple[EventType, ...]:
        return tuple(outlet.types[0] for outlet in self.start.outlets)

    def walk(self, prefix: str = "") -> Iterator[tuple[str, Node, Graph]]:
        """Every node at every depth: its full name (`outer/inner`), the node, and the graph that holds it."""
        for name, node in self.nodes.items():
            yield prefix + name, node, self
            if node.graph is not None:
                yield from node.graph.walk(prefix + name + SEPARATOR)

    def graphs(self) -> list[Graph]:
        """This graph and every graph inside it, each once however often it is used."""
        found = [self]
        seen = {self}
        for graph in found:
            for node in graph.nodes.values():
                if node.graph is not None and node.graph not in seen:
                    seen.add(node.graph)
                    found.append(node.graph)
        return found

    @property
    def is_stale(self) -> bool:
        return any(setup.version != version for setup, version in self.setups.items())

    def to_graph(self) -> Graph:
        return self.rebuild() if self.setups and self.rebuild and self.is_stale else self

    def to_networkx(self) -> nx.MultiDiGraph[str]:
        """The graph with its sub-graphs expanded, with `kind` on nodes and the event class as `event` on edges."""
        from graphflow.graph.expand import to_networkx

        return to_networkx(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Shows its diagram in a notebook."""
        from graphflow.visualize.formats import notebook_bundle

        return notebook_bundle(self)

    def __repr__(self) -> str:
        return f"<graph {self.name}: {len(self.nodes)} nodes, {len(self.edges)} edges>"


@runtime_checkable
class Flow(Protocol):
    """Anything that compiles into a graph: a `Graph`, a `GraphBuilder`, an `Agent` or a `Workflow` class."""

    def to_graph(self) -> Graph: ...


def related(event: EventType, types: Sequence[EventType]) -> bool:
    """Whether an `event` is, or may turn out to be, one of `types`."""
    return any(each in event.__mro__ or event in each.__mro__ for each in types)
