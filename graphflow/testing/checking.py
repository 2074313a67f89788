"""`check`, which looks for a story in which a flow goes wrong, and `replay`, which plays one again."""

from __future__ import annotations

import inspect
import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar

from hypothesis import Phase, currently_in_test_context
from hypothesis import settings as Settings

from graphflow.graph.model import Flow
from graphflow.testing.choices import Choices
from graphflow.testing.errors import CheckError, FlowViolation, NotExercised
from graphflow.testing.invariants import title_of
from graphflow.testing.report import Report
from graphflow.testing.rig import Invariant, Rig, rigged
from graphflow.testing.search import Search
from graphflow.testing.snippets import snippet
from graphflow.testing.trace import Trace
from graphflow.testing.trial import Trial, Trials
from graphflow.testing.virtual_time import outside_loop

T = TypeVar("T")
DEFAULT_EXAMPLES = 200
_UNSET_EXAMPLES = 100
"""Hypothesis's own default. Its settings do not record whether a value was given or inherited."""
_ONLY_FOR_SEARCH = frozenset({"inputs", "turns", "faults", "crashes", "max_examples", "seed", "settings"})


def check(
    flow: Flow,
    inputs: Any = None,
    invariants: Iterable[Invariant] = (),
    turns: int = 1,
    fakes: Mapping[Any, Any] | None = None,
    real_tools: Iterable[Any] = (),
    faults: bool = True,
    crashes: bool = True,
    max_examples: int | None = None,
    seed: int | None = None,
    settings: Settings | None = None,
    **options: Any,
) -> Report:
    """Explore what the model, the tools, the people and the clock could do, and raise `FlowViolation` if it goes wrong.

    Steps, guards and callbacks run for real. No model is called, and no tool acts unless it is in `real_tools`.
    `max_examples` is 200 unless Hypothesis's settings change theirs from 100. docs/testing.md has the other options.
    """
    __tracebackhide__ = True
    base = Settings() if settings is None else settings
    if not isinstance(base, Settings):
        raise CheckError(f"settings must be Hypothesis's, as in settings=hypothesis.settings(...), not {settings!r}")
    if max_examples is None:
        max_examples = DEFAULT_EXAMPLES if base.max_examples == _UNSET_EXAMPLES else base.max_examples
    for name, number in (("turns", turns), ("max_examples", max_examples)):
        if type(number) is not int or number < 1:
            raise CheckError(f"{name} must be a whole number above 0, not {number!r}")
    frame = inspect.currentframe()
    caller = frame.f_back if frame else None

    def explore() -> Report | Trial:
        with rigged(flow, inputs, invariants, fakes, real_tools, faults, options) as rig:
            trials = Trials(rig, turns, crashes)
            search = Search(trials)
            memory = _Memory(base if seed is None else None, rig, caller, (turns, faults, crashes, inputs))
            if (failure := memory.recall(trials)) is None:
                search.run(base, max_examples, seed)
                failure = search.smallest.finish(Phase.shrink in base.phases)
                memory.keep(failure)
            return failure or _report(rig, search, trials)

    outcome = _apart(explore)
    if isinstance(outcome, Trial):
        lists = {"invariants": invariants, "fakes": fakes, "real_tools": real_tools}
        given = [*(name for name, value in lists.items() if value), *options]
        raise _violation(
            outcome, snippet(outcome.choices.made, caller, list(inspect.signature(check).parameters), given)
        )
    for doubt in outcome.doubts:
        warnings.warn(doubt, NotExercised, stacklevel=2)
    return outcome


def replay(
    flow: Flow,
    story: Mapping[str, Any],
    invariants: Iterable[Invariant] = (),
    fakes: Mapping[Any, Any] | None = None,
    real_tools: Iterable[Any] = (),
    **options: Any,
) -> Trace:
    """Play one story, as `check` printed it, and raise `FlowViolation` if it still goes wrong.

    Where the flow now needs a choice that the story lacks, the plainest is made. It takes all of `check`'s options,
    so that both can share a dict of them, and ignores those that only steer the search.
    """
    __tracebackhide__ = True
    options = {name: value for name, value in options.items() if name not in _ONLY_FOR_SEARCH}

    def play() -> Trial:
        with rigged(flow, None, invariants, fakes, real_tools, True, options) as rig:
            rig.is_telling = True
            return Trials(rig, _turns_of(story), True).run(Choices(story))

    if not isinstance(story, Mapping):
        raise CheckError(f"a story is the dict that check printed, or a trace's choices, not {story!r}")
    trial = _apart(play)
    if trial.violation:
        raise _violation(trial, None)
    if lost := _choices_without_node(story, trial):
        doubt = f"the story was not played as written, since the flow has no node for {', '.join(map(repr, lost))}"
        warnings.warn(doubt, NotExercised, stacklevel=2)
    return trial.plays[-1].trace


def _apart(work: Callable[[], T]) -> T:
    """Hypothesis keeps a test's state by thread, so inside someone's `@given` a check gets a thread of its own."""
    return outside_loop(work, in_thread=currently_in_test_context())


def _choices_without_node(story: Mapping[str, Any], trial: Trial) -> list[str]:
    """A fix may leave choices unused. One for a node that is gone, as after a rename, makes the story test nothing."""
    nodes = [name for name, _, _ in trial.plays[0].trace.graph.walk()]
    known = tuple(name + end for name in (*nodes, "start", "resumed after failure") for end in " #")
    unused = (name for name in story.keys() - trial.choices.made.keys() if name[:1].isdigit())
    return sorted(name for name in unused if not f"{name.partition(':')[2]} ".startswith(known))


def _turns_of(story: Mapping[str, Any]) -> int:
    return max(1, sum(name.endswith(":start") and name[:-6].isdigit() for name in story))


class _Memory:
    """Keeps a test's failing story in Hypothesis's database, to try it first the next time."""

    def __init__(self, settings: Settings | None, rig: Rig, caller: FrameType | None, shape: object) -> None:
        self._database = settings.database if settings and Phase.reuse in settings.phases else None
        place = caller and (caller.f_code.co_filename, caller.f_code.co_qualname)
        if self._database:
            # With all that decides which stories are allowed, so that one which has been ruled out does not come back.
            limits = shape, rig.values.overrides, rig.options.get("state"), sorted(rig.fakes)
            self._key = repr(("graphflow", place, rig.graph.name, list(map(title_of, rig.invariants)), limits)).encode()

    def recall(self, trials: Trials) -> Trial | None:
        for saved in list(self._database.fetch(self._key)) if self._database else ():
            with suppress(CheckError, json.JSONDecodeError):
                if trials.run(Choices(story := json.loads(saved))).violation:
                    trials.rig.is_telling = True
                    return trials.run(Choices(story))
            assert self._database is not None
            self._database.delete(self._key, saved)
        return None

    def keep(self, trial: Trial | None) -> None:
        if trial and self._database:
            self._database.save(self._key, json.dumps(trial.choices.made).encode())


def _violation(trial: Trial, test: str | None) -> FlowViolation:
    violation, trace = trial.violation, trial.plays[-1].trace
    assert violation is not None
    trace.choices = trial.choices.made
    expected = trial.plays[0].trace if violation.kind in ("race", "crash") else None
    parts = [violation.message, str(trace)]
    tools = (each for each in trace.executions if each.is_generated and each.call_id)
    if stateful := sorted({each.spec.name for each in tools if each.spec.meta["tool"].takes_context}):
        parts.append(f"Generated tools make no checks of their own. To run the real ones, pass real_tools={stateful}.")
    if test is not None:
        parts.append(f"To play this story again, as an ordinary test:\n\n{test}")
    error = FlowViolation("\n\n".join(filter(None, parts)), violation.kind, trace, expected)
    error.__cause__ = violation.cause
    return error


def _report(rig: Rig, search: Search, trials: Trials) -> Report:
    parts: dict[str, list[str]] = {"real": [], "generated": [], "faked": []}
    for name, node in rig.nodes.items():
        if node.graph is None and not node.plumbing and not getattr(node.meta.get("tool"), "is_internal", False):
            is_generated = node.body is None or "agent" in node.meta
            is_real = (
                name in rig.real_tools or not is_generated or (node.kind == "llm" and bool(rig.options.get("model")))
            )
            whole = node.meta["substitute"].name if "substitute" in node.meta else name
            parts["faked" if name in rig.fakes else "real" if is_real else "generated"].append(whole)
    coverage = search.coverage
    return Report(
        graph=rig.graph,
        examples=search.examples,
        statuses=dict(search.statuses.most_common()),
        with_faults=search.faults,
        with_crashes=search.crashes,
        reordered=search.reordered,
        nodes=len(coverage.nodes),
        edges=len(coverage.edges),
        missed_nodes=coverage.missed_nodes,
        missed_edges=coverage.missed_edges,
        unexercised=[title_of(each) for index, each in enumerate(rig.invariants) if index not in search.exercised],
        handled_errors=list(search.taken_errors),
        unused_strategies=list(rig.values.unused),
        not_compared=list(trials.unstable),
        usual_failure=max(search.failures, key=search.failures.__getitem__, default=None),
        **parts,
    )
