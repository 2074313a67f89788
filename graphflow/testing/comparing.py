"""Finds where two plays of one story differ, in what it is fair to expect of both."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from graphflow.runtime.result import RunResult

_ABSENT = "(nothing)"


class Ending(NamedTuple):
    """How a turn ended."""

    result: RunResult
    cut_work: bool
    is_open: bool
    """Timing may rightly have decided it: which of several failures came first, or whether a deadline was met."""


class Difference(NamedTuple):
    turn: int
    place: str
    first: Any
    second: Any


def differences(first: Sequence[Ending], second: Sequence[Ending]) -> Iterator[Difference]:
    for turn, (one, other) in enumerate(zip(first, second, strict=False), 1):
        if one.is_open or other.is_open:
            return
        a, b = one.result, other.result
        if type(a.output) is not type(b.output):
            yield Difference(turn, "the output", a.output, b.output)
        elif a.output != b.output:
            yield from _compare(turn, "output", *(to_jsonable_python(x.output, bytes_mode="base64") for x in (a, b)))
        if one.cut_work or other.cut_work:
            return  # how far the cancelled work had got shows in the state, and so in later turns
        if a.state != b.state:
            # update() from parallel branches adds to a list in either order, and that is the advised way to do it.
            yield from _compare(turn, "state", _unordered(a.state), _unordered(b.state))
            return


def _compare(turn: int, place: str, a: Any, b: Any) -> Iterator[Difference]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            inner = f"{place}.{key}" if key.isidentifier() else f"{place}[{key!r}]"
            yield from _compare(turn, inner, a.get(key, _ABSENT), b.get(key, _ABSENT))
    elif not _same(a, b):
        yield Difference(turn, place, a, b)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, abs_tol=1e-9)  # a sum depends a little on its order
    return bool(a == b)


def _unordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unordered(value[key]) for key in sorted(value)}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value
