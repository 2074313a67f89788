"""Reads JSON from outside: config files, inputs, answers and HTTP bodies."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any


def read_json(text: str | bytes) -> Any:
    """Raises `ValueError`, also for a key that is given twice."""
    return json.loads(text, object_pairs_hook=_distinct)


def _distinct(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found
