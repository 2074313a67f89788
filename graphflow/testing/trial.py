"""Tries one story: plays it plainly, then with delays and crashes, and compares the two."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

from hypothesis import currently_in_test_context, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import UnsatisfiedAssumption

from graphflow.testing.choices import QUIET, Choices, Draw, Interrupted, chance, pick
from graphflow.testing.comparing import Difference, differences
from graphflow.testing.errors import Discarded, Violation
from graphflow.testing.play import Play
from graphflow.testing.recorder import Labels
from graphflow.testing.rig import Rig
from graphflow.testing.story import shown


@dataclass(slots=True)
class Trial:
    choices: Choices
    plays: list[Play]
    violation: Violation | None

    @property
    def size(self) -> tuple[int, int, int]:
        """What shrinking makes smaller."""
        made = self.choices.made
        return len(self.plays[-1].trace.happenings), len(made), len(str(made))


class Trials:
    confirmations = 6
    """How often both plays are repeated before a difference between them counts."""

    def __init__(self, rig: Rig, turns: int, crashes: bool) -> None:
        self.rig = rig
        self.unstable: dict[str, None] = {}
        """The places in a result that change from run to run by themselves, such as an id, and are not compared."""
        self._turns = turns
        self._crashes = crashes

    def run(self, choices: Choices) -> Trial:
        """Raises `Discarded`."""
        try:
            return self._isolated(choices) if currently_in_test_context() else _as_example(self._isolated, choices)
        except UnsatisfiedAssumption as error:
            raise Discarded("assume() or reject() rules this story out, so it cannot be judged") from error

    def _isolated(self, choices: Choices) -> Trial:
        saved = random.getstate() if self.rig.uses_random else None
        try:
            return self._run(choices)
        except Interrupted:
            raise choices.interruption or AssertionError from None
        finally:
            if saved:
                random.setstate(saved)

    def _run(self, choices: Choices) -> Trial:
        labels = Labels()
        plain = Play(self.rig, choices, labels).run(self._turns)
        if plain.violation:
            return Trial(choices, [plain], plain.violation)

        def choose_crashes(draw: Draw) -> list[str] | None:
            if not self._crashes or not chance(draw, 1, 2):
                return None
            return [pick(draw, plain.commits) for _ in range(pick(draw, (1, 1, 1, 2)))]

        has_crashes = choices.twist("crashes", choose_crashes)
        if not has_crashes and not plain.is_concurrent:
            return Trial(choices, [plain], None)
        disturbed = Play(self.rig, choices, labels, disturbed=True).run(self._turns)
        violation = disturbed.violation
        if violation is None and self.rig.options.get("allow_races") and plain.is_concurrent:
            # The order may decide the result, but a crash that leaves the order alone may not.
            undelayed = {name: each for name, each in choices.made.items() if not name.endswith(" is delayed")}
            if len(undelayed) < len(choices.made):
                is_suspect = disturbed.trace.crashes and self._differences(plain, disturbed)
                if is_suspect and (trial := self._run(Choices(undelayed))).violation:
                    return trial
            elif _order(plain) == _order(disturbed):
                violation = self._compare(choices, labels, plain, disturbed)
        elif violation is None:
            violation = self._compare(choices, labels, plain, disturbed)
        return Trial(choices, [plain, disturbed], violation)

    def _compare(self, choices: Choices, labels: Labels, plain: Play, disturbed: Play) -> Violation | None:
        found = self._differences(plain, disturbed)
        # Blame the order or the crash only for what comes out the same each time that each play is repeated.
        for _ in range(self.confirmations):
            for first, is_disturbed in ((plain, False), (disturbed, True)):
                if not found:
                    return None
                again = Play(self.rig, choices, labels, is_disturbed).run(self._turns)
                if again.violation:
                    return None
                self.unstable |= {each.place: None for each in differences(first.endings, again.endings)}
                found = [each for each in found if self._is_stable(each.place)]
        if not found:
            return None
        _, place, first_value, second_value = found[0]
        if disturbed.trace.crashes:
            kind, how, advice = (
                "crash",
                "without the crash",
                "Work that a crash cuts off is done again; make it idempotent.",
            )
        else:
            kind, how = "race", "when nothing is delayed"
            advice = "Join the branches, or pass allow_races=True if the first to finish is meant to win."
        message = f"{place} is {shown(second_value)}, but {shown(first_value)} {how}. {advice}"
        return Violation(kind, "", message)

    def _differences(self, plain: Play, disturbed: Play) -> list[Difference]:
        return [each for each in differences(plain.endings, disturbed.endings) if self._is_stable(each.place)]

    def _is_stable(self, place: str) -> bool:
        return place not in self.unstable and "the output" not in self.unstable


def _as_example(run: Callable[[Choices], Trial], choices: Choices) -> Trial:
    """Hypothesis's `assume`, `note` and `event` need a test around them, also in a story that it did not draw."""
    outcome: list[Trial | BaseException] = []

    @settings(QUIET, max_examples=1)
    @seed(0)
    @given(st.none())
    def example(_: None) -> None:
        try:
            outcome.append(run(choices))
        except BaseException as error:  # Hypothesis would play it again
            outcome.append(error)

    example()
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def _order(play: Play) -> list[str]:
    return [each.label for each in play.trace.executions if each.order >= 0]
