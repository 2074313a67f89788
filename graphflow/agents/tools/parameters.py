"""Reads a tool function's parameters: which the model fills in, and which are injected."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from enum import Enum
from functools import partial
from types import EllipsisType, NoneType
from typing import Annotated, Any, get_origin, is_typeddict

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from graphflow.agents.context import InvocationContext
from graphflow.agents.tools.base import InvalidArguments, Supplied
from graphflow.engine.embedded import may_have_zones
from graphflow.events import Event
from graphflow.graph import hints
from graphflow.resources.model_calls import faults
from graphflow.resources.validation import validated_json

_SIMPLE = (str, int, float, bool, Any)
_IMMUTABLE = (str, int, float, NoneType, EllipsisType, Enum, tuple)


class _WithoutTitles(GenerateJsonSchema):
    """A field's title only repeats its name, and costs tokens on every call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Arguments:
    """The parameters that the model fills in, as a pydantic model."""

    def __init__(self, tool: str, parameters: list[inspect.Parameter], takes_any: bool) -> None:
        self._tool = tool
        # Under names of our own, since a parameter may be called `schema`, `model_config` or `_id`.
        self._names = {f"field_{index}": each.name for index, each in enumerate(parameters)}
        fields: dict[str, Any] = {}
        for key, each in zip(self._names, parameters, strict=True):
            annotation, default = each.annotation, ... if each.default is each.empty else each.default
            if isinstance(default, FieldInfo):
                fields[key] = Annotated[annotation, default, Field(alias=each.name)]
            elif not isinstance(default, _IMMUTABLE):
                # pydantic would copy it, but the function is to get the very object that it was defined with.
                fields[key] = Annotated[annotation, Field(alias=each.name, default_factory=_constant(default))]
            else:
                # `x: str = None` is a common way to say that it is optional.
                if default is None and annotation is not Any and get_origin(annotation) is not Annotated:
                    annotation = annotation | None
                fields[key] = (Annotated[annotation, Field(alias=each.name)], default)
        # The schema tells the model of base64 only if it is also how bytes are written.
        config = ConfigDict(extra="allow" if takes_any else "forbid", val_json_bytes="base64", ser_json_bytes="base64")
        self._model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
        self.schema: dict[str, Any] = self._model.model_json_schema(schema_generator=_WithoutTitles)
        self._validate_json = self._model.__pydantic_validator__.validate_json
        self._has_times = may_have_zones(self._model)
        self._optional = {self._names[key] for key, field in self._model.model_fields.items() if field.default is None}
        del self.schema["title"]
        if not takes_any:
            del self.schema["additionalProperties"]

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            model = validated_json(self._validate_json, args) if self._has_times else self._validate_json(to_json(args))
        except ValidationError as error:
            # A default of None offers null, whatever the annotation says.
            refused = self._optional & {fault["loc"][0] for fault in error.errors() if fault["loc"]}
            rest = {name: value for name, value in args.items() if value is not None or name not in refused}
            if len(rest) < len(args):
                return self.validate(rest)
            raise InvalidArguments(f"Invalid arguments for {self._tool}: {faults(error)}") from None
        values, names = {}, self._names
        for key, value in model.__dict__.items():
            values[names[key]] = value
        return {**extra, **values} if (extra := model.__pydantic_extra__) else values


class Parameters:
    """`faults` holds what is wrong with them, each with a fix."""

    def __init__(self, tool: str, func: Callable[..., Any], scopes: hints.Scopes) -> None:
        self._tool = tool
        self.contexts: list[str] = []
        self.resources: list[inspect.Parameter] = []
        self.either: list[inspect.Parameter] = []
        """Of a class that a model could fill in, but that a runner may have among its resources."""
        self.faults: list[tuple[str, str]] = []
        self._plain: list[inspect.Parameter] = []
        self._arguments: dict[tuple[str, ...], Arguments] = {}
        signature = inspect.signature(func)
        # What a partial has bound, such as a key, is neither shown to the model nor left for it to change.
        bound = func.keywords.keys() if isinstance(func, partial) else ()
        parameters = [each for each in signature.parameters.values() if each.name not in bound]
        self.positional = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]
        self._takes_any = not bound and any(each.kind is each.VAR_KEYWORD for each in parameters)
        for each in parameters:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                self._sort(each, func, scopes)
        try:
            returns = signature.return_annotation
            self.returns = Any if returns is signature.empty else hints.resolve(returns, func, scopes)
        except Exception:  # only the property tester reads it
            self.returns = Any

    def arguments(self, supplied: Supplied) -> Arguments:
        injected = tuple(each.name for each in self.either if _is_supplied(each, supplied)) if self.either else ()
        return self._arguments.get(injected) or self._arguments_without(injected)

    def _arguments_without(self, injected: tuple[str, ...]) -> Arguments:
        own = [each for each in self._plain if each.name not in injected]
        return self._arguments.setdefault(injected, Arguments(self._tool, own, self._takes_any))

    def _sort(self, parameter: inspect.Parameter, func: Callable[..., Any], scopes: hints.Scopes) -> None:
        name = parameter.name
        if name == "tool_context":
            self.contexts.append(name)
            return
        try:
            given = parameter.annotation
            annotation = Any if given is parameter.empty else hints.resolve(given, func, scopes)
        except Exception as error:
            fix = "Check its spelling, and import or define it outside `if TYPE_CHECKING`."
            self.faults.append((f"has an annotation on {name!r} that cannot be read: {error}.", fix))
            return
        parameter = parameter.replace(annotation=annotation)
        cls = _class_of(annotation)
        if cls and issubclass(cls, InvocationContext):
            self.contexts.append(name)
        elif cls and hasattr(cls, "__graphflow_provide__"):
            self.resources.append(parameter)
        elif annotation in _SIMPLE or _has_schema(annotation):
            self._plain.append(parameter)
            if cls and not issubclass(cls, Event) and (issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls)):
                self.either.append(parameter)
        elif cls and cls.__module__ not in ("builtins", "typing", "collections.abc"):
            # With a default, a TypedDict that was meant for the model would leave the schema without a word.
            self.resources.append(parameter.replace(default=parameter.empty) if is_typeddict(cls) else parameter)
        else:
            message = f"takes {name}: {hints.spelled(annotation)}, which a model cannot write as JSON."
            fix = "Use JSON types, enums, dataclasses, pydantic models, or the TypedDict of typing_extensions."
            self.faults.append((message, fix))


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def _class_of(annotation: Any) -> type | None:
    choices = [each for each in hints.members(annotation) if each is not NoneType]
    cls = get_origin(choices[0]) or choices[0] if len(choices) == 1 else None
    return cls if isinstance(cls, type) else None


def _has_schema(annotation: Any) -> bool:
    try:
        TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return False
    return True


def _is_supplied(parameter: inspect.Parameter, supplied: Supplied) -> bool:
    cls = _class_of(parameter.annotation)
    return any(cls in getattr(each, "__mro__", ()) for each in supplied)
