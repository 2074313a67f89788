"""Validates plain values, for a config or an event, so that each number means what was written.

Only the model knows what a number is for. So the values are validated, and each is then held against what it became.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice, product
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, RootModel
from pydantic.fields import FieldInfo

from graphflow.engine.secrets import Path
from graphflow.resources.json_text import Written

Model = TypeVar("Model", bound=BaseModel)
_SET_MEMBERS = 100
"""A set has no order, so each item is held against this many of its members."""


def validated(validate: Callable[[Any], Model], values: Any) -> tuple[Model, Any]:
    """The model, and the values as they were understood. Raises `ValidationError`."""
    model = validate(values)
    exact: dict[int, Decimal | float] = {}
    for _path, given, made in _outcomes(values, model, ()):
        if isinstance(given, Written):
            if isinstance(made, Decimal) and float(made) == given:
                exact[id(given)] = Decimal(given.text)
            elif made is given:
                exact[id(given)] = float(given)
    if not exact:
        return model, values
    values = _replaced(values, exact)
    return validate(values), values


def aliases(field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    return [each for each in (alias.choices if isinstance(alias, AliasChoices) else [alias]) if isinstance(each, str)]


@lru_cache(maxsize=1024)
def field_names(cls: type) -> Mapping[str, str]:
    """From each way to write a field to its name."""
    fields: dict[str, FieldInfo] = getattr(cls, "__pydantic_fields__", {})
    return {name: name for name in fields} | {each: name for name, field in fields.items() for each in aliases(field)}


def _outcomes(given: Any, made: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Each single value that validation changed, or that is `Written`, with what it became."""
    if isinstance(made, RootModel):
        yield from _outcomes(given, made.root, path)
    elif isinstance(given, str | int | float):
        yield path, given, made
    else:
        for step, part, became in _parts(given, made):
            if type(part) is not type(became) or type(part) not in (str, int, float, bool):
                yield from _outcomes(part, became, (*path, step))


def _parts(given: Any, made: Any) -> Iterator[tuple[Any, Any, Any]]:
    if isinstance(given, Mapping):
        if isinstance(made, BaseModel) or is_dataclass(made):
            names, extra = field_names(type(made)), getattr(made, "model_extra", None) or {}
            for key, part in given.items():
                yield key, part, extra[key] if key in extra else getattr(made, names.get(key, str(key)), None)
        elif isinstance(made, Mapping) and given.keys() <= made.keys():
            yield from ((key, part, made[key]) for key, part in given.items())
        elif isinstance(made, Mapping) and len(given) == len(made):
            for (key, part), (new_key, became) in zip(given.items(), made.items(), strict=True):
                yield from ((key, key, new_key), (key, part, became))
    elif isinstance(given, list | tuple):
        if isinstance(made, list | tuple | deque) and len(given) == len(made):
            yield from zip(range(len(given)), given, made, strict=True)
        elif isinstance(made, set | frozenset):
            yield from ((*item, member) for item, member in product(enumerate(given), islice(made, _SET_MEMBERS)))


def _replaced(value: Any, by_id: Mapping[int, Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replaced(item, by_id) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, by_id) for item in value]
    return by_id.get(id(value), value)
