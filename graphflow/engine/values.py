"""JSON values in state: checking, copying, and the difference between two of them.

A stored value is never changed in place. That is what lets snapshots, and the in-memory journal, share it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from operator import is_
from types import NoneType
from typing import Any, Final

from graphflow.engine.faults import StateError
from graphflow.engine.records import Change, SpaceName

MAX_DEPTH: Final = 100
MISSING: Final[Any] = object()
_PLAIN = frozenset((str, int, bool, NoneType))


def json_copy(value: Any, key: str, depth: int = 0) -> Any:
    """A deep copy made of plain JSON types. Raises `StateError` if that would not equal the value."""
    if type(value) in _PLAIN:
        return value
    if depth > MAX_DEPTH:
        raise StateError(f"state key {key!r} contains itself, or is nested more than {MAX_DEPTH} deep")
    if isinstance(value, list):
        if _PLAIN.issuperset(map(type, value)):
            return list(value)
        return [json_copy(item, key, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_json_key(name, key): json_copy(item, key, depth + 1) for name, item in value.items()}
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        raise StateError(f"state key {key!r} holds {value}, which JSON cannot; use None or a text")
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    advice = "its model_dump(mode='json')" if hasattr(value, "model_dump") else "dicts, lists, texts and numbers"
    raise StateError(f"state key {key!r} holds a {type(value).__name__}, which is not a JSON value; store {advice}")


def _json_key(name: Any, key: str) -> str:
    if not isinstance(name, str):
        raise StateError(f"state key {key!r} holds a dict with the key {name!r}; JSON keys must be texts")
    return str.__str__(name)


def same(old: Any, new: Any) -> bool:
    """Equality that tells 0 from False and 1 from 1.0. `old` is plain JSON."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if type(old) is list:
        return len(old) == len(new) and _starts_with(new, old)
    if type(old) is dict:
        return list(old) == list(new) and all(map(same, old.values(), new.values()))
    return bool(old == new)


def _starts_with(new: list[Any], old: list[Any]) -> bool:
    return all(map(is_, old, new)) or all(map(same, old, new))


def difference(space: SpaceName, path: tuple[str, ...], old: Any, new: Any) -> Iterator[Change]:
    """The changes from `old` to `new`. What only grew is recorded as its growth, which keeps the journal linear."""
    kind = type(old) if type(old) is type(new) else None
    if new is MISSING:
        if old is not MISSING:
            yield Change(space, "delete", path)
    elif kind is dict and _keeps_order(old, new):
        for name in old | new:
            inner = (*path, _json_key(name, path[0]))
            yield from difference(space, inner, old.get(name, MISSING), new.get(name, MISSING))
    elif (
        kind in (list, str) and 0 < len(old) < len(new) and (_starts_with if kind is list else str.startswith)(new, old)
    ):
        yield Change(space, "extend", path, json_copy(new[len(old) :], path[0], len(path)))
    elif not same(old, new):
        yield Change(space, "set", path, json_copy(new, path[0], len(path)))


def _keeps_order(old: dict[str, Any], new: dict[str, Any]) -> bool:
    kept = [name for name in old if name in new]
    return kept == list(new)[: len(kept)]


def changed(value: Any, change: Change, depth: int = 1) -> Any:
    """`value` with the change applied, as a new value; MISSING if that deletes it."""
    if depth == len(change.path):
        return change.value if change.op == "set" else value + change.value if change.op == "extend" else MISSING
    name = change.path[depth]
    result = {**value, name: changed(value.get(name, MISSING), change, depth + 1)}
    if result[name] is MISSING:
        del result[name]
    return result
