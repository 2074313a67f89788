"""Turns the `when=` of an edge into a guard."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from graphflow.graph import hints
from graphflow.graph.model import EventType, Guard
from graphflow.graph.signature import Misfit
from graphflow.graph.text import suggestion

When = Mapping[str, Any] | Callable[[Any], object]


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
    name = getattr(hints.underlying(when), "__name__", "<lambda>")
    return Guard(when, "if ..." if name == "<lambda>" else name)


def _check_field(event: EventType, name: str, value: Any) -> None:
    field = event.model_fields.get(name)
    if field is None:
        if not hasattr(event, name):
            message = f"has a guard on {name!r}, which is not a field of {event.__name__}."
            raise Misfit(message, suggestion(name, event.model_fields))
    elif get_origin(field.annotation) is Literal and value not in (allowed := get_args(field.annotation)):
        message = f"has a guard that can never pass: {event.__name__}.{name} is never {value!r}."
        raise Misfit(message, suggestion(str(value), map(str, allowed)))
