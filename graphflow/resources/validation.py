"""Validates plain values, for a config, an event or a schema, so that each number means what was written.

Only the model knows what a number is for. So the values are validated, and each is then held against what it became.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import is_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice, product
from operator import is_
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, RootModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import InitErrorDetails, PydanticCustomError, PydanticSerializationError, from_json, to_json

from graphflow.engine.nested import Path, found_in, members_of, snapshot
from graphflow.resources.json_text import Written

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")
MISREAD = "misread_number"
"""The type of the errors for numbers that pydantic takes, but not as they were meant."""

_EXAMPLES: dict[type, str] = {time: '"18:30"', date: '"2024-02-01"', datetime: '"2024-02-01T18:30"'}
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}\.000\s*")
_DATE_DIGITS = re.compile(r"(19|20)\d\d(\d{4}|\d{8}|\d{10})?")
_NUMBER = re.compile(r"\s*[-+]?[\d._]+([eE][-+]?\d+)?\s*")
_YEAR_1973 = 1e8
_SET_MEMBERS = 100
"""A set has no order, so each item is held against this many of its members."""


def validated(validate: Callable[[Any], Value], values: Any, *, earliest: float = _YEAR_1973) -> tuple[Value, Any]:
    """The model, and the values as they were understood. Raises `ValidationError`.

    A number may stand for a date as Unix time, if it is no nearer to 0 than `earliest`: people mean something else.
    """
    model = validate(snapshot(values))  # a validator may change what it is given
    decimals = _checked(values, model, earliest)
    exact: dict[int, Decimal | float] = {key: written for key, (written, _) in decimals.items()}
    understood = _replaced(values, lambda each: exact.get(id(each), float(each)))
    if understood is not values:
        # One that an untyped field has kept must become a plain float, which libraries such as PyYAML insist on.
        kept = {id(each): float(each) for _, each in found_in(model, (Written,))}
        if kept or any(str(written) != str(made) for written, made in decimals.values()):
            exact |= kept
            model = validate(_replaced(snapshot(values), lambda each: exact.get(id(each), each)))
    return model, understood


def validated_input(cls: type[Model], values: Mapping[str, Any], strict: bool | None) -> Model:
    """A strict field takes a date as a text, or a tuple as a list, only from JSON. So JSON values get a second try."""
    try:
        return validated(partial(cls.model_validate, strict=strict), values, earliest=0)[0]
    except ValidationError as error:
        if not (
            any(fault["type"].endswith(("_type", "is_instance_of")) for fault in error.errors()) and _is_json(values)
        ):
            raise
    return validated(lambda each: cls.model_validate_json(to_json(each), strict=strict), values, earliest=0)[0]


def validated_json(validate_json: Callable[[bytes], Value], values: Any) -> Value:
    """What these JSON values stand for under a schema that was shown to a model. Raises `ValidationError`.

    A `Decimal` that a float would round is given as a text, which its JSON Schema allows as well.
    """
    model = validate_json(to_json(values))
    rounded = {key: written for key, (written, made) in _checked(values, model, 0).items() if written != made}
    return validate_json(to_json(_replaced(values, lambda each: rounded.get(id(each), each)))) if rounded else model


def _checked(values: Any, model: Any, earliest: float) -> dict[int, tuple[Decimal, Decimal]]:
    """Refuse the misread numbers. For the id of each `Written` that became a `Decimal`: as written, and as made."""
    decimals = {}
    faults: list[InitErrorDetails] = []
    for path, given, made in _outcomes(values, model, ()):
        if message := _misreading(given, made, earliest):
            faults.append({"type": PydanticCustomError(MISREAD, message), "loc": path, "input": None})
        elif isinstance(given, Written) and isinstance(made, Decimal) and float(made) == given:
            decimals[id(given)] = Decimal(given.text), made
    if faults:
        raise ValidationError.from_exception_data(type(model).__name__, faults)
    return decimals


def _is_json(values: Any) -> bool:
    try:
        return bool(from_json(to_json(values)) == values)
    except (PydanticSerializationError, ValueError):
        return False


def aliases(field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    return [each for each in (alias.choices if isinstance(alias, AliasChoices) else [alias]) if isinstance(each, str)]


@lru_cache(maxsize=1024)
def field_names(cls: type) -> Mapping[str, str]:
    """From each way to write a field to its name."""
    fields: dict[str, FieldInfo] = getattr(cls, "__pydantic_fields__", {})
    return {name: name for name in fields} | {each: name for name, field in fields.items() for each in aliases(field)}


def _misreading(given: str | float, made: Any, earliest: float) -> str | None:
    kind = type(made)
    if kind is int and _THOUSANDS.fullmatch(str(given)) and made == float(given):
        return "the point may mark thousands or decimals; write a whole number with digits only"
    if kind in _EXAMPLES and _is_seconds(given, made):
        is_timestamp = kind is not time and abs(float(given)) >= earliest and not _DATE_DIGITS.fullmatch(str(given))
        return None if is_timestamp else f"a number would be read as seconds; write it as in {_EXAMPLES[kind]}"
    return None


def _is_seconds(given: str | float, made: Any) -> bool:
    """Not if a validator of the model's has made something else of the number."""
    kind: type = type(made)
    try:
        seconds = _adapter(kind).validate_python(float(given))
    except ValueError:
        return False
    return bool(seconds == made or (kind is not date and seconds.replace(tzinfo=made.tzinfo) == made))


@lru_cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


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
            cls: type = type(made)
            names, extra = field_names(cls), getattr(made, "model_extra", None) or {}
            held = members_of(made)
            for key, part in given.items():
                yield key, part, extra[key] if key in extra else held.get(names.get(key, key))
        elif isinstance(made, Mapping) and given.keys() <= made.keys():
            yield from ((key, part, made[key]) for key, part in given.items())
        elif isinstance(made, Mapping) and len(given) == len(made):
            for (key, part), (new_key, became) in zip(given.items(), made.items(), strict=True):
                yield from ((key, key, new_key), (key, part, became))
    elif isinstance(given, list | tuple):
        if isinstance(made, list | tuple | deque) and len(given) == len(made):
            yield from zip(range(len(given)), given, made, strict=True)
        elif isinstance(made, set | frozenset):
            changed = (each for each in enumerate(given) if _may_change(each[1], made))
            yield from ((*item, member) for item, member in product(changed, islice(made, _SET_MEMBERS)))


def _may_change(item: Any, made: Set[Any]) -> bool:
    """Whether an item of a set is worth holding against its members: a text is only if it spells a number."""
    if type(item) is str and not _NUMBER.fullmatch(item):
        return False
    return type(item) not in (str, int) or item not in made


def _replaced(value: Any, replace: Callable[[Written], Decimal | float]) -> Any:
    """With another number for each `Written`. What holds none is returned itself."""
    if type(value) is dict:
        items = {key: _replaced(item, replace) for key, item in value.items()}
        return value if all(map(is_, items.values(), value.values())) else items
    if type(value) is list:
        listed = [_replaced(item, replace) for item in value]
        return value if all(map(is_, listed, value)) else listed
    return replace(value) if type(value) is Written else value
