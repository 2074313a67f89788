"""Pass 5: for each input that is not a trigger, work out which steps can still send to it.

At run time an input is complete when no such step is live within the pass through its key. That count is all the
waiting there is: nobody has to say how many events to expect.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from graphflow.graph.joins.placement import Placement
from graphflow.graph.joins.repetition import Marked
from graphflow.graph.joins.search import spread
from graphflow.graph.joins.wiring import Input, Step, Vertex, Wiring


class Watch(NamedTuple):
    """The events that come on `channel` within one pass through `key`. Inputs that wait for the same share one."""

    number: int
    key: Vertex
    channel: Vertex
    is_list: bool


class Watches:
    """Sets of watches are held as bits, by their numbers."""

    def __init__(self, wiring: Wiring, placement: Placement) -> None:
        self.all: list[Watch] = []
        self.awaited: dict[Step, list[tuple[Input, Watch]]] = {}
        known: dict[tuple[Vertex, Vertex, bool], Watch] = {}
        for step in wiring.steps:
            own = placement.own_input(step)
            for each in step.inputs:
                if each is not own:
                    what = (placement.key(step, each), each.channel, each.mode == "list")
                    if what not in known:
                        known[what] = Watch(len(self.all), *what)
                        self.all.append(known[what])
                    self.awaited.setdefault(step, []).append((each, known[what]))

        self.on: dict[Vertex, int] = defaultdict(int)
        self.keyed_at: dict[Vertex, int] = defaultdict(int)
        self.lists = 0
        for watch in self.all:
            self.on[watch.channel] |= 1 << watch.number
            self.keyed_at[watch.key] |= 1 << watch.number
            self.lists |= watch.is_list << watch.number
        tree = placement.tree
        self.reach = spread(tree.flow_order[::-1], tree.before, self.on, self.keyed_at)
        """The watches that can still get an event once a vertex has been passed."""
        self.starts = self._where_lists_start(placement)
        """The lists that are at least `[]` once a vertex has been passed."""

    def _where_lists_start(self, placement: Placement) -> dict[Vertex, int]:
        """At a fan-out or loop that they lie in, and at a node that sends their events singly."""
        starts: dict[Vertex, int] = defaultdict(int)
        if not self.lists:
            return starts
        batches = [vertex for vertex in placement.tree.downward if vertex.kind == "batch"]
        for batch in batches:
            starts[batch] = self.reach[batch] & self.lists
        under_batch = Marked(placement.tree, set(batches))
        for watch in (watch for watch in self.all if watch.is_list):
            loops = [head for head in placement.repetition.loops_around(watch.channel) if head is not watch.key]
            senders = [wire.source for wire in watch.channel.wires if not wire.source.node.outlets[wire.outlet].many]
            for vertex in (*loops, *senders):
                if self.reach[vertex] >> watch.number & 1 and not under_batch.between(watch.key, vertex):
                    starts[vertex] |= 1 << watch.number
        return starts

    def fed_by(self, vertex: Vertex) -> int:
        """The watches, open already, that can get an event from work which is on its way to this vertex."""
        return self.reach[vertex] & ~self.keyed_at[vertex] if vertex in self.keyed_at else self.reach[vertex]
