"""Pass 6: refuse what cannot work or would be a guess, and say how to write it instead."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from graphflow.graph.joins.availability import Availability
from graphflow.graph.joins.exclusions import Prerequisites, exclude
from graphflow.graph.joins.placement import Doubt, Placement
from graphflow.graph.joins.search import cycles, members
from graphflow.graph.joins.watches import Watches
from graphflow.graph.joins.wiring import Feedback, Input, Step, Vertex, Wiring
from graphflow.graph.joins.wording import Wording, annotation, listed, name_of
from graphflow.graph.problems import Problem
from graphflow.graph.text import type_names


def problem(step: Step, message: str, fix: str) -> Problem:
    return Problem(step.node.name, step.node.source, f"{step.node.name} {message}", fix)


def never_started(wiring: Wiring, history: Availability) -> list[Problem]:
    """Nodes whose inputs can only come after they have run. Nodes that are merely behind these are not listed."""
    stuck = [step for step in wiring.steps if step not in history.time]
    missing = {
        step: [each for each in step.inputs if each.channel not in history.time and each.channel in needed]
        for step in stuck
        for needed in [history.needs(step) or step.channels()]
    }
    cycle = cycles(
        arc
        for step, inputs in missing.items()
        for each in inputs
        for arc in [(each.channel, step), *((sender, each.channel) for sender in history.senders[each.channel])]
    )
    found = []
    approached = [step for step in stuck if not history.time.keys().isdisjoint(step.channels())]
    for step in [step for step in approached if step in cycle] or approached:
        first = next((each for each in missing[step] if cycle.get(each.channel) == cycle.get(step)), missing[step][0])
        names, senders = type_names(first.types), listed(map(name_of, history.senders[first.channel]), "or")
        message = f"needs {names} from {senders}, which can only come after {step.node.name} has run, so it never runs."
        fix = f"Take {names} | None, so that it runs first with None, or send a first {names} from outside the loop."
        found.append(problem(step, message, fix))
    return found


class Refusals:
    def __init__(self, wiring: Wiring, placement: Placement, watches: Watches) -> None:
        self._wiring, self._placement, self._watches = wiring, placement, watches
        self._tree, self._repetition = placement.tree, placement.repetition
        self._noun = Wording(wiring, placement).noun

    def find(self, history: Availability) -> list[Problem]:
        """A loop that is knotted gets one problem, since all else that seems wrong in it follows from that."""
        placement, cycle = self._placement, self._wiring.cycle
        knots: dict[int | None, list[Step]] = defaultdict(list)
        for step in placement.unsettled or self._waiting_in_a_circle():
            knots[cycle.get(step)].append(step)
        found = [self._knot(steps) for steps in knots.values()]
        if placement.unsettled:
            return found
        sound = {step for step in self._wiring.steps if step not in cycle or cycle[step] not in knots}
        found += [self._doubt(doubt) for doubt in placement.doubts if doubt.step in sound]
        doubted = {doubt.step for doubt in placement.doubts}
        clashes = Prerequisites(self._repetition).clashes(sorted(self._watches.awaited, key=history.time.__getitem__))
        for step in self._watches.awaited:
            if step in sound and step not in doubted:
                found += [*self._cross_products(step), *self._exclusions(step, clashes.get(step))]
        return list(dict.fromkeys(found))

    def _doubt(self, doubt: Doubt) -> Problem:
        step, takes = doubt.step, f"takes {annotation(doubt.input)}"
        if doubt.kind == "first round":
            (head,) = doubt.vertices
            names = type_names(head.types) or "its first round"
            senders = listed(name_of(wire.source) for wire in head.wires if not self._tree.covers(head, wire.source))
            return problem(
                step,
                f"{takes} round by round, but its first round has parallel senders: {names} comes from {senders}.",
                f"Merge them first: give each its own event type, and let one node take those and send {names}.",
            )
        levels = [self._noun(fan) for fan in reversed(doubt.vertices)]
        if doubt.kind == "loop level":
            one_per_item = not self._repetition.fans.between(doubt.vertices[0], doubt.input.channel)
            if one_per_item and (verdict := self._verdict_to_items(step)):
                return verdict
            return problem(
                step,
                f"{takes} in a loop that comes back in under the fan-out of {levels[-1]}, "
                f"so it is unclear whether a round is that of one {levels[-1]} or of all.",
                f"Add a {levels[-1]} parameter for a loop per {levels[-1]}, or loop back to before the fan-out.",
            )
        count = {2: "two", 3: "three"}.get(len(levels), str(len(levels)))
        above = self._tree.upward(self._tree.parent[doubt.vertices[-1]])
        whole = next((each for each in above if each.kind in ("channel", "filter") and each.types), None)
        in_all = f", or a {type_names(whole.types)} parameter for one list in all" if whole else ""
        return problem(
            step,
            f"{takes}, which is under {count} fan-outs ({', then '.join(levels)}).",
            f"Add a {levels[-2]} parameter for one list per {levels[-2]}{in_all}.",
        )

    def _cross_products(self, step: Step) -> Iterator[Problem]:
        for each, watch in self._watches.awaited[step]:
            if each.mode != "list" and (fan := next(self._repetition.fans.upward(each.channel, watch.key), None)):
                if (step.role == "gate" or not each.types) and (verdict := self._verdict_to_items(step)):
                    yield verdict
                    continue
                names, trigger = type_names(each.types) or "feedback", self._placement.triggers[step]
                crossed = self._repetition.fans.between(watch.key, trigger)
                clash = "a cross product of two fan-outs" if crossed else "there can be many to choose from"
                yield problem(
                    step,
                    f"runs once per {self._noun(trigger)} and takes one {names}, "
                    f"but that comes once per item of a separate fan-out ({self._noun(fan)}): {clash}.",
                    f"Take list[{names}] to get them all, or send the combinations that you want from one node.",
                )

    def _exclusions(self, step: Step, clash: tuple[Input, Input] | None) -> Iterator[Problem]:
        trigger, own = self._placement.triggers[step], self._placement.own_input(step)
        sides = [type_names(each.types) or self._noun(each.channel) for each in clash or ()]
        for each, _ in self._watches.awaited[step]:
            if each.mode != "list" and each.types and exclude(self._repetition, trigger, each.channel):
                if each.mode == "optional":
                    yield self._always_none(step, each)
                elif not sides:
                    sides = [
                        type_names(own.types) if own and own.types else self._noun(trigger),
                        type_names(each.types),
                    ]
        if sides:
            one, other = sides
            yield problem(
                step,
                f"needs both {one} and {other}, which lie on branches that exclude each other, so it never runs.",
                f"Take one input, {one} | {other}, or make them optional: {one} | None and {other} | None.",
            )

    def _always_none(self, step: Step, optional: Input) -> Problem:
        trigger, names = self._placement.triggers[step], type_names(optional.types)
        takes = f"takes {annotation(optional)}, which is always None"
        if any(self._repetition.has_left(head, trigger) for head in self._repetition.loops_around(optional.channel)):
            return problem(
                step,
                f"{takes}: it runs after the loop, and the round that ends the loop sends no {names}.",
                f"Take list[{names}] for those of all rounds; the last of the list is the latest.",
            )
        return problem(
            step,
            f"{takes}: {names} and {self._noun(trigger)} lie on branches that exclude each other.",
            f"Remove {optional.name}, or make the other inputs optional too, so that it runs after either branch.",
        )

    def _waiting_in_a_circle(self) -> list[Step]:
        """Joins that hold open an input which they wait for themselves, directly or through each other."""
        watches = self._watches
        joins = [step for step in watches.awaited if step in self._wiring.cycle]
        waiters: dict[int, list[Step]] = defaultdict(list)
        for step in joins:
            for _, watch in watches.awaited[step]:
                waiters[watch.number].append(step)
        # A depth-first search over watches, in which a watch leads to those that its waiters hold open.
        leads_to = dict.fromkeys(waiters, 0)
        for number, steps in waiters.items():
            for step in steps:
                leads_to[number] |= watches.fed_by(step)
        unseen, on_path = sum(1 << number for number in waiters), 0
        path: list[int] = []
        found: dict[Step, None] = {}
        while unseen or path:
            if onward := unseen & leads_to[path[-1]] if path else unseen:
                number = next(members(onward))
                path.append(number)
                unseen ^= 1 << number
                on_path |= 1 << number
                for back in members(leads_to[number] & on_path):
                    circle = path[path.index(back) :]
                    for awaited, held in zip(circle, [*circle[1:], back], strict=True):
                        found.update({step: None for step in waiters[awaited] if watches.fed_by(step) >> held & 1})
                    break
            else:
                on_path ^= 1 << path.pop()
        return sorted(found, key=lambda step: step.rank)

    def _loops_through(self, step: Step) -> list[Feedback]:
        cycle = self._wiring.cycle
        return [loop for loop in self._wiring.feedback if step in cycle and cycle.get(loop.gate) == cycle[step]]

    def _knot(self, steps: list[Step]) -> Problem:
        """Name the shape if it is a known one, since each has its own way round."""
        for shape in (self._verdict_to_items, self._loop_variables, self._feedback_per_branch):
            for step in steps:
                if found := shape(step):
                    return found
        step, cycle = steps[0], self._wiring.cycle
        late = [each for each in step.inputs if each.types and cycle.get(each.channel) == cycle.get(step)]
        names = listed([annotation(each) for each in late] or ["its feedback"])
        others = [each.node.name for each in steps if each.node is not step.node]
        if others:
            return problem(
                step,
                f"and {listed(others)} wait for each other: {step.node.name} takes {names}, which may still come "
                f"for as long as {listed(others, 'or')} has not run, and the same holds the other way round.",
                "Drop that input from the one that should run first, or let a later node take the outputs of both.",
            )
        return problem(
            step,
            f"waits for itself: it takes {names}, which can come both before it runs and as a result of its running.",
            "Give what comes back an event type of its own, and take that as optional or as a list.",
        )

    def _loop_variables(self, step: Step) -> Problem | None:
        cycle = self._wiring.cycle

        def is_variable(each: Input) -> bool:
            from_inside = {cycle.get(wire.source) == cycle.get(step) for wire in each.wires}
            return each.mode == "one" and bool(each.types) and from_inside == {True, False}

        variables = [type_names(each.types) for each in step.inputs if is_variable(each)]
        if len(variables) < 2:
            return None
        return problem(
            step,
            f"has more than one loop variable: {listed(variables)} each come round again, "
            "and nothing says which of them belong to the same round.",
            f"Send one event that holds {listed(variables)} as fields, both into the loop and round it.",
        )

    def _feedback_per_branch(self, step: Step) -> Problem | None:
        for one, other in combinations(self._loops_through(step), 2):
            branches = [
                [each for each in step.channels() if self._tree.covers(loop.channel, each)] for loop in (one, other)
            ]
            if all(branches) and not set(branches[0]) & set(branches[1]):
                first, second = _feedback_names(one), _feedback_names(other)
                return problem(
                    step,
                    f"joins two branches that go round separately: {one.gate.node.name} on {first} and "
                    f"{other.gate.node.name} on {second}. When one is redone, the other has no event for that round.",
                    f"Share one feedback type: let both take {first}, with a field that says which has work to do.",
                )
        return None

    def _verdict_to_items(self, step: Step) -> Problem | None:
        for loop in self._loops_through(step):
            fan = next(self._repetition.fans.upward(loop.seed), None)
            judges = [wire.source for each in loop.gate.inputs if each.types for wire in each.wires]
            in_loop = (each for each in self._wiring.steps if loop in self._loops_through(each))
            if fan and any(self._collects_across(each, fan) for each in in_loop):
                names, senders = _feedback_names(loop), listed(name_of(wire.source) for wire in fan.wires)
                return problem(
                    judges[0],
                    f"sends one {names} back to {loop.gate.node.name}, which runs once per {self._noun(fan)}, "
                    "after their results were collected: one verdict cannot go round the loop of each item.",
                    f"Let {senders} take {names} | None too, so that it sends the items again in each round.",
                )
        return None

    def _collects_across(self, step: Step, fan: Vertex) -> bool:
        """Whether it takes a list, and no input that would pin that list to one item of the fan-out."""
        pinned = any(self._tree.covers(fan, channel) for channel in step.channels("one"))
        return step.role == "node" and bool(step.channels("list")) and not pinned


def _feedback_names(loop: Feedback) -> str:
    return listed(type_names(each.types) for each in loop.gate.inputs if each.types)
