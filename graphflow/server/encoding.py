"""JSON as it crosses the wire: strict on the way in, and always readable by a browser on the way out."""

from __future__ import annotations

import codecs
import math
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python
from starlette.responses import JSONResponse

MAX_NESTING = 64
_ODD_VALUES: dict[str, Any] = {"bytes_mode": "base64", "fallback": lambda value: f"<{type(value).__name__}>"}
"""A store in memory keeps any object. Its `repr` could hold a secret, so only its type is named."""


def dumps(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="strings", **_ODD_VALUES)
    except ValueError:
        return to_json(_mended(value), inf_nan_mode="strings", **_ODD_VALUES)


def plain(value: Any) -> Any:
    """A model as JSON values."""
    return to_jsonable_python(value, **_ODD_VALUES)


def _mended(value: Any) -> Any:
    """Half of a surrogate pair, as a model may stream, has no UTF-8."""
    if isinstance(value, dict):
        return {_mended(key): _mended(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(each) for each in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def checked_json(body: bytes) -> bytes:
    """The body without a BOM. Raises `ValueError` if it is not JSON that every store could keep."""
    body = body.removeprefix(codecs.BOM_UTF8)
    too_deep = ValueError(f"it is nested more than {MAX_NESTING} deep")
    try:
        level = [from_json(body, allow_inf_nan=False)]
    except ValueError as error:
        raise (too_deep if "recursion" in str(error) else error) from None
    for _ in range(MAX_NESTING + 1):
        if any(math.isinf(each) for each in level if type(each) is float):
            raise ValueError("a number in it is too large")
        holders = [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]
        if not holders:
            return body
        level = [each for holder in holders for each in holder]
    raise too_deep


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return dumps(content)
