"""The planner's result: tables for the matcher, and the same decisions in words."""

from __future__ import annotations

import hashlib
from collections.abc import Container, Iterator, Sequence

from graphflow.graph.joins.placement import Placement
from graphflow.graph.joins.routing import Routing
from graphflow.graph.joins.tables import Address, Task
from graphflow.graph.joins.watches import Watches
from graphflow.graph.joins.wiring import Wiring
from graphflow.graph.joins.wording import Wording


class JoinPlan:
    """How each join of one graph is matched."""

    def __init__(self, wiring: Wiring, placement: Placement, watches: Watches) -> None:
        routing = Routing(wiring, placement, watches)
        self.root = routing.tasks[wiring.root]
        self.cells = routing.cells
        self.counters = len(watches.all) + len(routing.tasks)
        self._tasks, self._placement, self._watches = routing.tasks, placement, watches
        self._joins = {step.node.name: step for step in wiring.steps if step.role == "node" and step.node.is_join}
        self._wording = Wording(wiring, placement)

    def explain(self) -> dict[str, str]:
        """For each join, how it is matched: "once per Document; vectors: all under that Document"."""
        return {name: self._wording.explain(step) for name, step in self._joins.items()}

    def fingerprint(self, node: str) -> str:
        """Changes when the way in which this node is matched does. It is empty for a node that is not a join."""
        if node not in self._joins:
            return ""
        return hashlib.sha256(self._wording.identity(self._joins[node]).encode()).hexdigest()[:16]

    def lists_at(self, addresses: Container[Address], feeder: Task) -> Iterator[tuple[str, str, set[str]]]:
        """Each list that is kept there: its node, its parameter, and who sends the outermost items above the feeder."""
        tree = self._placement.tree
        below = next(step for step, task in self._tasks.items() if task is feeder)
        batches = [vertex for vertex in tree.upward(below) if vertex.kind == "batch"]
        for name, step in self._joins.items():
            for need in self._tasks[step].needs:
                if need.mode == "list" and (need.key, need.slot) in addresses:
                    key = self._watches.all[need.watch].key
                    outermost = [batch for batch in batches if tree.covers(key, batch)][-1:]
                    yield name, need.param, {wire.source.node.name for batch in outermost for wire in batch.wires}

    def never_triggered(self, counts: Sequence[int]) -> Iterator[tuple[Task, str]]:
        """The missing inputs of joins that got some events but not their trigger, going by the matcher's counts."""
        placement = self._placement
        weight = placement.repetition.weight
        for step in self._joins.values():
            task, own = self._tasks[step], placement.own_input(step)
            awaited = [(each, watch) for each, watch in self._watches.awaited.get(step, ()) if each.types]
            triggered = counts[~task.number]
            if not triggered and any(counts[watch.number] for _, watch in awaited):
                missing = [each for each, watch in awaited if each.mode != "optional" and not counts[watch.number]]
                yield from ((task, each.name) for each in ([own] if own and own.types else missing))
            elif own and own.types:
                # It ran, but less often than an input came that repeats just as its trigger does.
                peers = [watch for each, watch in awaited if weight(each.channel) == weight(own.channel)]
                if any(counts[watch.number] > triggered for watch in peers):
                    yield task, own.name
