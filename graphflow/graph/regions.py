"""Splits a graph into regions whose joins are planned apart: the normal flow, and each handler's recovery path.

A recovery path cancels all other work, so it never runs beside the normal flow. Planning the two as one would make
every node that both can reach look as if it had two parallel senders.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from graphflow.events import ExceptionEvent
from graphflow.graph.checks import stands_in
from graphflow.graph.draft import Draft
from graphflow.graph.model import END, START, Edge, Graph, Node, Port
from graphflow.graph.problems import Problem
from graphflow.graph.reach import reachable
from graphflow.graph.wiring import Wiring, outputs

if TYPE_CHECKING:
    from graphflow.graph.joins import JoinPlan


@dataclass(frozen=True, slots=True)
class Region:
    """What can run from one root."""

    joins: JoinPlan | None = None
    edges: frozenset[Edge] | None = None
    """The edges that deliver here; None in a graph without handlers, where all do."""
    outside: Mapping[str, tuple[Port, ...]] = field(default_factory=dict)
    """Inputs that nothing here sends. They take the event that led to the failure, if there was one."""
    partial: Mapping[str, str] = field(default_factory=dict)
    """Collectors that are skipped, with the parameter whose list would lack what the cancelled work was to send."""
    refusal: str | None = None
    """Why its joins cannot be planned, for a handler whose events were meant to stand in."""
    handler: str | None = None
    only_stands_in: bool = False
    """Its handler returns only what each of its nodes could have, so this path is not expected to be taken."""


def plan_regions(draft: Draft, wiring: Wiring) -> dict[str, Region]:
    edges = [edge for edge in (*wiring.edges, *wiring.exits) if edge.role != "error"]
    if not wiring.handlers:
        joins, problems = _plan(wiring.start, list(draft.nodes.values()), edges)
        draft.problems += problems
        return {START: Region(joins)}

    normal, problems = _region(wiring.start, _normal_flow(draft, edges), draft, edges)
    draft.problems += problems
    regions = {START: normal}
    handled: dict[str, list[Node]] = {}
    for name, handlers in wiring.handlers.items():
        for each in handlers:
            handled.setdefault(each, []).append(draft.nodes[name])
    for name, nodes in handled.items():
        handler = draft.nodes[name]
        fits = [[stands_in(event, node) for node in nodes] for event in outputs(handler)]
        region, problems = _region(replace(handler, inputs=()), reachable([name], edges), draft, edges)
        if problems and all(map(any, fits)):
            region = Region(refusal=problems[0].message)
        else:
            draft.problems += [each._replace(message=f"{each.message} (after {name} recovers)") for each in problems]
        regions[name] = replace(region, handler=name, only_stands_in=all(map(all, fits)))
    return regions


def handler_extras(handler: Node) -> tuple[Port, ...]:
    """A handler's inputs beside the exception. Each takes the event that led to the failure."""
    return tuple(port for port in handler.inputs if ExceptionEvent not in port.types)


def starts_afresh(graph: Graph, handler: str, origins: set[str], collector: str) -> bool:
    """Whether a recovery path makes the collector's list anew, and does not just take the place of a part of it.

    `origins` sent the items that the failure was among; with no fan-out, it is the failed node. The path must run one
    of them again, or have a fan-out that is not among their successors.
    """
    feeding = reachable([collector], graph.regions[handler].edges or (), backwards=True) - {collector}
    below = reachable(origins, (edge for edge in graph.edges if edge.role != "error"))
    return bool(origins & feeding) or any(each.many for name in feeding - below for each in graph.nodes[name].outlets)


def _normal_flow(draft: Draft, edges: Sequence[Edge]) -> set[str]:
    """The nodes that can run with no failure: not those that need an input which only a recovery path sends."""
    while True:
        names = reachable([START], edges)
        fed = {(edge.target, edge.param) for edge in edges if edge.source in names}
        nodes = (draft.nodes[name] for name in names - {START, END})
        starved = {
            n.name for n in nodes for port in n.inputs if port.mode != "optional" and (n.name, port.name) not in fed
        }
        if not starved:
            return names
        edges = [edge for edge in edges if edge.target not in starved]


def _region(root: Node, names: set[str], draft: Draft, edges: Sequence[Edge]) -> tuple[Region, list[Problem]]:
    inside = [edge for edge in edges if edge.source in names and (edge.target in names or edge.target == END)]
    fed = {(edge.target, edge.param) for edge in inside}
    fed_from_outside = {(e.target, e.param) for e in edges if e.source not in names and e.role != "recovery"}
    nodes: list[Node] = []
    outside: dict[str, tuple[Port, ...]] = {}
    partial: dict[str, str] = {}
    for name, node in draft.nodes.items():
        if name not in names or name == root.name:
            continue
        if missing := tuple(port for port in node.inputs if (name, port.name) not in fed):
            outside[name] = missing
        for port in node.inputs:
            cut = (name, port.name) in fed_from_outside and root.name != START
            if port.mode == "list" and cut and not _fans_out(root, name, inside, draft):
                partial[name] = port.name
        nodes.append(replace(node, inputs=tuple(port for port in node.inputs if port not in missing)))
    joins, problems = _plan(root, nodes, inside)
    return Region(joins, frozenset(inside), outside, partial), problems


def _fans_out(root: Node, collector: str, edges: Sequence[Edge], draft: Draft) -> bool:
    """Whether the recovery path makes a whole list of its own for this collector."""
    above = reachable([collector], edges, backwards=True) - {collector}
    return any(outlet.many for name in above for outlet in draft.nodes.get(name, root).outlets)


def _plan(root: Node, nodes: Sequence[Node], edges: Sequence[Edge]) -> tuple[JoinPlan | None, list[Problem]]:
    has_joins = any(node.is_join for node in nodes)
    has_writes = any(node.writes for node in nodes)
    if not has_joins and not has_writes:
        return None, []
    from graphflow.graph.joins import plan_joins, write_conflicts

    joins, problems = plan_joins(root, nodes, edges) if has_joins else (None, [])
    return joins, problems or (write_conflicts(root, nodes, edges) if has_writes else [])
