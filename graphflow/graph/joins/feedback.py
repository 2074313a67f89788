"""Pass 2: turn feedback into an ordinary loop.

An optional or list input is feedback if it can only come after its node has run. The nodes that take it get a
required hidden input in its place. A hidden `seed` step sends that once, empty; a hidden `gate` step waits for
the feedback and sends it again. After this pass no node waits for its own consequences, unless the flow is wrong.
"""

from __future__ import annotations

from collections import defaultdict

from graphflow.graph.joins.availability import Availability, Needs, required
from graphflow.graph.joins.search import walk
from graphflow.graph.joins.wiring import Feedback, Input, Mode, Step, Vertex, Wire, Wiring

_Groups = dict[tuple[Step, ...], list[Vertex]]
"""For the nodes that go round together, the channels on which their feedback comes."""


def lower_feedback(wiring: Wiring, history: Availability) -> None:
    cycle = wiring.cycle
    if not any(step.channels("optional", "list") for step in wiring.steps if step in cycle):
        return
    # A list that is not feedback is needed like a required input, and knowing that can reveal more feedback.
    groups = _find_feedback(wiring, history, cycle)
    back = {(step, channel) for steps, channels in groups.items() for step in steps for channel in channels}
    if any((step, channel) not in back for step in wiring.steps for channel in step.channels("list")):
        needs: Needs = lambda step: required(step) + [c for c in step.channels("list") if (step, c) not in back]  # noqa: E731
        groups = _find_feedback(wiring, Availability(wiring, needs), cycle)
    for number, (takers, channels) in enumerate(groups.items()):
        _add_loop(wiring, takers, channels, f"round {number}")


def _find_feedback(wiring: Wiring, history: Availability, cycle: dict[Vertex, int]) -> _Groups:
    takers: dict[Vertex, list[Step]] = defaultdict(list)
    suspects: dict[Vertex, list[Step]] = defaultdict(list)
    for step in wiring.steps:
        for channel in dict.fromkeys(step.channels()):
            takers[channel].append(step)
            if step in cycle and cycle[step] == cycle.get(channel) and channel not in history.needs(step):
                suspects[channel].append(step)

    def leads_to(step: Step, channel: Vertex) -> bool:
        """Whether the channel follows from this very run of the step, and not just from a new round around it."""
        needed = history.needs(step)

        def onward(vertex: Vertex) -> list[Vertex]:
            found = [wire.route[-1] for wire in vertex.wires] if isinstance(vertex, Step) else takers[vertex]
            return [other for other in found if cycle.get(other) == cycle[step] and other not in needed]

        return channel in walk([step], onward)

    groups: _Groups = defaultdict(list)
    for channel, steps in suspects.items():
        early = history.without(set(steps), [channel, *(each for step in steps for each in step.channels())])
        if channel in early:
            continue
        # Of two writers that stand in for each other, neither is needed for the feedback to come, but one of them is.
        openers = {
            step
            for step in steps
            if not early.isdisjoint(step.channels())
            and early.issuperset(history.needs(step))
            and leads_to(step, channel)
        }
        follows_openers = bool(openers) and not history.without(openers, [channel])
        found = [s for s in steps if (follows_openers if s in openers else not history.without({s}, [channel]))]
        if found:
            groups[tuple(found)].append(channel)
    return groups


def _add_loop(wiring: Wiring, takers: tuple[Step, ...], channels: list[Vertex], name: str) -> None:
    seed, gate = Step(node=takers[0].node, role="seed"), Step(node=takers[0].node, role="gate")
    loop = Feedback({}, seed, gate, Vertex("channel"))
    for step in (seed, gate):
        step.wires.append(Wire(step, 0, None, [loop.channel]))
    this_round = Input(name, "one", (), loop.channel, seed.wires + gate.wires)
    awaited: dict[tuple[Vertex, Mode], Input] = {}
    for step in takers:
        loop.takers[step] = []
        for each in [each for each in step.inputs if each.channel in channels and each.mode != "one"]:
            stand_in = Input(f"{step.node.name}.{each.name}", each.mode, each.types, each.channel, each.wires)
            loop.takers[step].append((each, awaited.setdefault((each.channel, each.mode), stand_in)))
            step.inputs.remove(each)
        step.inputs.append(this_round)
    gate.inputs = list(awaited.values())
    if gate.channels("list"):  # so that a list of feedback is that of one round
        gate.inputs.append(this_round)
    wiring.steps += [seed, gate]
    wiring.feedback.append(loop)
