"""Tells whether an input repeats the one that a run was started with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel


def differences(stored: Any, given: Any, path: str = "") -> Iterator[str]:
    """The fields that differ, but for single values, such as the time or an id, that a `default_factory` gave `given`.

    Only `given` is asked which fields its caller set: an event from the store no longer knows.
    """
    if stored == given:
        return
    if isinstance(given, BaseModel) and type(stored) is type(given):
        made = {name for name, field in type(given).model_fields.items() if field.default_factory}
        made -= given.model_fields_set
        old, new = dict(iter(stored)), dict(iter(given))
        for name in old | new:
            if name not in made or isinstance(new[name], list | tuple | dict | set | frozenset | BaseModel):
                yield from differences(old.get(name, ...), new.get(name, ...), f"{path}.{name}" if path else name)
    elif isinstance(given, list | tuple) and type(stored) is type(given) and len(stored) == len(given):
        for pair in zip(stored, given, strict=True):
            yield from differences(*pair, path)
    elif isinstance(given, dict) and isinstance(stored, dict) and stored.keys() == given.keys():
        for key in given:
            yield from differences(stored[key], given[key], path)
    else:
        yield path or "the kind of event"
