"""Reads JSON from outside: config files, inputs, answers and HTTP bodies."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json


class Written(float):
    """A number with digits that a float would lose. pydantic makes a `Decimal` from its `str`, which has them all."""

    text: str

    def __str__(self) -> str:
        return self.text


def read_float(text: str) -> float:
    if repr(number := float(text)) == text:
        return number
    written = Written(number)
    written.text = text
    return written


def read_json(text: str | bytes) -> Any:
    """Raises `ValueError`, also for a key that is given twice."""
    return json.loads(text, object_pairs_hook=_distinct, parse_float=read_float)


def write_json(value: Any) -> str:
    """With each number as it was written."""
    if type(value) is Written:
        return value.text
    if type(value) is list:
        return f"[{','.join(map(write_json, value))}]"
    if type(value) is dict and all(type(key) is str for key in value):
        return f"{{{','.join(f'{write_json(key)}:{write_json(each)}' for key, each in value.items())}}}"
    return to_json(value).decode()


def _distinct(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found
