"""Makes the drawing from a compiled graph."""

from __future__ import annotations

import inspect
import re
from collections import Counter, defaultdict
from pathlib import PurePath
from typing import Any

from graphflow.engine.secrets import MASK
from graphflow.graph.model import END, SEPARATOR, START, Edge, Graph, Node
from graphflow.graph.text import type_names
from graphflow.visualize.agent_view import View, view_of
from graphflow.visualize.drawing import Direction, Drawing, DrawnEdge, DrawnNode, Style, edge_name
from graphflow.visualize.layers import rank_nodes
from graphflow.visualize.privacy import Censor, names_secret
from graphflow.visualize.wires import Wire, wires_of
from graphflow.visualize.words import duration, in_locale, printable, words_for

MAX_NODES = 100_000
"""Sub-graphs are not opened past this many nodes. A graph that is used in many places counts each time."""
_LABELLED_ERRORS = 2
"""A handler for a whole graph has an edge from every node, and they all say the same."""
_NOT_FOR_IDS = re.compile(r"[^A-Za-z0-9]+")


class Sketch:
    """One drawing in the making. With `details` each node says what it takes and sends, and where it is written."""

    def __init__(self, locale: str | None, plumbing: bool, details: bool) -> None:
        self._locale, self._plumbing, self._details = locale, plumbing, details
        self._words = words_for(locale)
        self._nodes: list[DrawnNode] = []
        self._edges: list[DrawnEdge] = []
        self._ids: Counter[str] = Counter()
        self._hidden: dict[str, Node] = {}
        self._notes: dict[str, None] = {}
        self._censor = Censor()

    def draw(self, graph: Graph, depth: int | None, direction: Direction | None) -> Drawing:
        wanted = graph.nesting if depth is None else min(depth, graph.nesting)
        possible = _depth_that_fits(graph, wanted)
        self._censor.learn([each.config for each in graph.graphs()])
        self._add_graph(graph, None, possible)
        # An agent's tools stack up in one layer, which reads well only as a column.
        direction = direction or ("right" if "agent" in graph.meta else "down")
        notes = [*self._notes, self._words["collapsed"]] if possible < wanted else list(self._notes)
        parts = self._nodes, self._edges, direction, self._words, notes, self._hidden, self._censor
        return Drawing(printable(graph.name), *parts)

    def _add_graph(self, graph: Graph, parent: DrawnNode | None, depth: int) -> None:
        prefix = parent.name + SEPARATOR if parent else ""
        view = View(set(), wires_of(graph, ())) if self._plumbing else view_of(graph, self._words, parent is not None)
        self._hidden.update((prefix + name, graph.nodes[name]) for name in view.hidden)
        if view.note:
            self._notes[view.note] = None
        names = [START] * view.shows_start + [name for name in graph.nodes if name not in view.hidden] + view.hubs
        names += [END] * any(wire.target == END for wire in view.wires)
        ranks = rank_nodes(names, view.wires)
        recoveries: defaultdict[str, list[Edge]] = defaultdict(list)
        for wire in view.wires:
            if wire.role == "recovery":
                recoveries[wire.source] += (path[0] for path in wire.paths)
        ids = {}
        for name in names:
            node = graph.nodes.get(name)
            kind = node.kind if node else {START: "start", END: "end"}.get(name, "hub")
            label = in_locale(node.label or view.labels.get(name, name), self._locale) if node else self._words[kind]
            ids[name] = self._new_id(prefix + name + "_hub" * (kind == "hub"))
            drawn = DrawnNode(ids[name], prefix + name, printable(label), kind, parent.id if parent else None)
            drawn.rank = ranks[name]
            self._nodes.append(drawn)
            if node:
                drawn.marks = self._marks(node) + ((view.marks[name],) if name in view.marks else ())
                drawn.ports, drawn.leaving = node.inputs, tuple(recoveries.get(name, ()))
                drawn.details = self._describe(node) if self._details else {}
                if node.graph and depth:
                    drawn.is_open = True
                    self._add_graph(node.graph, drawn, depth - 1)
        joins = _joins(graph, view.wires)
        caught = Counter(wire.target for wire in view.wires if wire.role == "error")
        for wire in view.wires:
            ways = [*wire.paths, *wire.returns]
            keys = {(prefix + e.source, prefix + e.target, e.event.__name__): None for path in ways for e in path}
            ends = f"e{len(self._edges)}", ids[wire.source], ids[wire.target]
            label = self._label(graph, wire.paths[0][0]) if wire.label is None else wire.label
            if wire.role == "error" and caught[wire.target] > _LABELLED_ERRORS:
                caught[wire.target] -= 1
                label = ""
            edge = DrawnEdge(*ends, label, _style(graph, wire, joins), tuple(keys), wire.possible)
            edge.both, edge.back = bool(wire.returns), wire.back
            # A call and its result count once.
            counted = wire.paths if edge.style == "call" else ways
            edge.hops = tuple({(edge_name(prefix, path[0]), edge_name(prefix, path[-1])) for path in counted})
            self._edges.append(edge)

    def _new_id(self, name: str) -> str:
        """Made from the name, so that a new node changes no other line. The prefix keeps clear of keywords."""
        stem = "n_" + _NOT_FOR_IDS.sub("_", name)[-80:].strip("_")
        self._ids[stem] += 1
        return stem if self._ids[stem] == 1 else f"{stem}__{self._ids[stem]}"

    def _label(self, graph: Graph, edge: Edge) -> str:
        # A request with several answers has them all in its name, and the edges after its wait say them again.
        text = edge.event.__name__.partition("[Union[")[0]
        if _fans_out(graph, edge):
            text = self._words["each"].format(text)
        elif _collects(graph, edge):
            text = self._words["all"].format(text)
        condition = edge.guard.text if edge.guard else self._words["otherwise"] if edge.otherwise else ""
        if edge.guard and any(map(names_secret, edge.guard.fields or ())):
            condition = ", ".join(f"{name} = {MASK}" for name in edge.guard.fields or ())
        return printable(f"{text} [{self._censor.text(condition)}]" if condition else text)

    def _marks(self, node: Node) -> tuple[str, ...]:
        policy = node.policy
        values = {
            "retry": policy.retry and policy.retry.attempts > 1 and [policy.retry.attempts],
            "timeout": policy.timeout and [duration(policy.timeout)],
            "max_executions": policy.max_executions and [policy.max_executions],
            "concurrency": policy.concurrency and [policy.concurrency],
            "max_in_flight": policy.max_in_flight and [policy.max_in_flight],
            "rate": policy.rate and [policy.rate.count, duration(policy.rate.per)],
        }
        marks = [self._words[key].format(*value) for key, value in values.items() if value]
        if not policy.stop_on_error:
            marks.append(self._words["tolerant"] + ("" if policy.max_failures is None else f" {policy.max_failures}×"))
        return tuple(marks)

    def _describe(self, node: Node) -> dict[str, str]:
        forms = {"one": "{}", "optional": "{} | None", "list": "list[{}]"}
        outlets = [forms["list" if many else "one"].format(type_names(types)) for types, many in node.outlets]
        returns = (" and ".join(outlets[index] for index in together) or "None" for together in node.returns)
        described = node.description and in_locale(node.description, self._locale)
        docstring = inspect.getdoc(node.body.call) if node.body and inspect.isroutine(node.body.call) else None
        details = {
            "description": self._censor.text(described or docstring or ""),
            "inputs": "\n".join(
                f"{name}: {forms[mode].format(type_names(types))}" for name, types, mode in node.inputs
            ),
            "outputs": "\n".join(returns),
            "policy": "\n".join(self._marks(node)),
            "writes": ", ".join(node.writes),
            # Only the end of the path: the rest differs from machine to machine, and names its owner.
            "source": f"{'/'.join(PurePath(node.source.file).parts[-2:])}:{node.source.line}",
        }
        if node.kind == "tool" and (tool := node.meta.get("tool")):
            details["inputs"] = _arguments(tool)
        return {
            key: "\n".join(printable(line, None) for line in text.splitlines()) for key, text in details.items() if text
        }


def _arguments(tool: Any) -> str:
    """A tool's own parameters, which say more than the event that carries them. A default could be a secret."""
    if not inspect.isroutine(function := getattr(tool, "func", None)):
        return "\n".join((tool.parameters or {}).get("properties", ()))
    parameters = inspect.signature(function).parameters.values()
    return "\n".join(str(each.replace(default=each.empty)) for each in parameters)


def _depth_that_fits(graph: Graph, wanted: int) -> int:
    level, total = Counter([graph]), 0
    for depth in range(wanted + 1):
        total += sum(len(each.nodes) * uses for each, uses in level.items())
        if total > MAX_NODES:
            return max(depth - 1, 0)
        inner: Counter[Graph] = Counter()
        for each, uses in level.items():
            for node in each.nodes.values():
                if node.graph:
                    inner[node.graph] += uses
        level = inner
    return wanted


def _fans_out(graph: Graph, edge: Edge) -> bool:
    source = graph.nodes.get(edge.source)
    return source is not None and any(many and edge.output in types for types, many in source.outlets)


def _collects(graph: Graph, edge: Edge) -> bool:
    target = graph.nodes.get(edge.target)
    return target is not None and any(name == edge.param and mode == "list" for name, _, mode in target.inputs)


def _joins(graph: Graph, wires: list[Wire]) -> set[tuple[str, str]]:
    """The parameters at which branches meet. An input that only a loop fills does not make its node a join."""
    fed: defaultdict[str, set[str]] = defaultdict(set)
    lists = set()
    for wire in wires:
        for edge in wire.edges if not wire.back else ():
            fed[edge.target].add(edge.param)
            if _collects(graph, edge):
                lists.add((edge.target, edge.param))
    return lists | {(name, param) for name, params in fed.items() if len(params) > 1 for param in params}


def _style(graph: Graph, wire: Wire, joins: set[tuple[str, str]]) -> Style:
    if wire.role != "flow":
        return wire.role
    if wire.returns:
        return "call"
    if _fans_out(graph, wire.paths[0][0]) and wire.target != END:
        return "fanout"
    if wire.back:
        return "loop"
    return "join" if any((edge.target, edge.param) in joins for edge in wire.paths[0]) else "flow"
