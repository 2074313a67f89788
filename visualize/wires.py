"""One graph's edges as the lines to draw, joined up through the nodes that are left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from graphflow.graph.model import END, Edge, Graph, Node, Role


@dataclass(slots=True, eq=False)
class Wire:
    """Each of `paths` is a way from `source` to `target` along the graph's edges. `returns` are ways back."""

    source: str
    target: str
    paths: list[tuple[Edge, ...]]
    role: Role
    possible: bool
    returns: tuple[tuple[Edge, ...], ...] = ()
    back: bool = False
    label: str | None = None
    """In place of the one that its first edge would give."""

    @property
    def edges(self) -> Iterator[Edge]:
        return (edge for path in self.paths for edge in path)


def wires_of(graph: Graph, hidden: Collection[str]) -> list[Wire]:
    edges = (*graph.edges, *graph.exits)
    search = _Search(graph, hidden) if hidden else None
    wires = []
    joined: dict[tuple[str, str, Role], Wire] = {}
    for edge in edges:
        if edge.source in hidden:
            continue
        if search is None or edge.target not in hidden:
            wires.append(Wire(edge.source, edge.target, [(edge,)], edge.role, edge.possible))
            continue
        for wire in search.through(edge):
            first = joined.setdefault((wire.source, wire.target, wire.role), wire)
            if first is wire:
                wires.append(wire)
            else:
                first.paths += wire.paths
                first.possible &= wire.possible
    return wires


class _Search:
    """Follows an event through plumbing, which is taken to hand on what it is given.

    Joining every way in to every way out would draw lines that no run takes, such as one around a confirmation.
    """

    def __init__(self, graph: Graph, hidden: Collection[str]) -> None:
        self._nodes, self._hidden = graph.nodes, hidden
        self._leaving: defaultdict[str, list[Edge]] = defaultdict(list)
        self._entering: defaultdict[str, list[Edge]] = defaultdict(list)
        for edge in (*graph.edges, *graph.exits):
            self._leaving[edge.source].append(edge)
            self._entering[edge.target].append(edge)

    def through(self, first: Edge) -> Iterator[Wire]:
        """A wire to each drawn node that this edge leads to, by way of hidden nodes only."""
        source = self._nodes.get(first.source)
        ways: list[tuple[tuple[Edge, ...], Role, bool, Mapping[str, Any]]] = [
            ((first,), first.role, first.possible, {**self._asked_about(source), **_fields(first)})
        ]
        seen = set()
        for path, role, possible, known in ways:
            last = path[-1]
            if last.target not in self._hidden:
                yield Wire(first.source, last.target, [path], role, possible)
            elif (last, role, possible) not in seen and not self._waits_for_answer(last):
                seen.add((last, role, possible))
                for edge in self._onward(last):
                    is_news = edge.role == "escalation" != role and source is not None and source.graph is not None
                    if not is_news and all(known.get(name, value) == value for name, value in _fields(edge).items()):
                        way = (*path, edge), role if edge.role == "flow" else edge.role, possible or edge.possible
                        ways.append((*way, {**known, **_fields(edge)}))

    def _onward(self, edge: Edge) -> list[Edge]:
        leaving = self._leaving[edge.target]
        if all(each.target == END for each in leaving):
            return [each for each in leaving if each.event is edge.event] or leaving
        return leaving

    def _asked_about(self, node: Node | None) -> Mapping[str, Any]:
        """What the guards before a wait's hidden asker have settled."""
        askers = [edge.source for edge in self._entering[node.name]] if node and node.kind == "human" else []
        before = [edge for asker in askers if asker in self._hidden for edge in self._entering[asker]]
        return _fields(before[0]) if len(before) == 1 else {}

    def _waits_for_answer(self, edge: Edge) -> bool:
        """Whether it enters a join that also needs an answer. The line then goes by way of the wait."""
        others = (each for each in self._entering[edge.target] if each.param != edge.param)
        return any(each.source in self._nodes and self._nodes[each.source].kind == "human" for each in others)


def _fields(edge: Edge) -> Mapping[str, Any]:
    return (edge.guard and edge.guard.fields) or {}
