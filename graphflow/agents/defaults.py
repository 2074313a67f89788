"""Holds values that are validated again to the defaults that they had, which a factory or a deploy may change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from graphflow.agents.errors import ToolError
from graphflow.engine.nested import Path, snapshot
from graphflow.resources.model_calls import json_in
from graphflow.resources.validation import validated_json

Schema = TypeVar("Schema", bound=BaseModel)


def as_result(output: BaseModel) -> Any:
    return output.model_dump(mode="json", by_alias=True)


def output_as(schema: type[Schema], text: str, result: Any) -> Schema:
    """An output's text under a schema, with the defaults of the `result` that this very schema made of it, if any."""
    validate, given = partial(validated_json, schema.model_validate_json), json_in(text)
    output = validate(given)
    if result is None or (now := as_result(output)) == result:
        return output
    return validate(with_defaults(given, result, now, lambda values: as_result(validate(values))))


def with_defaults(given: Any, shown: Any, now: Any, show: Callable[[Any], Any]) -> Any:
    """The JSON values `given`, with those defaults that are `now` no longer as `shown`. The others stay unset.

    `show` validates values and dumps them. A shown value need not be one that its field takes, as under a serialiser
    of its own. Then each field is tried by itself, in all the items of a list at once.
    """
    moved = dict(_moved(given, shown, now, ()))
    if not moved:
        return given
    if (pinned := _pinned(given, moved, show)) is not None:
        return pinned
    fields: defaultdict[Path, dict[Path, Any]] = defaultdict(dict)
    for path, value in moved.items():
        fields[tuple(step for step in path if isinstance(step, str))][path] = value
    for places in fields.values():
        given = _pinned(given, places, show) or given
    return given


def _pinned(given: Any, places: dict[Path, Any], show: Callable[[Any], Any]) -> Any:
    """None if those values would not be taken as they are."""
    pinned = snapshot(given)
    for path, value in places.items():
        reduce(getitem, path[:-1], pinned)[path[-1]] = value
    with suppress(ValidationError, ToolError, LookupError, TypeError):
        now = show(pinned)
        if all(reduce(getitem, path, now) == value for path, value in places.items()):
            return pinned
    return None


def _moved(given: Any, shown: Any, now: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The places that were left out and whose values have changed, each with the value that was shown."""
    values = given, shown, now
    if all(type(each) is list and len(each) == len(given) for each in values):
        for position, item in enumerate(given):
            yield from _moved(item, shown[position], now[position], (*path, position))
    elif all(type(each) is dict for each in values):
        for key in (key for key in shown if key in now and shown[key] != now[key]):
            if key in given:
                yield from _moved(given[key], shown[key], now[key], (*path, key))
            else:
                yield (*path, key), shown[key]
