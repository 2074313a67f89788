"""Plans, at compile time, how the inputs of each join are matched. `docs/joins.md` has the rules.

The passes, in order, each in a file of its own:

1. `channels`   gives each edge a route, so that inputs which receive the same events share a channel
2. `feedback`   turns inputs that can only come after their node has run into an ordinary loop
3. `rounds`     marks where a collector's loop starts a round
4. `placement`  hangs each node under one trigger and gives its other inputs a key, using `tree` and `repetition`
5. `watches`    works out which nodes can still send to each of those inputs
6. `refusals`   reports what cannot work or would be a guess
7. `routing`    writes the `tables` that `graphflow.engine.matching` follows
"""

from __future__ import annotations

from collections.abc import Sequence

from graphflow.graph.joins.availability import Availability
from graphflow.graph.joins.channels import lay_channels, mark_repeats
from graphflow.graph.joins.feedback import lower_feedback
from graphflow.graph.joins.placement import place
from graphflow.graph.joins.plan import JoinPlan
from graphflow.graph.joins.refusals import Refusals, never_started
from graphflow.graph.joins.rounds import add_rounds
from graphflow.graph.joins.search import cycles, dependencies
from graphflow.graph.joins.watches import Watches
from graphflow.graph.joins.wiring import Wiring
from graphflow.graph.joins.writes import racing_writes
from graphflow.graph.model import Edge, Node
from graphflow.graph.problems import Problem

__all__ = ["JoinPlan", "plan_joins", "write_conflicts"]


def plan_joins(root: Node, nodes: Sequence[Node], edges: Sequence[Edge]) -> tuple[JoinPlan | None, list[Problem]]:
    """The plan, or else every problem found. `nodes` are in the order of declaration, and `root` leads to all."""
    wiring = lay_channels(root, nodes, edges)
    history = _lower(wiring)
    if problems := never_started(wiring, history):
        return None, problems
    placement = place(wiring, history)
    watches = Watches(wiring, placement)
    if problems := Refusals(wiring, placement, watches).find(history):
        return None, problems
    return JoinPlan(wiring, placement, watches), []


def write_conflicts(root: Node, nodes: Sequence[Node], edges: Sequence[Edge]) -> list[Problem]:
    """The keys of `Node.writes` that are written from parallel branches or under a fan-out."""
    wiring = lay_channels(root, nodes, edges)
    history = _lower(wiring)
    # While the joins are wrong there is no saying what runs in parallel, and `plan_joins` reports why.
    if never_started(wiring, history) or (placement := place(wiring, history)).unsettled:
        return []
    return racing_writes(wiring, history, placement)


def _lower(wiring: Wiring) -> Availability:
    """Add the hidden steps and vertices, and link everything up."""
    history = Availability(wiring)
    if any(step not in history.time for step in wiring.steps):
        return history
    wiring.cycle = cycles(dependencies(wiring))
    lower_feedback(wiring, history)
    if wiring.feedback:
        history = Availability(wiring)
        wiring.cycle = cycles(dependencies(wiring))
    add_rounds(wiring)
    mark_repeats(wiring)
    wiring.connect()
    if wiring.cycle and any(vertex.kind in ("round", "twice") for vertex in wiring.vertices):
        wiring.cycle = cycles(dependencies(wiring))
    return history
