"""Words what a run came to, and the commands with which it can go on."""

from __future__ import annotations

import re
import shlex
from dataclasses import asdict
from typing import Any

from graphflow.cli.asking import show_request
from graphflow.cli.inputs import template
from graphflow.cli.options import RunnerFlags
from graphflow.cli.terminal import as_json, count, note, one_line
from graphflow.events import ExceptionEvent, StopEvent
from graphflow.runtime.inputs import offered
from graphflow.runtime.requests import Request
from graphflow.runtime.result import RunResult

_ERRORS_SHOWN = 50
_PASSWORD = re.compile(r"^[^/]*//[^/]*:[^/]*@|password=")


def command(verb: str, target: str, flags: RunnerFlags, *arguments: str) -> str:
    """With the options that this command was given, since a resume needs the same ones. No password is printed."""
    given = {f"--{name.replace('_', '-')}": str(value) for name, value in asdict(flags).items() if value is not None}
    if _PASSWORD.search(given.get("--store", "")):
        given["--store"] = "URL"
    return shlex.join(["graphflow", verb, target, *arguments, *(part for pair in given.items() for part in pair)])


def output_text(result: RunResult) -> str:
    """The message or, for a stop that has none, its values."""
    if result.text or not isinstance(result.output, StopEvent):
        return result.text
    values = {name: value for name, value in result.output if value is not None or name not in StopEvent.model_fields}
    value = values["result"] if list(values) == ["result"] else values
    return "" if not values else value if isinstance(value, str) else as_json(value, indent=2)


def note_tolerated(result: RunResult) -> None:
    errors = result.tolerated
    for error in errors[:_ERRORS_SHOWN]:
        note(("Warning: ", "bold yellow"), f"{error.node} failed: {error.error_type}: {error.message}{_inputs(error)}")
    if len(errors) > _ERRORS_SHOWN:
        note(("Warning: ", "bold yellow"), f"{count(len(errors), 'failure')} in all; --json lists them.")


def _inputs(error: ExceptionEvent) -> str:
    return f" (given {one_line(as_json(error.inputs), 200)})" if error.inputs else ""


def note_requests(requests: list[Request], target: str, flags: RunnerFlags) -> None:
    for request in requests[:_ERRORS_SHOWN]:
        show_request(request)
        which = ["--request", request.id] if len(requests) > 1 else []
        types = offered(request.event.answer_types())
        for each in types:
            note("  ", command("resume", target, flags, request.run_id, template(each, named=len(types) > 1), *which))
        if not types:
            note("  ", command("resume", target, flags, request.run_id))
    if len(requests) > _ERRORS_SHOWN:
        note(f"{count(len(requests), 'request')} in all; --json lists them.")


def result_json(result: RunResult, error: str | None) -> dict[str, Any]:
    return {
        "status": "interrupted" if result.status == "running" else result.status,
        "run_id": result.run_id,
        "session_id": result.session_id,
        "text": result.text,
        "output_type": type(result.output).__name__ if result.output else None,
        "output": result.output,
        "state": result.state,
        "path": result.path,
        "requests": [_request_json(request) for request in result.requests],
        "errors": result.errors,
        "error": error,
        "usage": result.usage,
    }


def _request_json(request: Request) -> dict[str, Any]:
    answers = {each.__name__: each.model_json_schema() for each in offered(request.event.answer_types())}
    place = {"id": request.id, "node": request.node, "deadline": request.deadline}
    return {**place, "prompt": request.event.prompt, "event": request.event, "answers": answers}
