"""Pass 1: give each edge a route, so that inputs which receive the same events share a channel.

Channels come from the edges and not from the types: with explicit edges one type flows in many unrelated places,
and with unions and subclasses one input receives many types.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from graphflow.graph.joins.wiring import Input, Step, Vertex, Wire, Wiring
from graphflow.graph.model import END, Edge, EventType, Node

_Sender = tuple[Step, EventType]
_Port = tuple[str, str]
_Sources = frozenset[Vertex]


def lay_channels(root: Node, nodes: Sequence[Node], edges: Sequence[Edge]) -> Wiring:
    wiring = Wiring(Step(node=root), [Step(node=node) for node in nodes])
    steps = {step.node.name: step for step in (wiring.root, *wiring.steps)}
    ranks = {name: rank for rank, name in enumerate(steps)}
    arriving: dict[_Port, list[Edge]] = defaultdict(list)
    receivers: dict[_Sender, set[_Port]] = defaultdict(set)
    for edge in edges:
        if edge.target != END:
            arriving[edge.target, edge.param].append(edge)
            receivers[steps[edge.source], edge.output].add((edge.target, edge.param))

    outlets: dict[_Sender, list[int]] = defaultdict(list)
    for step in steps.values():
        for index, outlet in enumerate(step.node.outlets):
            for each in outlet.types:
                outlets[step, each].append(index)

    # Senders that reach exactly the same inputs cannot be told apart by any join, so they share a channel.
    shared: dict[frozenset[_Port], Vertex] = defaultdict(lambda: Vertex("channel"))
    first = {sender: shared[frozenset(ports)] for sender, ports in receivers.items()}
    sources = {port: frozenset(first[steps[e.source], e.output] for e in found) for port, found in arriving.items()}
    onward = _merge_channels(sources[port] for port in sorted(sources))
    fans = _Fans(first)
    filters: dict[Hashable, Vertex] = defaultdict(lambda: Vertex("filter"))

    for step in wiring.steps:
        for port in step.node.inputs:
            found = arriving[step.node.name, port.name]
            last = []
            if any(edge.guard or edge.otherwise or edge.event is not edge.output for edge in found):
                last = [filters[frozenset(_condition(edge, port.mode == "one") for edge in found)]]
            wires = []
            for edge in found:
                source = steps[edge.source]
                route = onward[sources[step.node.name, port.name]][first[source, edge.output]] + last
                for index in outlets[source, edge.output]:
                    front = fans.front(source, index) if source.node.outlets[index].many else []
                    wires.append(Wire(source, index, edge, front + route))
                    source.wires.append(wires[-1])
            step.inputs.append(Input(port.name, port.mode, port.types, wires[0].route[-1], wires))

    def declared(wire: Wire) -> tuple[int, int, str, str]:
        assert wire.edge
        return wire.outlet, ranks[wire.edge.target], wire.edge.param, wire.edge.event.__name__

    for step in steps.values():
        step.tuples = [together for together in step.node.returns if len(together) > 1]
        # No later pass may depend on the order of parameters, or on that of edges.
        if len(step.wires) > 1:
            step.wires.sort(key=declared)
        if len(step.inputs) > 1:
            step.inputs.sort(key=lambda each: each.name)
    return wiring


def _merge_channels(wanted: Iterable[_Sources]) -> dict[_Sources, dict[Vertex, list[Vertex]]]:
    """For each set of channels that an input listens to, the way from each of them to the one in which they meet.

    A wider set is fed through the narrower ones inside it, so `A | B | C` comes after `A | B` and not beside it.
    """
    ways: dict[_Sources, dict[Vertex, list[Vertex]]] = {}
    containing: dict[Vertex, list[_Sources]] = defaultdict(list)
    for sources in sorted(dict.fromkeys(wanted), key=len):
        if len(sources) == 1:
            ways[sources] = {channel: [channel] for channel in sources}
            continue
        meeting = Vertex("channel")
        way: dict[Vertex, list[Vertex]] = {}
        inside = {other for channel in sources for other in containing[channel] if other < sources}
        for other in sorted(inside, key=lambda each: (-len(each), next(iter(ways[each].values()))[-1].rank)):
            if way.keys().isdisjoint(other):
                way.update(ways[other])
        meeting.rank = len(ways)  # only to settle ties above; `Wiring.connect` gives the real one
        ways[sources] = {channel: [*way.get(channel, [channel]), meeting] for channel in sources}
        for channel in sources:
            containing[channel].append(sources)
    return ways


class _Fans:
    """The batch and item vertices, shared by the lists that feed the same channels."""

    def __init__(self, first: dict[_Sender, Vertex]) -> None:
        self._first = first
        self._fronts: dict[frozenset[Vertex | None], list[Vertex]] = {}

    def front(self, source: Step, outlet: int) -> list[Vertex]:
        channels = frozenset(self._first.get((source, each)) for each in source.node.outlets[outlet].types)
        return self._fronts.setdefault(channels, [Vertex("batch"), Vertex("item")])


def _condition(edge: Edge, required: bool) -> Hashable:
    """Equal for two edges that are always taken together."""
    guard: Hashable = None
    if edge.guard and edge.guard.fields is not None:
        guard = repr(sorted(edge.guard.fields.items()))
    elif edge.guard:
        # A predicate may answer each edge differently. But nodes go round together only if they share their feedback.
        guard = edge if required else id(edge.guard.test)
    return edge.source, edge.output, edge.event, guard, edge.otherwise


def mark_repeats(wiring: Wiring) -> None:
    """Put a `twice` vertex where one run of a node sends several events the same way."""
    for step in (wiring.root, *wiring.steps):
        if not step.tuples:
            continue
        firsts = {wire.outlet: wire.route[0] for wire in step.wires}
        twice: dict[Vertex, Vertex] = {}
        for together in step.tuples:
            seen: set[Vertex] = set()
            for vertex in (firsts[outlet] for outlet in together if outlet in firsts):
                if vertex in seen:
                    twice.setdefault(vertex, Vertex("twice"))
                seen.add(vertex)
        for wire in step.wires:
            if wire.route[0] in twice:
                wire.route.insert(0, twice[wire.route[0]])
