"""Keeps what JSON loses: the classes of events in places that declare none, and the names of time zones.

Such an event, as in an `ExceptionEvent`'s `inputs`, is stored as its fields and reads back as a dict. A `datetime`
reads back with a fixed offset, which compares equal but has no summer time. A map beside the fields says what they
were. It has the shape of the value: a dict leads on by field, key or position, a text is a zone's name, and a list
marks an event, as the label of its class and the map of what it holds in turn.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import datetime, time
from typing import Any, TypeVar
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel
from pydantic_core import to_json

from graphflow.engine.faults import FlowChanged
from graphflow.events import ControlEvent
from graphflow.graph.model import EventType

Model = TypeVar("Model", bound=BaseModel)
Map = dict[str, Any]

MAP_FIELD = "@events"
"""Where the map stands among an event's stored fields. It is no name that a field can have."""


_has_times: WeakKeyDictionary[type, bool] = WeakKeyDictionary()


def may_have_zones(model: type[BaseModel]) -> bool:
    """False if no field is declared to hold a time, at any depth, so that its values need no looking through."""
    if model not in _has_times:
        _has_times[model] = "time'" in repr(dict(model.__pydantic_core_schema__))  # `dict` builds a deferred one
    return _has_times[model]


def from_fields(model: type[Model], stored: Any) -> Model:
    return model.model_validate_json(to_json(stored), by_name=True)


def map_of(written: Any, read: Any, label: Callable[[EventType], Any] | None = None) -> Map:
    """Where `read` lacks a zone that `written` has and, given a `label`, where it has a dict in place of an event."""
    found: Map = {}
    parts = _parts(read)
    for name, (_, part) in _parts(written).items():
        again = parts[name][1] if name in parts else None
        if isinstance(part, datetime | time):
            if isinstance(zone := part.tzinfo, ZoneInfo) and zone.key and zone is not getattr(again, "tzinfo", zone):
                found[name] = zone.key
        elif label and isinstance(part, ControlEvent) and type(again) is dict:
            found[name] = [label(type(part)), map_of(part, from_fields(type(part), again), label)]
        elif inner := map_of(part, again, label):
            found[name] = inner
    return found


def restore(read: Any, places: Map, find: Callable[[Any], EventType] | None = None) -> Any:
    """Put those zones and events back. `read` must be newly made, as it is changed in place where it can be."""
    if not places:
        return read
    parts = _parts(read)
    changed: Any = list(read) if isinstance(read, tuple) else read
    for name, inner in places.items():
        if name not in parts:
            if find is None:  # a config may lose a field
                continue
            raise FlowChanged(f"a stored event holds an event or a time in {name!r}, and its class no longer has that")
        key, part = parts[name]
        if find and isinstance(inner, list):
            label, inner = inner
            part = from_fields(find(label), part)
        _put(changed, key, _in_zone(part, inner) if isinstance(inner, str) else restore(part, inner, find))
    return tuple.__new__(type(read), changed) if isinstance(read, tuple) else read


def _in_zone(value: Any, name: str) -> Any:
    """The same time on the clock. In the hour that comes twice, the stored offset tells which it was."""
    if not isinstance(value, datetime | time):
        return value  # the field's type has changed since
    try:
        zone = ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise FlowChanged(f"a stored time is in the zone {name}, which is unknown here; install tzdata") from None
    first, second = value.replace(tzinfo=zone, fold=0), value.replace(tzinfo=zone, fold=1)
    return second if first.utcoffset() != value.utcoffset() == second.utcoffset() else first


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
