"""Keeps the classes of events in places that declare none, such as an `ExceptionEvent`'s `inputs`.

Such an event is stored as its fields and reads back as a dict. A map beside the fields says which dicts were events. It
has the shape of the value: a dict leads on by field, key or position, and a list marks an event, as the label of its
class and the map of what it holds in turn.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from graphflow.engine.faults import FlowChanged
from graphflow.events import ControlEvent
from graphflow.graph.model import EventType

Model = TypeVar("Model", bound=BaseModel)
Map = dict[str, Any]

MAP_FIELD = "@events"
"""Where the map stands among an event's stored fields. It is no name that a field can have."""


def from_fields(model: type[Model], stored: Any) -> Model:
    return model.model_validate_json(to_json(stored), by_name=True)


def map_of(written: Any, read: Any, label: Callable[[EventType], Any]) -> Map:
    """Where `read` has a dict in place of an event in `written`."""
    found: Map = {}
    parts = _parts(read)
    for name, (_, part) in _parts(written).items():
        again = parts[name][1] if name in parts else None
        if isinstance(part, ControlEvent) and type(again) is dict:
            found[name] = [label(type(part)), map_of(part, from_fields(type(part), again), label)]
        elif inner := map_of(part, again, label):
            found[name] = inner
    return found


def restore(read: Any, places: Map, find: Callable[[Any], EventType]) -> Any:
    """Turn those dicts into events. `read` must be newly made, as it is changed in place where it can be."""
    if not places:
        return read
    parts = _parts(read)
    changed: Any = list(read) if isinstance(read, tuple) else read
    for name, inner in places.items():
        if name not in parts:
            raise FlowChanged(f"a stored event holds another in {name!r}, and its class no longer has that")
        key, part = parts[name]
        if isinstance(inner, list):
            label, inner = inner
            part = from_fields(find(label), part)
        _put(changed, key, restore(part, inner, find))
    return tuple.__new__(type(read), changed) if isinstance(read, tuple) else read


def _parts(value: Any) -> dict[str, tuple[Any, Any]]:
    """What it holds, each with its key, by its name in a map: the key if that is a text, and else the position."""
    pairs: Any = ()
    if isinstance(value, BaseModel):
        pairs = (vars(value) | (value.model_extra or {})).items()
    elif is_dataclass(value):
        pairs = ((each.name, getattr(value, each.name)) for each in fields(value))
    elif isinstance(value, dict):
        pairs = value.items()
    elif isinstance(value, list | tuple | deque):
        pairs = enumerate(value)
    return {key if type(key) is str else str(position): (key, part) for position, (key, part) in enumerate(pairs)}


def _put(holder: Any, key: Any, part: Any) -> None:
    if isinstance(holder, BaseModel):
        (holder.model_extra if holder.model_extra and key in holder.model_extra else vars(holder))[key] = part
    elif is_dataclass(holder):
        object.__setattr__(holder, key, part)
    else:
        holder[key] = part
