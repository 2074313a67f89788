"""Short digests of the parts of a flow that a run used, by which a resume tells whether they have changed."""

from __future__ import annotations

import hashlib
from enum import Enum
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin
from weakref import WeakKeyDictionary

from pydantic import BaseModel, JsonValue

from graphflow.engine.layout import Site
from graphflow.graph import hints

_of_events: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def event_fingerprint(event: type[BaseModel]) -> str:
    """Follows the names and types of the fields, at every depth; not their order, defaults or descriptions."""
    if event not in _of_events:
        _of_events[event] = _digest(_shape(event, set()))
    return _of_events[event]


def node_fingerprint(site: Site) -> str:
    """Follows what kind of node it is and how its inputs are matched; not its body, options or outputs."""
    node = site.node
    kind = "function" if node.body else "graph" if node.graph else "wait"
    joins = site.layout.graph.joins
    matched = joins.fingerprint(node.name) if joins else ""
    return _digest(repr((kind, sorted(port.mode for port in node.inputs), matched)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _shape(annotation: Any, enclosing: set[type]) -> str:
    # Nothing here may follow pydantic's own definition of JsonValue, or the order of a union, which typing caches.
    if annotation is JsonValue or (get_origin(annotation) in (Union, UnionType) and JsonValue in get_args(annotation)):
        return "JSON"
    members = sorted(hints.members(annotation), key=hints.spelled)
    return "|".join(sorted(_member_shape(member, enclosing) for member in members))


def _member_shape(member: Any, enclosing: set[type]) -> str:
    origin = get_origin(member)
    if origin is Literal:
        return "Literal"  # like an enum it may gain values; one that a record holds and it has lost fails when read
    if origin is not None:
        return f"{origin.__name__}[{','.join(_shape(each, enclosing) for each in get_args(member))}]"
    if isinstance(member, type) and issubclass(member, BaseModel) and member not in enclosing:
        enclosing.add(member)
        if not member.__pydantic_complete__:
            member.model_rebuild(raise_errors=False)
        fields = sorted(member.model_fields.items())
        return "{" + ",".join(f"{name}:{_shape(field.annotation, enclosing)}" for name, field in fields) + "}"
    if isinstance(member, type) and issubclass(member, Enum):
        return "Enum"
    return str(getattr(member, "__name__", type(member).__name__))
