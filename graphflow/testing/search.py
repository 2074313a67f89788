"""Has Hypothesis draw stories until one fails, steering them towards the edges that none has taken yet."""

from __future__ import annotations

import random
import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, Unsatisfiable

from graphflow.graph.model import SEPARATOR, START
from graphflow.testing.choices import Choices, EdgeName
from graphflow.testing.coverage import Coverage
from graphflow.testing.errors import CheckError, Discarded
from graphflow.testing.shrinking import Smallest
from graphflow.testing.trial import Trial, Trials

_TICKETS = st.integers(0, 2**20)
_BATCH = 9
"""Beyond its first few examples, Hypothesis spends most on variations of the last one. Short runs differ far more."""
_MAX_BARREN = 5
_MAX_SHRINKS = 150


class _Plan(NamedTuple):
    """The choices that a story takes over from an earlier one, and what it leans towards after them."""

    given: dict[str, Any]
    leaning: frozenset[str]


_FRESH = _Plan({}, frozenset())


class _Found(Exception):
    """Tells Hypothesis that this story fails."""


class _Enough(BaseException):
    """Leaves Hypothesis at once, which takes any `Exception` for a failure to shrink."""


def _seed_from(own: settings) -> bytes:
    """Drawn by Hypothesis, so that `derandomize` and `--hypothesis-seed` decide it."""
    drawn: list[bytes] = []

    @settings(own, max_examples=4)
    @given(st.binary(min_size=8, max_size=8))
    def collect(value: bytes) -> None:
        drawn.append(value)

    collect()
    return b"".join(drawn)


class Search:
    examples = _max_examples = 0
    _is_first_batch = True

    def __init__(self, trials: Trials) -> None:
        self.coverage = Coverage(trials.rig.graph)
        self.smallest = Smallest(trials)
        self.statuses: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.exercised: set[int] = set()
        self.taken_errors: dict[str, None] = {}
        self.faults = self.crashes = self.reordered = 0
        self._trials = trials
        self._plans: dict[int, _Plan] = {}
        self._ways: dict[str, list[dict[str, Any]]] = {}
        """For each node, the choices with which some stories came to it."""
        self._aims: Counter[EdgeName] = Counter()
        self._starts: set[str] = set()
        self._shrinks = 0
        self._error: Exception | None = None

    def run(self, base: settings, max_examples: int, seed: int | None) -> None:
        own = settings(
            base,
            max_examples=_BATCH,
            database=None,  # failures are remembered as stories, which outlive changes to the flow
            deadline=None,
            print_blob=False,
            report_multiple_bugs=False,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate, *[Phase.shrink] * (Phase.shrink in base.phases)],
        )
        self._max_examples = max_examples
        seeds = random.Random(_seed_from(own) if seed is None else seed)
        barren = 0
        while self.examples < max_examples and not self.smallest.trial and Phase.generate in base.phases:
            before = self.examples
            self._run_batch(own, seeds.getrandbits(64))
            self._is_first_batch = False
            if self._error:
                raise self._error
            barren = barren + 1 if self.examples == before else 0
            if barren == _MAX_BARREN:
                raise CheckError("no story could be generated: assume(), a strategy or a validator refuses nearly all")
        for start in map(self._trials.rig.start_choice, self._trials.rig.listed_inputs):
            if not self.smallest.trial and repr(start) not in self._starts:  # chance has passed it by
                with suppress(Discarded):
                    self.note(trial := self._trials.run(Choices({"1:start": start})))
                    self.smallest.offer(trial)

    def _run_batch(self, own: settings, seed: int) -> None:
        @own
        @hypothesis.seed(seed)
        @given(st.data())
        def story(data: st.DataObject) -> None:
            self._try(data)

        self._plans = {}
        try:
            story()
        except (_Found, _Enough, Unsatisfiable):
            return
        except Flaky:
            # Code that is not deterministic asks for other choices each time. What failed has failed all the same.
            return

    def _try(self, data: st.DataObject) -> None:
        # Hypothesis needs the same draws to mean the same story, so each ticket keeps the plan that it first got.
        ticket = data.draw(_TICKETS)
        if not self.smallest.trial and self.examples >= self._max_examples:
            raise _Enough
        if not ticket and not self._is_first_batch:
            return  # every batch begins with the plainest story
        if ticket not in self._plans:
            self._plans[ticket] = self._plan(ticket)
        plan = self._plans[ticket]
        try:
            trial = self._trials.run(Choices(plan.given, data.draw, plan.leaning))
        except Discarded:
            hypothesis.reject()
        except Exception as error:
            self._error = error
            raise _Enough from None
        if self.smallest.trial:
            self._shrinks += 1
            if self._shrinks > _MAX_SHRINKS:
                raise _Enough
        else:
            self.note(trial)
        if self.smallest.offer(trial):
            raise _Found

    def note(self, trial: Trial) -> None:
        self.examples += 1
        for play in trial.plays:
            self.coverage.reach((each.node for each in play.trace.executions if each.order >= 0), play.edges)
            self.exercised |= play.exercised
            self.taken_errors |= {f"{each.node}: {type(each.error).__name__}": None for each in play.taken_errors}
            self.smallest.longest_chain = max(self.smallest.longest_chain, 0 if trial.violation else play.longest_chain)
        plain, last = trial.plays[0], trial.plays[-1]
        self.statuses[plain.trace.status] += 1
        if plain.trace.status == "failed" and plain.trace.runs:
            self.failures.update(f"{each.node}: {each.message}" for each in plain.trace.result.errors[-1:])
        self.faults += bool(plain.trace.faults)
        self.crashes += bool(last.trace.crashes)
        self.reordered += any(name.endswith(" is delayed") for name in last.trace.choices)
        if not plain.trace.faults:
            self._starts.add(repr(trial.choices.made.get("1:start")))
            for node, depth in plain.depths.items():
                ways = self._ways.setdefault(node, [])
                if len(ways) < 8 and depth < 200:
                    ways.append(trial.choices.first(depth))

    def _plan(self, ticket: int) -> _Plan:
        """Follow an earlier story to where a missed edge begins, and draw anew from shortly before there."""
        missed = self.coverage.missed_edges
        if not ticket or not missed or self.smallest.trial or self.examples < 10 or self.examples % 3 == 0:
            return _FRESH
        frontier = [edge for edge in missed if edge[0] in self._ways or edge[0].endswith(START)] or missed
        goal = min(frontier, key=self._aims.__getitem__)
        self._aims[goal] += 1
        turn = self._aims[goal]
        leaning = frozenset(part for name in goal for part in re.split(rf"[{SEPARATOR}.]", name))
        if not (ways := self._ways.get(goal[0])):
            return _Plan({}, leaning)
        way = list(sorted(ways, key=len)[(turn // 3) % len(ways)].items())
        real = [index for index, (_, value) in enumerate(way) if value is not None]
        back = 1 + (turn - 1) % 3
        return _Plan(dict(way[: real[-back]] if back <= len(real) else ()), leaning)
