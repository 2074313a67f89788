"""Says what the planner decided in the user's own names, for `explain`, for messages and for fingerprints."""

from __future__ import annotations

from collections.abc import Iterable

from graphflow.graph.joins.placement import Placement
from graphflow.graph.joins.wiring import Input, Step, Vertex, Wiring
from graphflow.graph.model import START
from graphflow.graph.text import type_names


def annotation(awaited: Input) -> str:
    names = type_names(awaited.types)
    return {"one": names, "optional": f"{names} | None", "list": f"list[{names}]"}[awaited.mode]


def listed(words: Iterable[str], last: str = "and") -> str:
    *others, final = dict.fromkeys(words)
    return f"{', '.join(others)} {last} {final}" if others else final


def name_of(step: Step) -> str:
    return "START" if step.node.name == START else step.node.name


class Wording:
    def __init__(self, wiring: Wiring, placement: Placement) -> None:
        self._wiring, self._placement = wiring, placement
        self._loops = {loop.channel: loop for loop in wiring.feedback}

    def noun(self, vertex: Vertex) -> str:
        """What one pass through a vertex is, to follow "each" or "that"."""
        if vertex is self._wiring.root or vertex is self._wiring.top:
            return "run"
        if isinstance(vertex, Step):
            return {"node": "run of ", "seed": "loop of ", "gate": "round of "}[vertex.role] + vertex.node.name
        if not vertex.types:
            return f"round of {vertex.wires[0].source.node.name}"
        names = type_names(vertex.types)
        return {"round": f"round of {names}", "batch": f"list of {names}"}.get(vertex.kind, names)

    def explain(self, step: Step) -> str:
        placement = self._placement
        trigger, own = placement.triggers[step], placement.own_input(step)
        parts = {}
        for each in step.inputs:
            if each.channel in self._loops:
                for taken, _ in self._loops[each.channel].takers[step]:
                    first = "[]" if taken.mode == "list" else "None"
                    parts[taken.name] = f"feedback from the round before, {first} at first"
            elif each is not own:
                parts[each.name] = self._match(each, placement.key(step, each), trigger)
        inputs = [f"{port.name}: {parts[port.name]}" for port in step.node.inputs if port.name in parts]
        return "; ".join([f"once per {self.noun(trigger)}", *inputs])

    def _match(self, awaited: Input, key: Vertex, trigger: Vertex) -> str:
        noun = self.noun(key)
        place = "the run" if noun == "run" else f"that {noun}" if key is trigger else f"the same {noun}"
        if awaited.mode == "list":
            return f"all in {place}" if noun.startswith(("run", "round", "loop", "list")) else f"all under {place}"
        if key is awaited.channel:
            return "the same event" if key is trigger else f"the {type_names(awaited.types)} that led to it"
        return f"the one from {place}" + ", or None" * (awaited.mode == "optional")

    def identity(self, step: Step) -> str:
        """All that decides what a step receives, in terms that adding other nodes and edges leaves alone."""
        placement, own = self._placement, self._placement.own_input(step)
        parts = [] if own else [self._landmark(placement.triggers[step])]
        for each in step.inputs:
            if each.channel in self._loops:
                loop = self._loops[each.channel]
                taken = sorted(f"{taken.name} {annotation(taken)}" for taken, _ in loop.takers[step])
                start = self._landmark(placement.triggers[loop.seed])
                parts.append(f"feedback {taken} from {start} {each is own}")
            else:
                key = "trigger" if each is own else self._landmark(placement.key(step, each))
                parts.append(f"{each.name} {annotation(each)} {key}")
        return "\n".join(sorted(parts))

    def _landmark(self, vertex: Vertex) -> str:
        """Names a vertex by the nearest node above it as well, since one type can flow in many places."""
        steps = (each for each in self._placement.tree.upward(vertex) if isinstance(each, Step))
        return f"{self.noun(vertex)} after {next(steps, self._wiring.root).node.name}"
