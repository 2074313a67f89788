"""A story's choices. Each has a name, such as `1:refund#2 fault`, and a JSON value.

A choice is tied to its name and not to the order in which it is asked for. So the same story can be played in another
order or with a crash, a choice can be dropped without disturbing the rest, and a story can be pasted into a test.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from graphflow.engine.decoding import load_event
from graphflow.engine.encoding import dump, find_event
from graphflow.engine.faults import RecordError
from graphflow.events import ControlEvent
from graphflow.graph.text import type_names
from graphflow.testing.errors import CheckError

T = TypeVar("T")
Draw = Callable[[SearchStrategy[Any]], Any]
EdgeName = tuple[str, str, str]
QUIET = settings(
    database=None,
    deadline=None,
    max_examples=100,
    derandomize=True,
    phases=[Phase.generate],
    verbosity=Verbosity.quiet,
    suppress_health_check=list(HealthCheck),
)


class Choices:
    """Takes each choice from `given`, or else draws it, or else (with no `draw`) makes the plainest one."""

    def __init__(
        self, given: Mapping[str, Any], draw: Draw | None = None, leaning: frozenset[str] = frozenset()
    ) -> None:
        self._given = given
        self._draw = draw
        self._asked: dict[str, Any] = {}
        self.leaning = leaning
        """The names of tools, agents and answers to prefer, since they lie on the way to an edge not yet taken."""
        self.interruption: BaseException | None = None
        """What a draw raised. It is meant for Hypothesis, so it must not be lost inside a node."""
        self._moods: dict[str, bool] = {}

    @property
    def made(self) -> dict[str, Any]:
        """In the order of asking, without those that changed nothing."""
        return {name: value for name, value in self._asked.items() if value is not None}

    @property
    def count(self) -> int:
        return len(self._asked)

    def first(self, count: int) -> dict[str, Any]:
        return dict(islice(self._asked.items(), count))

    def value(self, name: str, make: Callable[[Draw], Any]) -> Any:
        """A choice that a story cannot do without, such as an answer."""
        if name not in self._asked:
            self._asked[name] = (
                self._given[name] if name in self._given else self._guarded(make, self._draw or plainest)
            )
        return self._asked[name]

    def twist(self, name: str, make: Callable[[Draw], Any]) -> Any:
        """A choice that is None unless something unusual happens, such as a fault."""
        if name not in self._asked:
            is_drawn = self._draw is not None and name not in self._given
            self._asked[name] = self._guarded(make, self._draw) if is_drawn else self._given.get(name)
        return self._asked[name]

    def mood(self, name: str, odds: tuple[int, int]) -> bool:
        """Whether this story draws twists of one sort at all. Many stories have none, so that they get far."""
        if name not in self._moods:
            self._moods[name] = self._draw is not None and self._guarded(lambda draw: chance(draw, *odds), self._draw)
        return self._moods[name]

    def pick(self, draw: Draw, options: Sequence[T], names: Callable[[T], Iterable[str]]) -> T:
        """One of the options, and most often one that the story leans towards."""
        wanted = [each for each in options if not self.leaning.isdisjoint(names(each))] if self.leaning else ()
        return pick(draw, wanted if wanted and chance(draw, 2, 3) else options)

    def _guarded(self, make: Callable[[Draw], T], draw: Any) -> T:
        if self.interruption is None:
            try:
                return make(draw)
            except BaseException as error:
                self.interruption = self.interruption or error
        raise Interrupted


class Interrupted(Exception):
    """The story cannot go on, because a draw failed."""


@functools.cache
def _index(count: int) -> SearchStrategy[int]:
    return st.sampled_from(range(count))


def pick(draw: Draw, options: Sequence[T]) -> T:
    """One of the options, which shrinks towards the first."""
    return options[draw(_index(len(options))) if len(options) > 1 else 0]


def chance(draw: Draw, times: int, out_of: int) -> bool:
    return bool(draw(_index(out_of)) >= out_of - times)


@functools.lru_cache(maxsize=512)
def plainest(strategy: SearchStrategy[T]) -> T:
    return find(strategy, lambda _: True, settings=QUIET)


def to_choice(value: Any) -> Any:
    """What a node may return, as JSON: an event is `{"Class": fields}`, and a tuple `{"()": parts}`."""
    if isinstance(value, ControlEvent):
        return {type(value).__name__: dump(value, sparse=True)}
    if isinstance(value, tuple):
        return {"()": [to_choice(part) for part in value]}
    if isinstance(value, list):
        return [to_choice(item) for item in value]
    if value is not None:
        raise CheckError(f"a strategy for a node must give events, not {value!r}")
    return None


def outside_event(event: ControlEvent) -> Any:
    """`to_choice` for a start event or an answer, which no node is to blame for."""
    try:
        return to_choice(event)
    except RecordError as error:
        raise CheckError(f"{error}. No durable store could hold this event, so check cannot run it.") from None


def from_choice(value: Any, types: Sequence[type]) -> Any:
    if value is None or isinstance(value, list):
        return value and [from_choice(item, types) for item in value]
    name, fields = next(iter(value.items()), ("", None)) if isinstance(value, dict) else ("", None)
    if name == "()":
        return tuple(from_choice(part, types) for part in fields or ())
    event = find_event(name, types)
    try:
        if event is not None:
            return load_event(event, fields)
    except ValueError:
        pass
    raise StaleChoice(f"the story has {value!r} where the flow now takes {type_names(types)}")


class StaleChoice(CheckError):
    """A story was made for another version of the flow."""
