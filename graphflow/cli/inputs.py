"""Turns what was typed into a start event or an answer."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Sequence
from enum import EnumMeta
from os.path import isfile
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from graphflow.cli.failures import CliError
from graphflow.cli.terminal import note
from graphflow.events import ControlEvent, UserMessageEvent
from graphflow.graph import hints
from graphflow.graph.model import EventType, Graph
from graphflow.resources.json_text import read_json
from graphflow.runtime.errors import AnswerError, InputError
from graphflow.runtime.inputs import input_fields, offered, start_event, takes_text, to_event

MAX_INPUT_BYTES = 64 * 2**20


def read_argument(given: str | None) -> str | None:
    if given == "-":
        return decoded(sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)).removesuffix("\n")
    return None if given is None else decoded(given.encode(errors="surrogateescape"))


def decoded(content: bytes) -> str:
    if len(content) > MAX_INPUT_BYTES:
        raise CliError(f"the input is larger than {MAX_INPUT_BYTES // 2**20} MiB")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise CliError(f"the input is not UTF-8 text (at byte {error.start})") from None


def read_object(text: str, what: str) -> dict[str, Any]:
    try:
        value = read_json(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f'{what} must be a JSON object, such as {{"name": "value"}}')
    return value


def start_input(graph: Graph, text: str | None, locale: str | None) -> ControlEvent:
    """A flow that takes only messages gets JSON as text, as an agent with an `input_schema` does."""
    try:
        event = start_event(graph, _text_or_fields(graph, text))
    except InputError as error:
        if takes_text(graph):
            raise
        examples = " or ".join(f"'{template(each)}'" for each in graph.start_events[:3])
        from_file = f"\nTo read it from that file, give: - < {shlex.quote(text)}" if text and isfile(text) else ""
        raise InputError(f"{error}\nGive it as JSON: {examples}{from_file}") from None
    return with_locale(event, locale)


def with_locale(event: ControlEvent, locale: str | None) -> ControlEvent:
    if locale is None:
        return event
    if "locale" not in type(event).model_fields:
        note((f"{type(event).__name__} has no field called locale, so --locale sets only the labels.", "yellow"))
        return event
    given = {name: value for name, value in event if name in event.model_fields_set}  # the rest still count as left out
    try:
        return type(event).model_validate(given | {"locale": locale}, by_name=True)
    except ValidationError as error:
        raise InputError(f"--locale does not fit {type(event).__name__}: {error.errors()[0]['msg']}") from None


def _text_or_fields(graph: Graph, text: str | None) -> Any:
    if text is None or not text.lstrip().startswith("{") or graph.start_events == (UserMessageEvent,):
        return text
    return read_object(text, "the input")


def asked_fields(event: EventType) -> dict[str, FieldInfo]:
    """The required ones or, if none is, all of them."""
    fields = {"text": event.model_fields["text"]} if event is UserMessageEvent else input_fields(event)
    return {name: field for name, field in fields.items() if field.is_required()} or fields


def field_value(field: FieldInfo, text: str) -> Any:
    """Pydantic reads numbers, dates, and yes or no from text. Lists, objects and listed numbers need JSON."""
    if str in hints.members(field.annotation):
        return text
    text = text.strip()
    if text.startswith(("[", "{")) or text == "null" or (text.isdigit() and text not in choices(field)):
        try:
            return read_json(text)
        except (json.JSONDecodeError, RecursionError):
            return text
    return text


def choices(field: FieldInfo) -> list[Any]:
    members = hints.members(field.annotation)
    listed = [value for each in members if get_origin(each) is Literal for value in get_args(each)]
    return listed + [value.value for each in members if isinstance(each, EnumMeta) for value in each]  # type: ignore[var-annotated]


def read_answer(text: str, types: Sequence[EventType]) -> ControlEvent:
    """JSON, the name of an event that needs no values, or the value of the only event's only field."""
    types = offered(types)
    value: Any = text
    named = [each for each in types if each.__name__.lower() == text.strip().lower()]
    try:
        if text.lstrip().startswith("{"):
            value = read_object(text, "it")
        elif named and (len(types) > 1 or not asked_fields(named[0])):
            value, types = {}, named
        elif len(types) == 1 and len(fields := asked_fields(types[0])) == 1:
            return to_event({name: field_value(field, text) for name, field in fields.items()}, types, strict=False)
        return to_event(value, types)
    except ValueError as error:
        raise AnswerError(f"the answer does not fit: {error}") from None


def template(event: EventType, *, named: bool = False) -> str:
    """JSON with a blank for each value that is needed."""
    pairs = (f'"{name}": {blank(field)}' for name, field in asked_fields(event).items())
    fields = f"{{{', '.join(pairs)}}}"
    return f'{{"{event.__name__}": {fields}}}' if named else fields


def blank(field: FieldInfo) -> str:
    if listed := choices(field):
        return "|".join(json.dumps(each, default=str) for each in listed)
    return {bool: "true|false", str: '"..."', int: "N", float: "N"}.get(hints.members(field.annotation)[0], "...")
