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
from graphflow.graph.joins.placement import Placement, place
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
    placement, problems = _arrange(wiring)
    if placement is None:
        return None, problems
    watches = Watches(wiring, placement)
    if problems := Refusals(wiring, placement, watches).find():
        return None, problems
    return JoinPlan(wiring, placement, watches), []


def write_conflicts(root: Node, nodes: Sequence[Node], edges: Sequence[Edge]) -> list[Problem]:
    """The keys of `Node.writes` that are written from parallel branches or under a fan-out."""
    wiring = lay_channels(root, nodes, edges)
    placement, _ = _arrange(wiring)
    # Without settled joins there is no saying what runs in parallel, and `plan_joins` reports why.
    return racing_writes(wiring, placement) if placement and not placement.unsettled else []


def _arrange(wiring: Wiring) -> tuple[Placement | None, list[Problem]]:
    history = Availability(wiring)
    if problems := never_started(wiring, history):
        return None, problems
    wiring.cycle = cycles(dependencies(wiring))
    lower_feedback(wiring, history)
    if wiring.feedback:
        history = Availability(wiring)
        if problems := never_started(wiring, history):
            return None, problems
        wiring.cycle = cycles(dependencies(wiring))
    add_rounds(wiring)
    mark_repeats(wiring)
    wiring.connect()
    if wiring.cycle:
        wiring.cycle = cycles(dependencies(wiring))
    return place(wiring, history), []
