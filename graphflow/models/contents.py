"""Makes google.genai's messages from values that need no checking, at a tenth of what its validators cost."""

from __future__ import annotations

from typing import Any, TypeVar

from google.genai import types
from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)

NO_RESULT = {"error": "This call was interrupted and has no result."}
"""What a model is told in place of a result that never came."""

_PART = types.Part()
_CALL = types.FunctionCall()
_RESPONSE = types.FunctionResponse()
_CONTENT = types.Content()
_set = object.__setattr__


def changed(model: Model, **values: Any) -> Model:
    """`model_copy(update=...)` at a third of its cost, for a model with no extra fields or private attributes."""
    copy = object.__new__(type(model))
    _set(copy, "__dict__", model.__dict__ | values)
    _set(copy, "__pydantic_fields_set__", {*model.__pydantic_fields_set__, *values})
    _set(copy, "__pydantic_extra__", None)
    _set(copy, "__pydantic_private__", None)
    return copy


def text_part(text: str) -> types.Part:
    return changed(_PART, text=text)


def call_part(tool: str, args: dict[str, Any]) -> types.Part:
    return changed(_PART, function_call=changed(_CALL, name=tool, args=args))


def result_part(call_id: str | None, tool: str | None, response: dict[str, Any]) -> types.Part:
    return changed(_PART, function_response=changed(_RESPONSE, id=call_id, name=tool, response=response))


def from_user(parts: list[types.Part]) -> types.Content:
    return changed(_CONTENT, role="user", parts=parts)


def from_model(parts: list[types.Part]) -> types.Content:
    return changed(_CONTENT, role="model", parts=parts)
