"""Turns what a caller gives (an event, text, or a dict of fields) into one of the events that is expected."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from graphflow.events import ControlEvent, Expired, UserMessageEvent
from graphflow.graph.model import EventType, Graph
from graphflow.graph.text import type_names
from graphflow.runtime.errors import InputError

MAX_ID_LENGTH = 256


def start_event(graph: Graph, value: Any) -> ControlEvent:
    """A front end may take other inputs too, through a function in its graph's `meta["convert_input"]`."""
    if convert := graph.meta.get("convert_input"):
        value = convert(value)
    if isinstance(value, graph.start_events):
        return value
    value = {} if value is None else value
    # A start event that a node sends, as to a sub-graph, is meant only if no other fits.
    if len(graph.start_events) > 1:
        sent = {edge.event for edge in graph.edges if edge.source != graph.start.name}
        with suppress(ValueError):
            return to_event(value, [each for each in graph.start_events if each not in sent])
    try:
        return to_event(value, graph.start_events)
    except ValueError as error:
        starters = dict.fromkeys(graph.nodes[edge.target] for edge in graph.edges if edge.source == graph.start.name)
        place = ", ".join(f"{node.name} at {node.source}" for node in list(starters)[:3])
        raise InputError(f"the input does not fit {graph.name} ({place}): {error}") from None


def to_answer(value: Any, types: Sequence[EventType]) -> ControlEvent:
    """`Expired` has no fields, so an empty dict would pass for it. It is taken only as the event itself."""
    return to_event(value, types if isinstance(value, Expired) else offered(types))


def offered(types: Iterable[EventType]) -> list[EventType]:
    """The answers that a person can give: only the clock answers with `Expired`."""
    return [each for each in types if each is not Expired]


def takes_text(graph: Graph) -> bool:
    """Whether a line of text is enough to start it."""
    try:
        start_event(graph, "Hello")
    except InputError:
        return False
    return True


def to_event(
    value: Any, types: Sequence[EventType], *, may_be_named: bool = True, strict: bool | None = None
) -> ControlEvent:
    """Raises `ValueError`. Where several classes could fit, `{"ClassName": {...}}` says which.

    `strict=False` is for values that were typed as words, which a strict event could never take.
    """
    if isinstance(value, ControlEvent):
        if isinstance(value, tuple(types)):
            return value
        raise ValueError(f"expected {type_names(types)}, got {type(value).__name__}")
    if isinstance(value, str):
        if issubclass(UserMessageEvent, tuple(types)):
            return UserMessageEvent(text=value)
        if messages := [each for each in types if issubclass(each, UserMessageEvent)]:
            return to_event({"text": value}, messages)
    if not isinstance(value, Mapping):
        given = "text" if isinstance(value, str) else type(value).__name__
        if isinstance(value, type):
            given = f"the class {value.__name__} (not an instance)"
        raise ValueError(f"expected {' or '.join(map(described, types))}, got {given}")
    for each in types if may_be_named else ():
        if list(value) == [each.__name__] and each.__name__ not in each.model_fields:
            return to_event(value[each.__name__], [each], may_be_named=False, strict=strict)
    fitting, problems = [], []
    for each in types:
        try:
            fitting.append(_from_fields(each, value, strict))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc'])) or 'it'}: {fault['msg']}" for fault in error.errors()[:5])
            problems.append(f"for {described(each)}, {'; '.join(faults)}")
    if len(fitting) > 1:
        names = [type(each).__name__ for each in fitting]
        raise ValueError(f'it could be any of {", ".join(names)}; say which, as in {{"{names[0]}": {{...}}}}')
    if not fitting:
        raise ValueError(" / ".join(problems))
    return fitting[0]


def _from_fields(event: EventType, values: Mapping[str, Any], strict: bool | None) -> ControlEvent:
    from graphflow.resources.validation import validated_input

    try:
        return validated_input(event, values, strict)
    except RecursionError:
        raise ValueError("it contains itself, or is nested too deeply") from None


def input_fields(event: EventType) -> dict[str, FieldInfo]:
    """The fields, each under the key that an input gives it by."""
    from graphflow.resources.validation import aliases

    if not event.model_config.get("validate_by_alias", True):
        return dict(event.model_fields)
    return {next(iter(aliases(field)), name): field for name, field in event.model_fields.items()}


def described(event: EventType) -> str:
    return f"{event.__name__}({', '.join(input_fields(event))})"


def check_id(what: str, value: object) -> None:
    if value is not None and not (isinstance(value, str) and 0 < len(value) <= MAX_ID_LENGTH):
        raise InputError(f"{what} must be a text of 1 to {MAX_ID_LENGTH} characters")
