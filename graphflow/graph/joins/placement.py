"""Pass 4: hang each step under one trigger, and find the key of each list.

A step runs once for each pass through its trigger, so every execution has one cause and a run is a tree. The choice
depends on the tree of ancestors, which depends on the choices. So it starts from a guess and repeats until it settles.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import add, sub
from typing import Literal, NamedTuple

from graphflow.graph.joins.availability import Availability, required
from graphflow.graph.joins.exclusions import meeting_point
from graphflow.graph.joins.repetition import Marked, Repetition, Weight
from graphflow.graph.joins.search import walk
from graphflow.graph.joins.tree import Tree
from graphflow.graph.joins.wiring import Feedback, Input, Step, Vertex, Wiring


class Doubt(NamedTuple):
    """A list whose key would be a guess. `vertices` are the fan-outs in question, or where the first round starts."""

    kind: Literal["level", "loop level", "first round"]
    step: Step
    input: Input
    vertices: tuple[Vertex, ...]


@dataclass
class Placement:
    triggers: dict[Step, Vertex]
    tree: Tree
    repetition: Repetition
    list_keys: dict[tuple[Step, Input], Vertex] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    unsettled: list[Step] = field(default_factory=list)
    """Steps for which no choice holds. If there are any, the rest is only the last attempt."""

    def own_input(self, step: Step) -> Input | None:
        """The input whose event is the trigger itself, if there is one."""
        trigger = self.triggers[step]
        return next((each for each in step.inputs if each.channel is trigger and each.mode != "list"), None)

    def key(self, step: Step, awaited: Input) -> Vertex:
        """The ancestor that an input has in common with the trigger: it is matched within one pass through this."""
        if awaited.mode == "list":
            return self.tree.common(self.triggers[step], self.list_keys[step, awaited])
        return meeting_point(self.repetition, self.triggers[step], awaited.channel)


def place(wiring: Wiring, history: Availability) -> Placement:
    triggers = _first_guess(wiring, history)
    joins = [step for step in wiring.steps if len(step.inputs) != 1 or step.inputs[0].mode == "list"]
    joins.sort(key=history.time.__getitem__)
    tried: set[tuple[Vertex, ...]] = set()
    tree = Tree(wiring, triggers)
    while True:
        placement = Placement(triggers, tree, Repetition(tree))
        chosen = _Chooser(wiring, placement, joins).choose()
        moved = [step for step in joins if chosen[step] is not triggers[step]]
        if not moved:
            return placement
        triggers = triggers | chosen
        tree = Tree(wiring, triggers)
        attempt = tuple(chosen.values())
        if attempt in tried or len(tried) > 2 * len(joins) + 2 or len(tree.downward) < len(wiring.vertices):
            placement.unsettled = [step for step in moved if step not in tree.depth] or moved
            return placement
        tried.add(attempt)


def _first_guess(wiring: Wiring, history: Availability) -> dict[Step, Vertex]:
    """The input that becomes available last, or for a node that takes feedback the round of its innermost loop."""
    time, top = history.time, wiring.top
    guess = {}
    for step in wiring.steps:
        early = required(step) or [channel for channel in step.channels() if time[channel] < time[step]]
        guess[step] = max(early, key=time.__getitem__, default=top)
    for loop in sorted(wiring.feedback, key=lambda loop: -len(loop.takers)):
        guess.update(dict.fromkeys(loop.takers, loop.channel))
    return guess


class _Chooser:
    """One round of choices, all made on the same tree."""

    def __init__(self, wiring: Wiring, placement: Placement, joins: Sequence[Step]) -> None:
        self._top, self._cycle = wiring.top, wiring.cycle
        self._seeds = {loop.seed: loop for loop in wiring.feedback}
        self._loops = {loop.channel: loop for loop in wiring.feedback}
        self._placement = placement
        self._tree, self._repetition = placement.tree, placement.repetition
        self._joins = joins
        self._shifts: dict[Vertex, Weight] = {}

    def choose(self) -> dict[Step, Vertex]:
        chosen = {}
        for step in self._joins:
            if step in self._seeds:
                chosen[step] = self._seed_trigger(self._seeds[step])
            else:
                chosen[step], keys = self._trigger(step, step.inputs)
                self._placement.list_keys.update({(step, each): key for each, key in keys.items()})
            old = self._placement.triggers[step]
            if chosen[step] is not old or any(self._shift(old)):
                self._shifts[step] = tuple(map(sub, self._weight(chosen[step]), self._repetition.weight(old)))
        return chosen

    def _weight(self, vertex: Vertex) -> Weight:
        return tuple(map(add, self._repetition.weight(vertex), self._shift(vertex)))

    def _shift(self, vertex: Vertex) -> Weight:
        """What the choices made so far will add to its weight. Without this a row of joins takes a round for each."""
        above = next(self._above.upward(vertex), vertex) if self._shifts else vertex
        return self._shifts.get(above, (0, 0, 0))

    @cached_property
    def _above(self) -> Marked:
        return Marked(self._tree, set(self._joins))

    def _seed_trigger(self, loop: Feedback) -> Vertex:
        """A loop starts where its nodes would run if they took no feedback, save that of loops around this one."""
        places = []
        for step in loop.takers:
            inputs = [each for each in step.inputs if self._is_outside(each.channel, loop)]
            if inputs and not self._tree.covers(loop.channel, trigger := self._trigger(step, inputs)[0]):
                places.append(trigger)
        return self._tree.common(*places) if places else self._top

    def _is_outside(self, channel: Vertex, loop: Feedback) -> bool:
        return channel not in self._loops or self._loops[channel].takers.keys() > loop.takers.keys()

    def _trigger(self, step: Step, inputs: list[Input]) -> tuple[Vertex, dict[Input, Vertex]]:
        """Never an ancestor of another candidate; otherwise the one that repeats most."""
        tree = self._tree
        ones = [each for each in inputs if each.mode == "one"]
        keys = {each: self._list_key(step, each, ones) for each in inputs if each.mode == "list"}
        candidates = [each.channel for each in ones] + list(keys.values())
        if not candidates:
            first, *others = (each.channel for each in inputs)
            return tree.common(first, *(meeting_point(self._repetition, first, other) for other in others)), keys
        lowest = tree.lowest(candidates)
        if len(lowest) == 1:
            return lowest[0], keys
        return max(lowest, key=lambda vertex: (self._weight(vertex), vertex.rank)), keys

    def _list_key(self, step: Step, collected: Input, ones: list[Input]) -> Vertex:
        """The vertex under which the list is gathered: the deepest that another input, or the node's loop, pins."""
        tree, repetition, channel = self._tree, self._repetition, collected.channel
        pins, fallbacks = [], []
        for other in ones:
            shared = meeting_point(repetition, other.channel, channel)
            if other.channel is not channel and shared in other.carriers() - collected.carriers():
                pins.append(shared)  # the other input is an ancestor of the list's events
                continue
            shared = self._above_loops_left(shared, other.channel)
            if repetition.plural.between(shared, channel):
                pins.append(shared)
            elif nearest := next(repetition.plural.upward(shared), None):
                fallbacks.append(tree.parent[nearest])
        pin = tree.deepest(self._top, *pins)
        head = self._own_loop(step, channel)
        key = tree.deepest(self._top, *(pins or fallbacks), head or self._top)

        def doubt(kind: Literal["level", "loop level", "first round"], *vertices: Vertex) -> None:
            self._placement.doubts.append(Doubt(kind, step, collected, vertices))

        if not pins and repetition.fans.between(head or self._top, channel) > 1:
            doubt("level", *repetition.fans.upward(channel, head))
        elif key is head and repetition.fans.between(pin, key):
            doubt("loop level", *repetition.fans.upward(key, pin))
        elif key is head and key not in pins and repetition.is_merge(key):
            doubt("first round", key)
        return key

    def _above_loops_left(self, shared: Vertex, other: Vertex) -> Vertex:
        """An input that has left a loop does not pin one round of it. It does still pin its item of a fan-out."""
        for vertex in self._repetition.plural.upward(shared):
            if self._repetition.has_left(vertex, other):
                shared = self._tree.parent[vertex]
            if vertex in self._repetition.fans:
                break
        return shared

    def _own_loop(self, step: Step, channel: Vertex) -> Vertex | None:
        """The deepest ancestor of the channel into which the step's own output comes back."""
        tree, repetition = self._tree, self._repetition
        if step not in self._cycle:
            return None
        searched: set[Vertex] = set()

        def off_the_line(vertices: list[Vertex]) -> list[Vertex]:
            near = [each for each in vertices if self._cycle.get(each) == self._cycle[step] and each not in searched]
            return [each for each in near if each is step or not tree.covers(each, channel)]

        for vertex in repetition.plural.upward(channel):
            if self._cycle.get(vertex) != self._cycle[step]:
                continue
            if step in repetition.bodies.get(vertex, ()):
                return vertex
            for found in walk(off_the_line(tree.before[vertex]), lambda each: off_the_line(repetition.causes(each))):
                if found is step:
                    return vertex
                searched.add(found)
        return None
