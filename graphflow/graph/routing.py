"""Checks what a node returned against its annotation, and picks the edges that each event takes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from types import CoroutineType
from typing import Any

from pydantic import BaseModel

from graphflow.errors import GraphflowError
from graphflow.events import ControlEvent, Expired, InputRequest, StopEvent
from graphflow.graph.model import END, Edge, Guard, Node, Outlet, Sent, Shape
from graphflow.graph.text import type_names

_set_given = vars(BaseModel)["__pydantic_fields_set__"].__set__


class OutputError(GraphflowError):
    """A node returned what its annotation does not allow, or an event that no edge takes."""


@dataclass(slots=True)
class _Route:
    """The way out for one class of event. `fixed` is the edges taken, if that needs no look at the event."""

    outlet: int
    edges: tuple[Edge, ...]
    fixed: tuple[Edge, ...] | None
    fields: Callable[[Any], Hashable] | None
    """Reads all that its guards look at, if they are all on field values."""
    known: dict[Hashable, tuple[Edge, ...]]
    """The edges taken for those values before, so that a hundred guards cost no more than one."""
    given: set[str] | None = None
    """The `model_fields_set` of the first event that was returned by itself."""


class Router:
    """Routes one node's outputs. The route for each class of event is worked out once."""

    __slots__ = ("_edges", "_items", "_lists", "_singles", "node")

    def __init__(self, node: Node, edges: Sequence[Edge]) -> None:
        self.node = node
        self._edges = edges
        self._singles: dict[type, _Route] = {}
        self._lists: dict[frozenset[type], int] = {}
        """The outlet of a list whose items are of these classes."""
        self._items: dict[tuple[int, type], _Route] = {}

    def route(self, value: Any) -> Sequence[Sent]:
        """Raises `OutputError`, or whatever a guard raises."""
        route = self._singles.get(type(value))
        if route is not None:
            # The journal keeps every event, and this set is half of a small one. Frozen events can share it.
            if (given := value.__pydantic_fields_set__) is not route.given and given == route.given:
                _set_given(value, route.given)
            return ((route.outlet, value, route.fixed or _guarded(route, value)),)
        if type(value) is list and (known := self._lists.get(frozenset(map(type, value)))) is not None:
            return self._send(known, value)
        if value is None and None in self.node.shapes:
            return ()
        try:
            shape = self._shape_of(value)
        except OutputError:
            value = self.specialised(value, self.node.shapes)
            shape = self._shape_of(value)
        assert shape is not None
        outlets = self.node.outlets
        if isinstance(shape, tuple):
            parts = ((outlet, part) for outlet, part in zip(shape, value, strict=True) if outlet is not None)
            return [sent for at, part in parts for sent in self._send(at, part if outlets[at].many else (part,))]
        if outlets[shape].many:
            self._lists[frozenset(map(type, value))] = shape
            return self._send(shape, value)
        route = self._singles[type(value)] = self._route(shape, type(value))
        route.given = value.__pydantic_fields_set__ if value.model_config.get("frozen") else None
        return self._send(shape, (value,))

    def allows(self, value: Any) -> bool:
        """Whether the node could have returned this."""
        return any(self._fits(shape, value) for shape in self.node.shapes)

    def outlet_of(self, event: type, many: bool) -> int | None:
        """The outlet that declares the nearest base of this class."""
        outlets = self.node.outlets
        found = (
            i for base in event.__mro__ for i, each in enumerate(outlets) if each.many == many and base in each.types
        )
        return next(found, None)

    def edges_for(self, outlet: int, event: type) -> tuple[Edge, ...]:
        """The edges that an event of this class may take from this outlet, guards aside."""
        declared = next(base for base in event.__mro__ if base in self.node.outlets[outlet].types)
        fitting = [edge for edge in self._edges if edge.output is declared and edge.event in event.__mro__]
        onward = [edge for edge in fitting if edge.target != END and edge.role != "error"]
        if StopEvent in event.__mro__ and self.node.graph is None:
            return tuple(edge for edge in fitting if edge.target == END)
        # An ending that a node takes does not also end the graph, unless a stated edge says so.
        return tuple(edge for edge in fitting if edge.target != END or not onward or edge.guard or edge.otherwise)

    def rebind(self, sent: Sent) -> Sent | None:
        """The same way out along this router's own edges, or None if it has no such way."""
        outlet, event, taken = sent
        if outlet >= len(self.node.outlets) or not (
            event is None or isinstance(event, self.node.outlets[outlet].types)
        ):
            return None
        own = {(edge.target, edge.param): edge for edge in self._route(outlet, type(event)).edges} if event else {}
        edges = tuple(own[key] for edge in taken if (key := (edge.target, edge.param)) in own)
        return (outlet, event, edges) if len(edges) == len(taken) else None

    def specialised(self, value: Any, shapes: Sequence[Shape]) -> Any:
        """`InputRequest(...)` under `-> InputRequest[A]` is right to a type checker, so it gets the declared class."""
        if type(value) is list:
            return [self.specialised(each, shapes) for each in value]
        if type(value) is tuple:
            alike = [shape for shape in shapes if isinstance(shape, tuple) and len(shape) == len(value)]
            return tuple(self.specialised(part, [shape[at] for shape in alike]) for at, part in enumerate(value))
        declared = {each for shape in shapes if isinstance(shape, int) for each in self.node.outlets[shape].types}
        fitting = [each for each in declared if each.__pydantic_generic_metadata__["origin"] is type(value)]
        return fitting[0].model_validate(dict(value)) if len(fitting) == 1 else value

    def _shape_of(self, value: Any) -> Shape:
        if type(value) is not list and isinstance(value, ControlEvent):
            outlet = self.outlet_of(type(value), many=False)
            if outlet in self.node.shapes and outlet is not None:
                return outlet
        for shape in self.node.shapes:
            if self._fits(shape, value):
                return shape
        allowed = " | ".join(_spelled(shape, self.node.outlets) for shape in self.node.shapes)
        raise OutputError(f"it returned {_described(value)}, but its annotation allows only {allowed}")

    def _fits(self, shape: Shape, value: Any) -> bool:
        if shape is None:
            return value is None
        if isinstance(shape, tuple):
            return isinstance(value, tuple) and len(value) == len(shape) and all(map(self._fits, shape, value))
        types, many = self.node.outlets[shape]
        if many:
            if not isinstance(value, list):
                return False
            others = set(map(type, value)).difference(types)
            return not others or all(issubclass(each, types) for each in others)
        return isinstance(value, types)

    def _send(self, outlet: int, events: Sequence[ControlEvent]) -> list[Sent]:
        sent: list[Sent] = []
        route = last = None
        for event in events:
            if route is None or type(event) is not last:
                last = type(event)
                route = self._route(outlet, last)
            sent.append((outlet, event, route.fixed or _guarded(route, event)))
        return sent or [(outlet, None, ())]

    def _route(self, outlet: int, event: type) -> _Route:
        route = self._items.get((outlet, event))
        if route is None:
            edges = self.edges_for(outlet, event)
            is_request = InputRequest in event.__mro__
            fixed = None if is_request or any(edge.guard or edge.otherwise for edge in edges) else _distinct(edges)
            route = self._items[outlet, event] = _Route(
                outlet, edges, fixed, None if is_request else _reader(edges), {}
            )
        return route


def _reader(edges: Sequence[Edge]) -> Callable[[Any], Hashable] | None:
    guards = [edge.guard for edge in edges if edge.guard]
    names = dict.fromkeys(name for guard in guards for name in guard.fields or ())
    return attrgetter(*names) if names and all(guard.fields is not None for guard in guards) else None


def _guarded(route: _Route, event: ControlEvent) -> tuple[Edge, ...]:
    if (fields := route.fields) is None:
        return _passed(route, event)
    values = fields(event)
    try:
        edges = route.known.get(values)
    except TypeError:  # a list or a dict
        return _passed(route, event)
    if edges is None:
        edges = _passed(route, event)
        if any(edge.guard for edge in edges) and len(route.known) < len(route.edges):
            route.known[values] = edges
    return edges


def _passed(route: _Route, event: ControlEvent) -> tuple[Edge, ...]:
    name = type(event).__name__
    if isinstance(event, InputRequest) and event.deadline is not None and Expired not in event.answer_types():
        raise OutputError(f"its {name} has a deadline, so Expired must be among its answers: InputRequest[A | Expired]")
    passed = [edge for edge in route.edges if not edge.otherwise and (edge.guard is None or _passes(edge.guard, event))]
    if not any(edge.guard for edge in passed):
        passed += [edge for edge in route.edges if edge.otherwise]
    if passed:
        return _distinct(passed)
    if guards := [edge.guard.text for edge in route.edges if edge.guard]:
        raise OutputError(f"its {name} passed none of its guards ({'; '.join(guards)}); add an otherwise=True edge")
    raise OutputError(f"it returned {name}, which no edge takes")


def _passes(guard: Guard, event: ControlEvent) -> bool:
    if type(verdict := guard.test(event)) is CoroutineType:
        verdict.close()
        raise OutputError(f"its guard ({guard.text}) returned a coroutine; await things in a node")
    return bool(verdict)


def _distinct(edges: Sequence[Edge]) -> tuple[Edge, ...]:
    """An event reaches a parameter once, however many of the edges to it match."""
    first: dict[tuple[str, str], Edge] = {}
    for edge in edges:
        first.setdefault((edge.target, edge.param), edge)
    return tuple(first.values())


def _spelled(shape: Shape, outlets: Sequence[Outlet]) -> str:
    if shape is None:
        return "None"
    if isinstance(shape, tuple):
        return f"tuple[{', '.join(_spelled(part, outlets) for part in shape)}]"
    types, many = outlets[shape]
    return f"list[{type_names(types)}]" if many else type_names(types)


def _described(value: Any, nested: bool = False) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} (not an instance)"
    if isinstance(value, list) and not nested:
        return f"list[{' | '.join(dict.fromkeys(_described(item, True) for item in value))}]"
    if isinstance(value, tuple) and not nested:
        return f"tuple[{', '.join(_described(item, True) for item in value[:8])}]"
    return "None" if value is None else type(value).__name__
