"""`GraphBuilder`: collects nodes and edges, and compiles them. Both front ends are written on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType, MethodType
from typing import Any, Literal, NamedTuple, Self, Unpack

from graphflow.graph import hints
from graphflow.graph.checks import check_structure
from graphflow.graph.collector import collector_paused
from graphflow.graph.compiler import MAX_NESTING, flow_name, refusal, too_deep
from graphflow.graph.draft import Draft
from graphflow.graph.guards import When
from graphflow.graph.model import END, START, EventType, Flow, Graph, Result, Role, Setup
from graphflow.graph.nodes import NodeMaker
from graphflow.graph.options import FrontEndOptions, listed
from graphflow.graph.problems import CompileError, Problem, Source
from graphflow.graph.reach import reachable
from graphflow.graph.regions import plan_regions
from graphflow.graph.wiring import EdgeRequest, TooManyEdges, Wiring

MAX_NODES = 100_000
MAX_EXPANDED_NODES = 1_000_000
_FOR_WHAT_REPEATS = "Use a fan-out or a loop for what repeats."

NodeRef = str | Callable[..., Any] | Flow
"""A node's name, or the function or flow that it was made from."""


class _NodeRequest(NamedTuple):
    target: Any
    name: str
    options: FrontEndOptions
    added_at: Source


class GraphBuilder:
    """Builds a graph from annotated functions and other flows.

    Edges follow from the annotations, except for outputs and inputs that have stated ones. With `autowire=False`
    only stated edges exist. `config` is the default `AgentConfig`; the other options are for front ends (see `Graph`).
    """

    def __init__(
        self,
        name: str,
        autowire: bool = True,
        *,
        config: Any = None,
        kind: Literal["subgraph", "agent"] = "subgraph",
        result: Result | None = None,
        meta: Mapping[str, Any] | None = None,
        source: Source | None = None,
        setups: Sequence[Setup] = (),
        rebuild: Callable[[], Graph] | None = None,
    ) -> None:
        self.name = name
        self._autowire = autowire
        self._fields: dict[str, Any] = {"config": config, "kind": kind, "result": result, "meta": meta or {}}
        self._fields["rebuild"] = rebuild or self.build
        self._setups = {setup: setup.version for setup in setups}
        self._source = source or hints.caller()
        self._nodes: list[_NodeRequest] = []
        self._edges: list[EdgeRequest] = []
        self._problems: list[Problem] = []
        self._names: dict[object, list[str]] = {}
        self._built: Graph | None = None

    def add_node(
        self, node: Callable[..., Any] | Flow, name: str | None = None, **options: Unpack[FrontEndOptions]
    ) -> Self:
        """Add a function, or a flow as a sub-graph. It is named after the function or flow, unless `name` is given."""
        if isinstance(node, str):
            raise TypeError(f"add_node takes the function first: add_node(function, name={node!r})")
        if len(self._nodes) >= MAX_NODES:
            raise refusal(self.name, f"has more than {MAX_NODES:,} nodes.", _FOR_WHAT_REPEATS)
        if "scopes" not in options:
            functions = (node, options.get("input"), options.get("output"))
            options["scopes"] = [scope for each in functions if callable(each) for scope in hints.local_scopes(each)]
        name = _default_name(node) if name is None else name
        self._names.setdefault(_identity(node), []).append(name)
        self._nodes.append(_NodeRequest(node, name, options, hints.caller()))
        self._built = None
        return self

    def add_edge(
        self,
        source: NodeRef,
        target: NodeRef,
        *,
        on: EventType | None = None,
        when: When | None = None,
        otherwise: bool = False,
        into: str | None = None,
        role: Role | None = None,
        possible: bool = False,
    ) -> Self:
        """State an edge. `on` picks the event and `into` the parameter, where several would fit.

        `when` is a guard: field values, or a predicate. An `otherwise` edge is taken only if no guard passed.
        """
        ends = self._name_of(source), self._name_of(target)
        self._edges.append(EdgeRequest(*ends, on, into, when, otherwise, role, possible, hints.caller()))
        self._built = None
        return self

    def add_problem(self, problem: Problem) -> Self:
        """For front ends: have a fault of their own reported together with the rest."""
        self._problems.append(problem)
        self._built = None
        return self

    def build(self) -> Graph:
        """Compile. Raises one `CompileError` that lists every problem."""
        if self._built is None or self._built.is_stale:
            with collector_paused():
                self._built = self._compile()
        return self._built

    def to_graph(self) -> Graph:
        return self.build()

    def _names_of(self, node: NodeRef) -> list[str]:
        return [node] if isinstance(node, str) else self._names.get(_identity(node)) or [_default_name(node)]

    def _name_of(self, node: NodeRef) -> str:
        first, *others = self._names_of(node)
        if set(others) - {first}:
            message = f"An edge is given {_default_name(node)}, which was added as {' and '.join([first, *others])}."
            self._problems.append(Problem(first, hints.caller(), message, f"Give the node's name, as in {first!r}."))
        return first

    def _compile(self) -> Graph:
        draft = Draft(self._fields["config"], problems=list(self._problems))
        handles = {}
        for target, name, options, added_at in self._nodes:
            if not isinstance(name, str) or name in ("", START, END):
                draft.problems.append(
                    Problem(str(name), added_at, f"{name!r} cannot name a node.", "Pass another name=.")
                )
                continue
            NodeMaker(draft, name, options, added_at).add(target)
            if (handled := options.get("handles")) is not None:
                handles[name] = [each for node in listed(handled) for each in self._names_of(node)]
        try:
            wiring = Wiring(draft, self._edges, handles, self._autowire, self._source)
        except TooManyEdges as error:
            raise refusal(self.name, *error.args) from None
        before = len(draft.problems)
        check_structure(self.name, draft, wiring)
        plannable = len(draft.problems) == before and not draft.unread and not wiring.misdirected
        regions = plan_regions(draft, wiring) if plannable else {}
        if draft.problems:
            raise CompileError(self.name, list(dict.fromkeys(draft.problems)))
        inner = [node.graph for node in draft.nodes.values() if node.graph]
        nesting = max((graph.nesting + 1 for graph in inner), default=0)
        if nesting > MAX_NESTING:
            raise too_deep(self.name)
        size = len(draft.nodes) + sum(graph.size for graph in inner)
        if size > MAX_EXPANDED_NODES:
            message = f"has more than {MAX_EXPANDED_NODES:,} nodes, counting a sub-graph each time that it is used."
            raise refusal(self.name, message, _FOR_WHAT_REPEATS)
        normal = [edge for edge in (*wiring.edges, *wiring.exits) if edge.role != "error"]
        return Graph(
            name=self.name,
            nodes=MappingProxyType(draft.nodes),
            edges=tuple(wiring.edges),
            exits=tuple(wiring.exits),
            start=wiring.start,
            handlers=MappingProxyType(wiring.handlers),
            side_nodes=frozenset(draft.nodes.keys() - reachable([END], normal, backwards=True)),
            regions=MappingProxyType(regions),
            nesting=nesting,
            size=size,
            setups={setup: version for graph in inner for setup, version in graph.setups.items()} | self._setups,
            **self._fields,
        )


def _identity(node: Any) -> object:
    """A bound method is a new object each time that it is looked up."""
    return (id(node.__self__), id(node.__func__)) if isinstance(node, MethodType) else id(node)


def _default_name(node: Any) -> str:
    return flow_name(getattr(node, "func", node) if not hasattr(node, "to_graph") else node)
