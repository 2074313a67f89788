"""Looks through and copies nested values, which need not be JSON."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel, RootModel

Path = tuple[str | int, ...]


def found_in(value: Any, kinds: tuple[type, ...], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each instance of these classes at any depth, with its place in the value's dump."""
    if isinstance(value, kinds):
        yield path, value
    elif isinstance(value, RootModel):
        yield from found_in(value.root, kinds, path)  # it is dumped as its value, with no field around it
    elif isinstance(value, list | tuple | set | frozenset | deque):
        for index, item in enumerate(value):
            yield from found_in(item, kinds, (*path, index))
    else:
        for name, item in members_of(value).items():
            yield from found_in(item, kinds, (*path, str(getattr(name, "value", name))))


def members_of(value: Any) -> Mapping[Any, Any]:
    """What a model, a dataclass or a mapping holds, by name."""
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {})
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in fields(value)} | getattr(value, "__dict__", {})
    return value if isinstance(value, Mapping) else {}


def snapshot(value: Any) -> Any:
    """A copy of each dict and list, one for each place where it stands. Other objects are shared, unchecked."""
    if type(value) is dict:
        return {key: snapshot(each) for key, each in value.items()}
    return [snapshot(each) for each in value] if type(value) is list else value
