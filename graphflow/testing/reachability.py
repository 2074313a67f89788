"""What a graph's shape allows, whatever its nodes compute: the ground that proofs stand on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from itertools import permutations

from graphflow.agents.tools.calls import queue
from graphflow.events import StopEvent
from graphflow.graph.endings import unwraps_result
from graphflow.graph.model import END, SEPARATOR, START, Edge, Graph, Node, related
from graphflow.graph.reach import reachable

Path = tuple[str, ...]


class Reach:
    """The nodes that can start while those in `blocked` never finish, each with a path to it.

    By default it errs towards yes: a node that it leaves out cannot start. With `plainly` it errs towards no: it uses
    no failure, no predicate, no `possible` edge, and no join that might wait for a blocked node.
    """

    def __init__(self, graph: Graph, blocked: Collection[str] = (), plainly: bool = False) -> None:
        self.started: dict[str, Path] = {}
        self._blocked = blocked
        self._plainly = plainly
        endings = self._explore(graph, "", ())
        self.completion = next((path for edge, path in endings.items() if related(edge.event, [StopEvent])), None)
        """A path to a stop."""

    def _explore(self, graph: Graph, prefix: str, entry: Path) -> dict[Edge, Path]:
        """Returns the exits that can be taken."""
        leaving: defaultdict[str, list[Edge]] = defaultdict(list)
        arriving: defaultdict[str, list[Edge]] = defaultdict(list)
        for edge in (*graph.edges, *graph.exits):
            if edge.role != "error":
                leaving[edge.source].append(edge)
                arriving[edge.target].append(edge)
        taken = dict.fromkeys(self._usable(leaving[START]), entry)
        passed = {START: entry}
        """Nodes that can be over, well or badly."""
        waiting = dict(graph.nodes)
        while True:
            count = len(waiting)
            for name, node in list(waiting.items()):
                way = self._way_in(graph, prefix, node, arriving[name], taken, passed)
                if way is None:
                    continue
                del waiting[name]
                path = self.started[prefix + name] = (*way, prefix + name)
                sent = self._ways_out(graph, prefix, node, leaving[name], path)
                taken |= sent
                can_fail = not self._plainly and (name in graph.handlers or not node.policy.stop_on_error)
                if sent or can_fail or not (node.graph or prefix + name in self._blocked):
                    passed[name] = path
            if len(waiting) == count:
                return {edge: path for edge, path in taken.items() if edge.target == END}

    def _usable(self, edges: list[Edge]) -> list[Edge]:
        if not self._plainly:
            return edges
        has_predicate = {edge.output for edge in edges if edge.guard and edge.guard.fields is None}
        plain = (edge for edge in edges if not edge.possible)
        return [edge for edge in plain if not ((edge.guard or edge.otherwise) and edge.output in has_predicate)]

    def _ways_out(self, graph: Graph, prefix: str, node: Node, edges: list[Edge], path: Path) -> dict[Edge, Path]:
        name, edges = prefix + node.name, self._usable(edges)
        sent = dict.fromkeys(edges, path)
        if node.graph is not None:
            endings = self._explore(node.graph, name + SEPARATOR, path)
            is_adapted = node.output_adapter or unwraps_result(node.graph, None)
            sent = {
                edge: way
                for ending, way in reversed(endings.items())
                for edge in edges
                if is_adapted or related(ending.event, [edge.output])
            }
        if self._plainly:
            return {} if name in self._blocked else sent
        # A tool's node also finishes when the call is refused, and a handler may send in a failed node's place.
        if "tool" in node.meta and node.graph is None:
            return sent
        if any(graph.nodes[each].outlets for each in graph.handlers.get(node.name, ())):
            return dict.fromkeys(edges, path) | sent
        return {} if name in self._blocked and "tool" not in node.meta else sent

    def _way_in(
        self, graph: Graph, prefix: str, node: Node, edges: list[Edge], taken: dict[Edge, Path], passed: dict[str, Path]
    ) -> Path | None:
        handled = [name for name, handlers in graph.handlers.items() if node.name in handlers]
        if handled:
            started = (self.started.get(prefix + name) for name in handled)
            return None if self._plainly else next(filter(None, started), None)
        ways = {edge.param: taken[edge] for edge in reversed(edges) if edge in taken}
        if "tool" in node.meta and not _is_asked_for(graph, node, edges, taken):
            return None
        required = [port.name for port in node.inputs if port.mode == "one"]
        if any(name not in ways for name in required):
            return None
        if self._plainly and len(required) < len(node.inputs):
            later = reachable([node.name], graph.edges)
            if any(
                each.param not in required and each.source not in passed and each.source not in later for each in edges
            ):
                return None
        if ways:
            return tuple(dict.fromkeys(name for way in ways.values() for name in way))
        if self._plainly:
            return None
        if any(port.mode == "optional" for port in node.inputs):
            return passed[START]
        return next((passed[name] for name in _opens_lists(graph, node) if name in passed), None)


def _is_asked_for(graph: Graph, node: Node, edges: list[Edge], taken: dict[Edge, Path]) -> bool:
    """An agent's queue only passes calls on, so it sends a tool none unless one of that tool's has come to it."""
    tool = node.meta["tool"]
    for edge in filter(taken.__contains__, edges):
        sender = graph.nodes[edge.source].body
        if getattr(sender and sender.call, "func", None) is not queue:
            return True
        for each in (each for each in graph.edges if each.target == edge.source and each in taken):
            named = each.guard.fields.get("tool") if each.guard and each.guard.fields else None
            confirmed = graph.nodes[each.source].meta.get("confirms")
            if (named or getattr(confirmed, "name", None)) in (tool.name, None):
                return True
    return False


def _opens_lists(graph: Graph, collector: Node) -> list[str]:
    """The nodes after which a collector may be given empty lists: its senders, fan-outs, and ways into loops."""
    above = reachable([collector.name], graph.edges, backwards=True)
    edges = [edge for edge in graph.edges if edge.target in above]
    looping = {name for name in above if name in successors(graph, name)}
    fans = [name for name in above - {START} if any(outlet.many for outlet in graph.nodes[name].outlets)]
    return sorted({*fans, *(edge.source for edge in edges if edge.target == collector.name or edge.target in looping)})


def successors(graph: Graph, name: str) -> set[str]:
    return reachable([edge.target for edge in graph.edges if edge.source == name], graph.edges)


def forks(graph: Graph) -> list[tuple[Edge, Edge]]:
    """The pairs of edges that one execution may both send along. A list's edge is paired with itself too."""
    pairs: list[tuple[Edge, Edge]] = []
    for node in (graph.start, *graph.nodes.values()):
        edges = [edge for edge in (*graph.edges, *graph.exits) if edge.source == node.name and edge.role != "error"]
        for together in node.returns:
            outlets = [node.outlets[index] for index in together]
            own = [edge for edge in edges if any(edge.output in outlet.types for outlet in outlets)]
            is_single = len(outlets) == 1 and not outlets[0].many
            pairs += [pair for pair in permutations(own, 2) if not (is_single and _exclude_each_other(*pair))]
            pairs += [(edge, edge) for edge in own if sum(1 + o.many for o in outlets if edge.output in o.types) > 1]
    return pairs


def _exclude_each_other(one: Edge, other: Edge) -> bool:
    if (one.otherwise and other.guard) or (other.otherwise and one.guard):
        return True
    first, second = (edge.guard and edge.guard.fields for edge in (one, other))
    return bool(first and second and any(name in second and second[name] != first[name] for name in first))


def may_follow(graph: Graph, earlier: str, later: str) -> bool:
    """Whether `later` might finish after `earlier` has, in one run. False is certain. Both are full names."""
    (first, inner_first), (second, inner_second) = _split(graph, earlier), _split(graph, later)
    if graph.handlers or second in successors(graph, first):
        return True
    # A node that needs no input can start beside the branch that was taken.
    for node in graph.nodes.values():
        if all(port.mode != "one" for port in node.inputs) and {first, second} & reachable([node.name], graph.edges):
            return True
    for one, other in forks(graph):
        if first in reachable([one.target], graph.edges) and second in reachable([other.target], graph.edges):
            return True
    inner = graph.nodes[first].graph
    if first != second or not inner_first or inner is None:
        return False
    return not inner_second or may_follow(inner, inner_first, inner_second)


def _split(graph: Graph, name: str) -> tuple[str, str]:
    if name in graph.nodes:
        return name, ""
    outer = next(each for each, node in graph.nodes.items() if node.graph and name.startswith(each + SEPARATOR))
    return outer, name[len(outer) + 1 :]
