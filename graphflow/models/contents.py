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
_set_values, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


def changed(model: Model, **values: Any) -> Model:
    """`model_copy(update=...)` at a third of its cost, for a model with no extra fields or private attributes."""
    copy = object.__new__(type(model))
    _set_values(copy, model.__dict__ | values)
    _set_given(copy, model.__pydantic_fields_set__.union(values))
    _set_extra(copy, None)
    _set_private(copy, None)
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
