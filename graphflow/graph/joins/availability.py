"""Which events can come at all, and in what order, when a node runs only once its required inputs are there."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable

from graphflow.graph.joins.search import walk
from graphflow.graph.joins.wiring import Step, Vertex, Wiring

Needs = Callable[[Step], list[Vertex]]
"""The channels without which a step cannot run. If there are none, any one of its inputs will do."""


def required(step: Step) -> list[Vertex]:
    return step.channels("one")


class Availability:
    """One possible history of the graph, in which every branch is taken. `time` orders its steps and channels."""

    def __init__(self, wiring: Wiring, needs: Needs = required) -> None:
        self.needs = needs
        self.senders: dict[Vertex, list[Step]] = defaultdict(list)
        for wire in wiring.wires():
            self.senders[wire.route[-1]].append(wire.source)
        seeds = [loop.seed for loop in wiring.feedback]
        self.time = self._play(wiring.steps, [wiring.root, *seeds])

    def _play(self, steps: Iterable[Step], given: Iterable[Vertex]) -> dict[Vertex, int]:
        takers: dict[Vertex, list[Step]] = defaultdict(list)
        unseen: dict[Step, set[Vertex]] = {}
        unmet: dict[Step, set[Vertex]] = {}
        for step in steps:
            unseen[step], unmet[step] = set(step.channels()), set(self.needs(step))
            for channel in unseen[step]:
                takers[channel].append(step)
        time: dict[Vertex, int] = {}
        # A step that lacks only optional inputs goes last, so that these come before it whenever they can.
        complete, partial = deque(given), deque[Vertex]()
        while complete or partial:
            vertex = (complete or partial).popleft()
            if vertex in time:
                continue
            time[vertex] = len(time)
            if isinstance(vertex, Step):
                complete.extend([wire.route[-1] for wire in vertex.wires])
            for step in takers.get(vertex, ()):
                unseen[step].discard(vertex)
                unmet[step].discard(vertex)
                if not unmet[step]:
                    (partial if unseen[step] else complete).append(step)
        return time

    def without(self, absent: Collection[Step], channels: Iterable[Vertex]) -> set[Vertex]:
        """Those of the channels on which an event can come even if the `absent` steps never run."""
        asked = [channel for channel in channels if channel in self.time]
        cut = min((self.time[step] for step in absent if step in self.time), default=len(self.time))

        def causes(vertex: Vertex) -> Iterable[Vertex]:
            if self.time.get(vertex, -1) < cut:  # it came before any of them, or never comes
                return ()
            if isinstance(vertex, Step):
                return self.needs(vertex) or vertex.channels()
            return [step for step in self.senders[vertex] if step not in absent]

        region = [vertex for vertex in walk(asked, causes) if vertex in self.time]
        steps = [vertex for vertex in region if isinstance(vertex, Step)]
        came = self._play(steps, [vertex for vertex in region if self.time[vertex] < cut])
        return {channel for channel in asked if channel in came}
