"""Makes google.genai's messages from values that need no checking."""

from __future__ import annotations

from typing import Any

from google.genai.types import Content, FunctionCall, FunctionResponse, Part

from graphflow.models.assembly import assembled

NO_RESULT = {"error": "This call was interrupted and has no result."}
"""What a model is told in place of a result that never came."""

_PART, _CALL, _RESPONSE = (vars(cls()) for cls in (Part, FunctionCall, FunctionResponse))
_FROM_USER, _FROM_MODEL = (vars(Content(role=role)) for role in ("user", "model"))
_CONTENT_FIELDS = {"role", "parts"}
"""A `Content` has no others, so they can all share this."""


def text_part(text: str) -> Part:
    part = _PART.copy()
    part["text"] = text
    return assembled(Part, part, {"text"})


def call_part(tool: str, args: dict[str, Any]) -> Part:
    call, part = _CALL.copy(), _PART.copy()
    call["name"], call["args"] = tool, args
    part["function_call"] = assembled(FunctionCall, call, {"name", "args"})
    return assembled(Part, part, {"function_call"})


def result_part(call_id: str | None, tool: str | None, response: dict[str, Any]) -> Part:
    result, part = _RESPONSE.copy(), _PART.copy()
    result["id"], result["name"], result["response"] = call_id, tool, response
    part["function_response"] = assembled(FunctionResponse, result, {"id", "name", "response"})
    return assembled(Part, part, {"function_response"})


def from_user(parts: list[Part]) -> Content:
    content = _FROM_USER.copy()
    content["parts"] = parts
    return assembled(Content, content, _CONTENT_FIELDS)


def from_model(parts: list[Part]) -> Content:
    content = _FROM_MODEL.copy()
    content["parts"] = parts
    return assembled(Content, content, _CONTENT_FIELDS)
