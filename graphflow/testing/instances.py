"""Strategies for instances of annotated types, such as events, which pass their own validators."""

from __future__ import annotations

from typing import Any, get_args

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticSerializationError, to_json

from graphflow.events import Expired, InputRequest, UserMessageEvent
from graphflow.graph.hints import spelled
from graphflow.testing.errors import CannotGenerate
from graphflow.testing.values import UNKNOWN_TYPE, Values, object_of

_TRIES = 10
_REFUSALS_BEFORE_GIVING_UP = 6
_FILES = [
    {"mime_type": "text/plain", "data": "aGVsbG8=", "name": "a.txt"},
    {"mime_type": "image/png", "data": "iVBORw0KGgo="},
    {"mime_type": "application/pdf", "uri": "https://example.com/a.pdf", "name": "a.pdf"},
]
_MESSAGE_EXTRAS: dict[str, tuple[set[str], SearchStrategy[Any]]] = {
    "locale": ({"locale", "LocaleHandler"}, st.sampled_from(["en", "de", "fr", "it", "de-CH", "ja"])),
    "attachments": ({"attachments"}, st.lists(st.sampled_from(_FILES), max_size=2)),
}
"""A message has these only if the code has one of the names that read them."""


class _MarkUnknown(GenerateJsonSchema):
    """Leaves a mark where pydantic would raise, so that the error can name the field, or an override can fill it."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {UNKNOWN_TYPE: getattr(schema.get("cls"), "__name__", None) or f"value of {error_info}"}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        made = super().dict_schema(schema)
        if schema.get("keys_schema", {}).get("type") in ("int", "float"):  # JSON Schema has only texts as keys
            made["propertyNames"] = self.generate_inner(schema["keys_schema"])
        return made

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        if schema.get("tz_constraint") == "naive":
            return {"enum": ["2026-01-01T00:00:00", "2031-06-30T12:30:00", "2020-02-29T23:59:59"]}
        return super().datetime_schema(schema)


def instances(kind: Any, values: Values, name: str | None = None) -> SearchStrategy[Any]:
    """Raises `CannotGenerate`: for an unknown type at once, and on a draw if validators refuse all that is tried."""
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
    name = kind.__name__ if is_model else name or spelled(kind)
    if (given := values.override(name)) is not None:
        return given
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        schema = adapter.json_schema(by_alias=False, schema_generator=_MarkUnknown)
    except PydanticUserError:
        raise CannotGenerate(name, f"nothing says how to make a {spelled(kind)}") from None
    if not is_model or kind.__pydantic_root_model__:
        return _validated(kind, adapter, values.of(schema, name), {}, name)
    fields = values.fields(schema, name)
    required = {key for key, field in kind.model_fields.items() if field.is_required()}
    required |= {key for key in fields if f"{name}.{key}" in values.overrides}
    if issubclass(kind, UserMessageEvent):
        required.add("text")
        for key, (signs, strategy) in _MESSAGE_EXTRAS.items():
            if key not in required and values.mentions.names.isdisjoint(signs):
                fields.pop(key, None)
            elif f"{name}.{key}" not in values.overrides and _is_inherited(kind, key):
                fields[key] = strategy
    if issubclass(kind, InputRequest) and Expired not in kind.answer_types():
        fields.pop("deadline", None)
    return _validated(kind, adapter, object_of(fields, required), fields, name)


def _is_inherited(kind: type[UserMessageEvent], key: str) -> bool:
    return kind.model_fields[key].annotation == UserMessageEvent.model_fields[key].annotation


def _validated(
    kind: Any, adapter: TypeAdapter[Any], whole: SearchStrategy[Any], fields: dict[str, SearchStrategy[Any]], name: str
) -> SearchStrategy[Any]:
    refusals: int | None = 0

    @st.composite
    def valid(draw: st.DrawFn) -> Any:
        nonlocal refusals
        data = draw(whole)
        for _ in range(_TRIES):
            try:
                made = _load(adapter, data)
            except ValidationError as error:
                problem = error.errors()[0]
                place = problem["loc"][0] if problem["loc"] else None
                data = {**data, place: draw(fields[place])} if place in fields else draw(whole)
            else:
                refusals = None
                return made
        if refusals is not None:
            refusals += 1
            if refusals >= _REFUSALS_BEFORE_GIVING_UP:
                field = _field_at(kind, problem["loc"]) or name
                raise CannotGenerate(field, f"every value that was tried is refused ({problem['msg']})")
        return reject()

    return valid()


def _field_at(kind: Any, place: tuple[int | str, ...]) -> str | None:
    """The innermost `Class.field` on the way to where validation failed."""
    found = None
    for part in place:
        for model in _models_in(kind):
            if isinstance(part, str) and part in model.model_fields:
                found, kind = f"{model.__name__}.{part}", model.model_fields[part].annotation
                break
    return found


def _models_in(kind: Any) -> list[type[BaseModel]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return [kind]
    return [model for each in get_args(kind) for model in _models_in(each)]


def _load(adapter: TypeAdapter[Any], data: Any) -> Any:
    try:
        text = to_json(data, bytes_mode="base64")
    except PydanticSerializationError:  # a user's strategy gave an object of their own
        return adapter.validate_python(data, by_name=True)
    return adapter.validate_json(text, by_name=True)
