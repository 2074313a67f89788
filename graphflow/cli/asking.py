"""Puts a run's requests to the person at the terminal."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout, suppress
from typing import Any

from pydantic.fields import FieldInfo

from graphflow.cli.inputs import MAX_INPUT_BYTES, asked_fields, choices, decoded, field_value, read_answer
from graphflow.cli.terminal import as_json, clean, note
from graphflow.events import ControlEvent, InputRequest
from graphflow.graph import hints
from graphflow.graph.model import EventType
from graphflow.runtime.errors import AnswerError
from graphflow.runtime.inputs import offered, to_event
from graphflow.runtime.requests import Request

_YES_OR_NO = ("y", "yes", "true", "n", "no", "false")


def read_line(prompt: str) -> str:
    """Raises `EOFError` at the end of the input."""
    if not sys.stdin.isatty():
        if not (line := sys.stdin.buffer.readline(MAX_INPUT_BYTES + 1)):
            raise EOFError
        return decoded(line).removesuffix("\n")
    with suppress(ImportError):
        import readline  # noqa: F401  Gives input() its editing keys and history.
    with redirect_stdout(sys.stdout if sys.stdout.isatty() else sys.stderr):
        return decoded(input(clean(prompt)).encode(errors="surrogateescape"))


def show_request(request: Request) -> None:
    """In full, since nobody should approve what they have seen only part of."""
    event = request.event
    note(("? ", "bold yellow"), (event.prompt or f"{request.node} waits for an answer.", "bold"))
    for name, value in event:
        if name not in InputRequest.model_fields and name != "call_id":
            note((f"  {name}: ", "dim"), value if isinstance(value, str) and "\n" not in value else as_json(value))
    if request.deadline:
        note((f"  expires {request.deadline.astimezone():%Y-%m-%d %H:%M:%S %Z}", "dim"))


def ask(request: Request) -> ControlEvent | None:
    """Asks until the answer fits. None if the person leaves with Ctrl-C or Ctrl-D, or if there is nothing to say."""
    types = offered(request.event.answer_types())
    if not types:
        return None
    show_request(request)
    while True:
        try:
            return _ask(types)
        except ValueError as error:
            note((f"  {error}", "red"))
        except (EOFError, KeyboardInterrupt):
            note()
            return None


def _ask(types: list[EventType]) -> ControlEvent:
    event = types[0]
    if len(types) > 1 or not asked_fields(event):
        numbered = {str(number): each for number, each in enumerate(types, 1)}
        line = read_line(f"  {', '.join(f'{number} {each.__name__}' for number, each in numbered.items())}: ").strip()
        if line.startswith("{"):
            return read_answer(line, types)
        if not (chosen := (numbered | {each.__name__.lower(): each for each in types}).get(line.lower())):
            raise AnswerError("type one of the numbers or names, or Ctrl-D to answer later")
        event = chosen
    values: dict[str, Any] = {}
    for index, (name, field) in enumerate(asked_fields(event).items()):
        line = read_line(f"  {name}{_hint(field)}: ")
        if not index and line.lstrip().startswith("{"):
            with suppress(AnswerError):
                return read_answer(line, [event])
        while _is_yes_or_no(field) and line.strip().lower() not in _YES_OR_NO and (line.strip() or field.is_required()):
            line = read_line("  Please type y or n: ")
        if line.strip() or field.is_required():
            values[name] = field_value(field, line)
    return to_event(values, [event], strict=False)


def _is_yes_or_no(field: FieldInfo) -> bool:
    return [each for each in hints.members(field.annotation) if each is not type(None)] == [bool]


def _hint(field: FieldInfo) -> str:
    listed = ["y", "n"] if _is_yes_or_no(field) else choices(field)
    parts = [f"({field.description})" if field.description else "", f"[{'/'.join(map(str, listed))}]" if listed else ""]
    return "".join(f" {part}" for part in (*parts, "" if field.is_required() else "(optional)") if part)
