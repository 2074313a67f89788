"""Keeps the smallest failing story, and makes it smaller in the ways that only its named choices allow.

Hypothesis shrinks the values. It does not know that a fault, a delay or a whole exchange with a model can be left out.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from graphflow.testing.choices import Choices
from graphflow.testing.errors import CheckError, Discarded, Violation
from graphflow.testing.trial import Trial, Trials

Story = dict[str, Any]
_MAX_TRIES = 400
_MAX_ITEMS = 12
_NAME = re.compile(r"(\d+):([^ ]+?)(?:#(\d+))?( .*)?")


class Smallest:
    trial: Trial | None = None
    longest_chain = 0
    """The most steps in a row that a passing story took."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._first: Trial | None = None
        self._saved = trials.rig.max_steps, trials.confirmations

    def offer(self, trial: Trial) -> bool:
        """Whether it fails as the first one did."""
        if trial.violation is None:
            return False
        if self.trial is None:
            self.trial = self._first = trial
            self._hurry(trial.violation)
        assert self.trial.violation is not None
        if _signature(trial.violation) != _signature(self.trial.violation):
            return False
        if trial.size <= self.trial.size:
            self.trial = trial
        return True

    def finish(self, shrinks: bool) -> Trial | None:
        """The smallest story that fails under the test's own limits too."""
        if self.trial is None:
            return None
        tries = _MAX_TRIES if shrinks else 0
        while tries > 0:
            best = self.trial
            for story in _smaller(best.choices.made):
                tries -= 1
                self._try(story)
                if self.trial.size < best.size or not tries:
                    break
            else:
                break
        self._trials.rig.max_steps, self._trials.confirmations = self._saved
        self._trials.rig.is_telling = True
        with suppress(Discarded):
            if (confirmed := self._trials.run(Choices(self.trial.choices.made))).violation:
                return confirmed
        return self._first

    def _try(self, story: Story) -> None:
        try:
            self.offer(self._trials.run(Choices(story)))
        except CheckError:  # a choice that was moved to where it does not fit, or a discarded story
            return

    def _hurry(self, violation: Violation) -> None:
        """Shrink with cheaper tests; the result is confirmed with the real ones."""
        self._trials.confirmations = 0
        if violation.kind == "limit" and not violation.subject and (limit := self._trials.rig.max_steps):
            self._trials.rig.max_steps = min(limit, max(50, 2 * self.longest_chain))


def _signature(violation: Violation) -> tuple[str, str]:
    return "race" if violation.kind == "crash" else violation.kind, violation.subject


def _smaller(story: Story) -> Iterator[Story]:
    for ending in (" is delayed", " fails", " gives", " reply"):
        if sum(name.endswith(ending) for name in story) > 1:
            yield {name: value for name, value in story.items() if not name.endswith(ending)}
    places = {name: _NAME.fullmatch(name) for name in story}
    turns = sorted({int(place[1]) for place in places.values() if place})
    for turn in turns[:-1]:
        yield _renamed(
            story, lambda at, node, count, turn=turn: None if at == turn else (at - (at > turn), node, count)
        )
        if replies := [name for name, place in places.items() if place and int(place[1]) == turn and " reply" in name]:
            yield _joined(story, turn, replies[-1])
    for name, value in story.items():
        if (place := places[name]) and place[2] == "start":
            yield from _with_fewer_items(story, name, int(place[1]))
        yield {key: each for key, each in story.items() if key != name}
        if (place := places[name]) and name.endswith((" reply", " answer")):
            yield _without_execution(story, int(place[1]), place[2], int(place[3] or 1))
        for simpler in _simpler(name, value):
            yield {**story, name: simpler}


def _simpler(name: str, value: Any) -> Iterator[Any]:
    if name.endswith(" is delayed"):
        yield from (each for each in ([value[0], 0], [0, value[1]]) if any(each) and each != value)
    elif name.endswith(" reply") and len(calls := value.get("calls", ())) > 1:
        yield from ({"calls": calls[:index] + calls[index + 1 :]} for index in range(len(calls)))
    elif name.endswith(" gives") and isinstance(value, dict) and value.keys() - {"result", "state", "error"}:
        yield {key: value[key] for key in ("result", "state") if key in value}
    elif (name == "crashes" or name.endswith(" fails")) and len(value) > 1:
        yield from (value[:1], value[1:])


def _joined(story: Story, turn: int, last_reply: str) -> Story:
    """The model goes straight on with the next turn's calls, in place of ending this one."""
    story = {name: value for name, value in story.items() if name not in (last_reply, f"{turn + 1}:start")}
    counts = _counts(story, turn)
    return _renamed(
        story, lambda at, node, count: (at - (at > turn), node, count + counts.get(node, 0) * (at == turn + 1))
    )


def _with_fewer_items(story: Story, name: str, turn: int) -> Iterator[Story]:
    """Leave an item out of a start event's list, and with it that round of the nodes that it may have fanned out to."""
    ((event, fields),) = story[name].items()
    slow = {place[2]: story[key] for key in story if key.endswith(" is delayed") and (place := _NAME.fullmatch(key))}
    for key, items in fields.items():
        for index in range(min(len(items), _MAX_ITEMS) if isinstance(items, list) else 0):
            shorter = {**story, name: {event: {**fields, key: items[:index] + items[index + 1 :]}}}
            for node in _counts(story, turn).keys() - {"start"}:
                shorter = _without_execution(shorter, turn, node, index + 1)
            yield shorter
            # With fewer items, it may be another one that must be slow.
            yield _renamed(shorter, lambda at, node, count: (at, node, count + (at == turn and node in slow)))
            prompt = {choice: value for choice, value in shorter.items() if not choice.endswith(" is delayed")}
            yield from ({**prompt, f"{turn}:{node} is delayed": delay} for node, delay in slow.items())


def _counts(story: Story, turn: int) -> dict[str, int]:
    """For each node, the last of its rounds in this turn that the story has a choice for."""
    places = (place for place in map(_NAME.fullmatch, story) if place and int(place[1]) == turn)
    return dict(sorted((place[2], int(place[3] or 1)) for place in places))


def _without_execution(story: Story, turn: int, node: str, count: int) -> Story:
    """Leave out one round of a node, and move its later rounds up."""

    def moved(at: int, name: str, number: int) -> tuple[int, str, int] | None:
        if (at, name) != (turn, node):
            return at, name, number
        return None if number == count else (at, name, number - (number > count))

    return _renamed(story, moved)


def _renamed(story: Story, move: Any) -> Story:
    def rename(name: str) -> str | None:
        if not (place := _NAME.fullmatch(name)):
            return name
        if not (moved := move(int(place[1]), place[2], int(place[3] or 1))):
            return None
        return f"{moved[0]}:{moved[1]}{f'#{moved[2]}' if moved[2] > 1 else ''}{place[4] or ''}"

    result = {new: value for name, value in story.items() if (new := rename(name))}
    if "crashes" in result:
        result["crashes"] = list(filter(None, map(rename, result["crashes"]))) or None
    return result
