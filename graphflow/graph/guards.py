"""Turns the `when=` of an edge into a guard."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from enum import Enum, Flag
from numbers import Number
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from graphflow.graph import hints
from graphflow.graph.model import EventType, Guard
from graphflow.graph.signature import Misfit
from graphflow.graph.text import suggestion

When = Mapping[str, Any] | Callable[[Any], object]
_COMPARABLE: dict[type, type] = {str: str, int: Number, float: Number, NoneType: NoneType}


def make_guard(when: When, event: EventType) -> Guard:
    """Raises `Misfit` for a guard that could never be evaluated, or never pass."""
    if isinstance(when, Mapping):
        fields = dict(when)
        for name, value in fields.items():
            _check_field(event, name, value)
        text = ", ".join(
            f"{name} = {value.name if isinstance(value, Enum) else value!r}" for name, value in fields.items()
        )
        return Guard(lambda sent: all(getattr(sent, name) == value for name, value in fields.items()), text, fields)
    if not callable(when):
        raise Misfit(f"has when={when!r}.", "Give a dict of field values, or a function of the event.")
    if hints.is_async(when):
        raise Misfit("has an async guard.", "Make it a plain function; await things in a node.")
    try:
        inspect.signature(when, follow_wrapped=False).bind(event)
    except TypeError:
        raise Misfit("has a guard that cannot be called with the event.", "Give it one parameter.") from None
    except ValueError:  # a built-in function need not have a signature
        pass
    name = getattr(hints.underlying(when), "__name__", "<lambda>")
    return Guard(when, "if ..." if name == "<lambda>" else name)


def _check_field(event: EventType, name: str, value: Any) -> None:
    field = event.model_fields.get(name)
    if field is None:
        if not hasattr(event, name):
            message = f"has a guard on {name!r}, which is not a field of {event.__name__}."
            raise Misfit(message, suggestion(name, event.model_fields))
    elif value is field.default:  # a default is not validated, so it need not fit the annotation
        return
    elif not any(_can_equal(member, value, event) for member in hints.members(field.annotation)):
        message = f"has a guard that can never pass: {event.__name__}.{name} is never {value!r}."
        allowed = [str(each) for member in hints.members(field.annotation) for each in _values(member) or ()]
        fix = f"Give one {hints.spelled(field.annotation)}; for several, add an edge for each or use a predicate."
        raise Misfit(message, suggestion(str(value), allowed) if allowed else fix)


def _values(member: Any) -> list[Any] | None:
    """Every value of a type that has only a few."""
    if get_origin(member) is Literal:
        return list(get_args(member))
    if isinstance(member, type) and issubclass(member, Enum) and not issubclass(member, Flag):
        return list(member)
    return [False, True] if member is bool else None


def _can_equal(member: Any, value: Any, event: EventType) -> bool:
    if (values := _values(member)) is not None:
        unwraps = event.model_config.get("use_enum_values")
        return value in values or bool(unwraps and value in [getattr(each, "value", each) for each in values])
    return isinstance(value, _COMPARABLE.get(member, object) if isinstance(member, type) else object)
