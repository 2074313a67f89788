"""Pass 3: mark where a collector's loop starts a round.

In `plan -> list[Task]`, `work`, `judge(list[Result]) -> list[Task]`, the judge collects one round. So the place where
its loop comes back in needs a vertex that is passed once for the whole round: in front of the fan-out, and out of the
way of inner loops (a task that retries itself) that come back to the same channel.
"""

from __future__ import annotations

from collections import defaultdict

from graphflow.graph.joins.search import cycles, dependencies, walk
from graphflow.graph.joins.wiring import Step, Vertex, Wire, Wiring


def add_rounds(wiring: Wiring) -> None:
    cycle = wiring.cycle
    if not any(step.channels("list") for step in wiring.steps if step in cycle):
        return
    passing: dict[Vertex, list[Wire]] = defaultdict(list)
    for wire in wiring.wires():
        for vertex in wire.route:
            if vertex.kind == "channel" and vertex in cycle:
                passing[vertex].append(wire)
    meetings = {channel: wires for channel, wires in passing.items() if _is_meeting(channel, wires)}
    if not meetings:
        return
    inner = cycles(dependencies(wiring, lists=False))
    entering: dict[Vertex, list[Wire]] = {}
    for channel, wires in meetings.items():
        outer = [wire for wire in wires if channel not in inner or inner.get(wire.source) != inner[channel]]
        if any(cycle.get(wire.source) == cycle[channel] for wire in outer):
            entering[channel] = outer
    _insert(entering)


def _is_meeting(channel: Vertex, wires: list[Wire]) -> bool:
    """Whether wires come into the channel from more than one side."""
    sides = set()
    for wire in wires:
        previous = wire.route[: wire.route.index(channel)][-1:]
        sides.add(previous[0] if previous and previous[0].kind == "channel" else (wire.source, wire.outlet))
    return len(sides) > 1


def _insert(entering: dict[Vertex, list[Wire]]) -> None:
    # One list is one round, whichever channels its items go to, so channels fed by the same list share the vertex.
    linked: dict[Vertex, list[Vertex]] = defaultdict(list)
    for channel, wires in entering.items():
        for batch in (wire.route[0] for wire in wires if wire.route[0].kind == "batch"):
            linked[channel].append(batch)
            linked[batch].append(channel)
    rounds: dict[Vertex, Vertex] = {}
    for channel in entering:
        if channel not in rounds:
            rounds.update(dict.fromkeys(walk([channel], linked.__getitem__), Vertex("round")))

    lists: dict[tuple[Step, int], Vertex] = {}
    singles: dict[Wire, set[Vertex]] = defaultdict(set)
    for channel, wires in entering.items():
        for wire in wires:
            if wire.route[0].kind == "batch":
                lists[wire.source, wire.outlet] = rounds[channel]
            else:
                singles[wire].add(channel)
    for (source, outlet), vertex in lists.items():
        for wire in source.wires:
            if wire.outlet == outlet:
                wire.route.insert(0, vertex)
    for wire, channels in singles.items():
        route = [step for vertex in wire.route for step in (rounds[vertex] if vertex in channels else vertex, vertex)]
        wire.route = list(dict.fromkeys(route))
