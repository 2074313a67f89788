"""Turns a function's signature into ports, resources and outlets."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from types import FunctionType, NoneType
from typing import Any, TypeGuard, get_args, get_origin

from graphflow.events import ControlEvent, DisplayEvent, UserMessageEvent
from graphflow.graph import hints
from graphflow.graph.model import Body, EventType, Outlet, Port, Resource, Shape
from graphflow.graph.problems import Source

_INPUT_FORMS = "An input is A, A | B, A | None or list[A], where A and B are subclasses of ControlEvent."
_OUTPUT_FORMS = "Return A, A | B, tuple[A, B], list[A] or None, where A and B are subclasses of ControlEvent."


class Misfit(Exception):
    """An annotation that a node cannot have. The arguments are what is wrong, and the fix."""


_OWN_CONFIG = "self.config"


@dataclass(slots=True)
class Reading:
    """A function's body, as far as it could be read, and what is wrong with the rest."""

    body: Body
    input_faults: list[tuple[str, str]]
    output_faults: list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Method:
    """A method as a node's function: every execution calls it on a new instance of its class."""

    function: Callable[..., Any]
    owner: type
    config: type | None = None
    """The class of the resource that the instance gets as its `config`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.owner(), *args, **kwargs)


def is_event(annotation: Any) -> TypeGuard[EventType]:
    # ABCMeta's issubclass is slow, and fills a cache for each of pydantic's classes.
    return isinstance(annotation, type) and ControlEvent in annotation.__mro__


def together(shapes: Iterable[Shape]) -> tuple[tuple[int, ...], ...]:
    """For each shape, the outlets that it sends."""
    groups = (shape if isinstance(shape, tuple) else (shape,) for shape in shapes)
    return tuple(dict.fromkeys(tuple(index for index in group if index is not None) for group in groups))


def read(
    func: Callable[..., Any],
    added_at: Source,
    *,
    scopes: hints.Scopes = (),
    may_return_text: bool = False,
) -> Reading:
    """Read `func`. `added_at` is its source if it has none of its own."""
    owner = config = None
    if isinstance(func, Method):
        owner, config, func = func.owner, func.config, func.function
    signature = inspect.signature(func)
    bound = func.keywords if isinstance(func, partial) else ()
    parameters = [each for each in list(signature.parameters.values())[owner is not None :] if each.name not in bound]
    ports: list[Port] = []
    resources = [Resource(_OWN_CONFIG, config, True)] if config else []
    input_faults: list[tuple[str, str]] = []
    output_faults: list[tuple[str, str]] = []
    for parameter in parameters:
        try:
            taken = _read_parameter(parameter, func, scopes)
        except Misfit as misfit:
            input_faults.append(misfit.args)
        else:
            if isinstance(taken, Port):
                ports.append(taken)
            elif taken:
                resources.append(taken)
    if not ports and not input_faults:
        lacks_self = owner is not None and next(iter(signature.parameters), "self") != "self"
        fix = "It is a method, so put `self` first." if lacks_self else "Give it a ControlEvent parameter."
        input_faults.append(("takes no event, so nothing can start it.", fix))

    outlets: dict[Outlet, int] = {}
    shapes: list[Shape] = []
    try:
        plain = hints.underlying(func)
        if inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain):
            raise Misfit("is a generator.", "Return a list[A] to fan out; stream with an EventDisplayer.")
        returned = None if signature.return_annotation is signature.empty else signature.return_annotation
        for member in hints.members(_resolve(returned, "its return type", func, scopes)):
            shapes += _read_shapes(UserMessageEvent if may_return_text and member is str else member, outlets)
    except Misfit as misfit:
        output_faults.append(misfit.args)

    call = _by_keyword(func, owner, [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY])
    source = hints.defined_at(func) or added_at
    takes = call.__code__.co_varnames[: call.__code__.co_argcount] if type(call) is FunctionType else ()
    only = takes[0] if len(ports) == 1 and not resources and takes[:1] == (ports[0].name,) else None
    body = Body(call, hints.is_async(func), tuple(ports), tuple(resources), tuple(outlets), tuple(shapes), source, only)
    return Reading(body, input_faults, output_faults)


def _by_keyword(func: Callable[..., Any], owner: type | None, positional: list[str]) -> Callable[..., Any]:
    if owner is None and not positional:
        return func

    def call(**arguments: Any) -> Any:
        leading = [arguments.pop(name) for name in positional if name in arguments] if positional else ()
        if owner is None:
            return func(*leading, **arguments)
        instance = _configured(owner, arguments.pop(_OWN_CONFIG)) if _OWN_CONFIG in arguments else owner()
        return func(instance, *leading, **arguments)

    call.__wrapped__ = func  # type: ignore[attr-defined]
    return call


def _configured(owner: Any, config: Any) -> Any:
    """A new instance, which has its config before its `__init__` runs."""
    instance = owner.__new__(owner)
    vars(instance)["config"] = config
    instance.__init__()
    return instance


def _resolve(annotation: Any, what: str, func: Callable[..., Any], scopes: hints.Scopes) -> Any:
    try:
        return hints.resolve(annotation, func, scopes)
    except Exception as error:
        raise Misfit(
            f"has an annotation on {what} that cannot be read: {error}.",
            "Check its spelling, and import or define it outside `if TYPE_CHECKING`.",
        ) from None


def _read_parameter(
    parameter: inspect.Parameter, func: Callable[..., Any], scopes: hints.Scopes
) -> Port | Resource | None:
    name = parameter.name
    required = parameter.default is parameter.empty
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise Misfit(f"takes *{name}, which says nothing of its events.", "Name each input, or take a list[A].")
    if parameter.annotation is parameter.empty:
        if required:
            raise Misfit(f"has no annotation on its parameter {name!r}.", "Annotate it with the event that it takes.")
        return None
    annotation = _resolve(parameter.annotation, f"its parameter {name!r}", func, scopes)
    everything = hints.members(annotation)
    choices = [member for member in everything if member is not NoneType]
    optional = len(choices) < len(everything) or parameter.default is None
    if choices and all(map(is_event, choices)):
        return Port(name, tuple(choices), "optional" if optional else "one")
    if len(everything) == 1 and (items := _list_of_events(everything[0])):
        return Port(name, items, "list")
    if not _mentions_event(annotation):
        if len(choices) == 1 and _is_injectable(choices[0]):
            return Resource(name, choices[0], required)
        if not required:
            return None
    raise Misfit(f"takes {name}: {hints.spelled(annotation)}, which is not an event or a resource.", _INPUT_FORMS)


def _is_injectable(annotation: Any) -> bool:
    cls = get_origin(annotation) or annotation
    plain = getattr(cls, "__module__", "builtins") in ("builtins", "typing")
    return not plain and not (isinstance(cls, type) and issubclass(cls, DisplayEvent))


def _mentions_event(annotation: Any) -> bool:
    return any(is_event(each) or any(map(_mentions_event, get_args(each))) for each in hints.members(annotation))


def _list_of_events(annotation: Any) -> tuple[EventType, ...] | None:
    if get_origin(annotation) is not list or not get_args(annotation):
        return None
    items = hints.members(get_args(annotation)[0])
    return tuple(items) if all(map(is_event, items)) else None


def _read_shapes(member: Any, outlets: dict[Outlet, int]) -> list[Shape]:
    def index(part: Any) -> int | None:
        if part is NoneType:
            return None
        if is_event(part):
            return outlets.setdefault(Outlet((part,), False), len(outlets))
        if items := _list_of_events(part):
            return outlets.setdefault(Outlet(items, True), len(outlets))
        if isinstance(part, type) and issubclass(part, DisplayEvent):
            raise Misfit(f"returns {part.__name__}, which is a DisplayEvent.", "Show it with an EventDisplayer.")
        raise Misfit(f"returns {hints.spelled(member)}, which is not an event.", _OUTPUT_FORMS)

    if get_origin(member) is tuple and get_args(member):
        return list(product(*([index(part) for part in hints.members(place)] for place in get_args(member))))
    return [index(member)]
