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
from graphflow.engine.secrets import Path
from graphflow.engine.values import snapshot
from graphflow.resources.model_calls import json_in
from graphflow.resources.validation import validated_json

Schema = TypeVar("Schema", bound=BaseModel)


def as_result(output: BaseModel) -> Any:
    return output.model_dump(mode="json", by_alias=True)


def output_as(schema: type[Schema], text: str, result: Any) -> Schema:
    """An output's text under a schema, with the defaults that its `result` has. Raises `ValidationError`."""
    validate, given = partial(validated_json, schema.model_validate_json), json_in(text)
    if result is not None:
        given = with_defaults(given, result, lambda values: as_result(validate(values)))
    return validate(given)


def with_defaults(given: Any, shown: Any, show: Callable[[Any], Any]) -> Any:
    """The JSON values `given`, with those defaults that would no longer be as `shown`. The others stay unset.

    `show` validates values and dumps them. A shown value need not be one that its field takes, as under a serialiser
    of its own, so each field is tried, in all the items that have it at once.
    """
    fields: defaultdict[tuple[int, str | int], dict[Path, Any]] = defaultdict(dict)
    for path, value in _moved(given, shown, show(given), ()):
        fields[len(path), path[-1]][path] = value
    for places in fields.values():
        pinned = snapshot(given)
        for path, value in places.items():
            reduce(getitem, path[:-1], pinned)[path[-1]] = value
        with suppress(ValidationError, ToolError, LookupError, TypeError):
            now = show(pinned)
            if all(reduce(getitem, path, now) == value for path, value in places.items()):
                given = pinned
    return given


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
