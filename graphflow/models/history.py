"""Puts any history, also another provider's, into the shape that every provider insists on.

Turns alternate, the first and the last are the user's, and each call has one result at the start of the next turn.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from google.genai import types
from pydantic_core import to_json

from graphflow.models.contents import NO_RESULT

_SEAL = b"graphflow:"
_VALID_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")


@dataclass(slots=True)
class Call:
    """A tool call and its result, under an id that is unique in the history and that every provider accepts."""

    id: str
    call: types.FunctionCall
    result: types.FunctionResponse | None = None

    @property
    def response(self) -> dict[str, Any]:
        return (self.result.response or {}) if self.result else NO_RESULT

    @property
    def files(self) -> list[types.FunctionResponsePart]:
        return (self.result and self.result.parts) or []


@dataclass(slots=True)
class Turn:
    """A model's turn has its calls among its `parts` too. A user's has the `calls` that it answers only there."""

    model: bool
    parts: list[types.Part]
    calls: list[Call] = field(default_factory=list)


def turns(contents: Iterable[types.Content], is_own: Callable[[types.Part], object]) -> list[Turn]:
    """The history as turns. Of thoughts and other parts that say nothing, only the provider's own are kept."""
    turn = Turn(False, [])
    result = [turn]
    used: set[str] = set()
    waiting: dict[str | None, list[Call]] = {}
    for content in contents:
        by_model = content.role in ("model", "assistant")
        for part in content.parts or ():
            call, response = part.function_call, part.function_response
            if call is None and response is None and _says_nothing(part) and not is_own(part):
                continue
            model = by_model and not response
            if model != turn.model:
                turn = Turn(model, [], [] if model else turn.calls)
                result.append(turn)
                if model and waiting:
                    waiting = {}
            if call and model:
                paired = Call(_unique(call.id, used), call)
                turn.calls.append(paired)
                waiting.setdefault(call.id, []).append(paired)
            elif call:
                part = types.Part(text=f"The tool {call.name} was called with {as_json(call.args or {})}")
            elif response:
                if answered := _take(waiting, response):
                    answered.result = response
                    continue
                # A second or late result, as a long-running tool gives: no provider has a place for it.
                part = types.Part(text=f"A result of the tool {response.name}: {as_json(response.response)}")
            turn.parts.append(part)
    if turn.model:
        result.append(Turn(False, [] if turn.calls else [types.Part(text="Continue.")], turn.calls))
    if not result[0].parts:
        result[0].parts.append(types.Part(text="Follow your instructions."))
    return result


def _says_nothing(part: types.Part) -> bool:
    if part.thought:
        return True
    if part.text is not None:
        return not part.text or part.text.isspace()
    # What is left is a bare signature, or a step of one of Gemini's built-in tools.
    return not (part.inline_data or part.file_data or part.executable_code or part.code_execution_result)


def _unique(wanted: str | None, used: set[str]) -> str:
    if not wanted or wanted in used or not _VALID_ID.fullmatch(wanted):
        wanted = f"call{len(used):05}"  # Nine letters and digits, which is all that Mistral's templates take.
        while wanted in used:
            wanted += "x"
    used.add(wanted)
    return wanted


def _take(waiting: dict[str | None, list[Call]], response: types.FunctionResponse) -> Call | None:
    """The open call that this answers: by id, or by name and order if either side has no id."""
    call_id, name = response.id, response.name
    for key in (call_id, None) if call_id else waiting:
        calls = waiting.get(key, [])
        for index, each in enumerate(calls):
            if each.call.name == name or (call_id and key and not name):
                return calls.pop(index)
    return None


def as_json(value: object) -> str:
    return to_json(value, bytes_mode="base64", inf_nan_mode="strings").decode()


def seal(provider: str, data: dict[str, Any]) -> bytes:
    """What a provider must get back unchanged, as a `thought_signature`: the one field that nothing else reads."""
    return b"%b%b:%b" % (_SEAL, provider.encode(), json.dumps(data, separators=(",", ":")).encode())


def unseal(provider: str, part: types.Part) -> dict[str, Any] | None:
    if not (signature := part.thought_signature):
        return None
    prefix = b"%b%b:" % (_SEAL, provider.encode())
    return json.loads(signature[len(prefix) :]) if signature.startswith(prefix) else None


def is_sealed(part: types.Part) -> bool:
    """Whether its signature is from a provider other than Gemini."""
    return bool(part.thought_signature and part.thought_signature.startswith(_SEAL))
