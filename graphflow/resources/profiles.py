"""Named config profiles: values that an admin saves in the store, and that a run lays over the live config."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import models_json_schema
from pydantic_core import PydanticSerializationError, to_jsonable_python

from graphflow.engine.documents import Documents
from graphflow.graph.text import suggestion
from graphflow.resources.config import AgentConfig, ConfigError
from graphflow.resources.config_records import public_values
from graphflow.resources.config_values import FieldProblem, InvalidConfig, overlay
from graphflow.resources.form_schema import FormSchema

MAX_NAME_LENGTH = 100
_KIND = "profile"


class UnknownProfile(ConfigError, LookupError):
    """There is no profile of that name."""


class Profiles:
    """`runner.profiles`. A profile holds only the values that it was given, and never a secret.

    The main config's fields stand at the top, and a nested workflow's under that workflow's name.
    """

    def __init__(self, documents: Documents, app: str, slots: Mapping[str, AgentConfig], main: str | None) -> None:
        self._documents = documents
        self._app = app
        self._slots = slots
        self._main = main

    async def save(self, name: str, values: Mapping[str, Any] | AgentConfig) -> dict[str, Any]:
        """Create or replace a profile, and return what is stored. Raises `InvalidConfig`.

        A secret among plain values is refused; those of a whole `AgentConfig` are left out.
        """
        _check_name(name)
        if isinstance(values, AgentConfig):
            values = {type(values).__name__: public_values(values)}
        if not isinstance(values, Mapping):
            raise ConfigError(f"a profile is a dict of values or an AgentConfig, not {type(values).__name__}")
        origin = f"the profile {name!r}"
        done = overlay(self._slots, self._main, values, origin)
        if done.secrets:
            message = "this is a secret, and profiles hold none. Leave it out, and runs take it from the live config."
            raise InvalidConfig(origin, [FieldProblem(path, message) for path in done.secrets])
        try:
            stored: dict[str, Any] = to_jsonable_python(done.values, by_alias=False, bytes_mode="base64")
        except PydanticSerializationError as error:
            raise ConfigError(f"{origin} cannot be stored: {error}") from None
        overlay(self._slots, self._main, stored, origin)  # Refuses now what would not read back for a run.
        await self._documents.put(self._app, _KIND, name, stored)
        return stored

    async def get(self, name: str) -> dict[str, Any]:
        """What was saved. Raises `UnknownProfile`."""
        _check_name(name)
        stored: dict[str, Any] | None = await self._documents.get(self._app, _KIND, name)
        if stored is None:
            raise UnknownProfile(f"{self._app} has no profile {name!r}. {suggestion(name, await self.list())}")
        return stored

    async def list(self) -> dict[str, dict[str, Any]]:
        """Each profile's saved values, in order of name."""
        return await self._documents.list(self._app, _KIND)

    async def delete(self, name: str) -> None:
        """Raises `UnknownProfile`. Runs that began with it keep their values."""
        await self.get(name)
        await self._documents.delete(self._app, _KIND, name)

    async def apply(self, name: str, slots: Mapping[str, AgentConfig]) -> Mapping[str, AgentConfig]:
        """Raises `InvalidConfig` if the flow has changed so that the profile no longer fits."""
        return {**slots, **overlay(slots, self._main, await self.get(name), f"the profile {name!r}").configs}

    async def values(self, name: str | None = None) -> dict[str, Any]:
        """Every value but the secrets, as a run with this profile (or with none) would see them: what a form shows."""
        slots = self._slots if name is None else await self.apply(name, self._slots)
        values = {slot: public_values(config) for slot, config in slots.items()}
        main: dict[str, Any] = values.pop(self._main) if self._main else {}
        return main | {slot: each for slot, each in values.items() if slot not in main}

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of `values()`, for a form. Secret fields are not in it."""
        classes = {slot: type(config) for slot, config in self._slots.items()}
        references, found = models_json_schema(
            [(cls, "validation") for cls in classes.values()], by_alias=False, schema_generator=FormSchema
        )
        definitions = {name: _without_secrets(each) for name, each in found.get("$defs", {}).items()}
        sections = {slot: {**references[cls, "validation"], "title": slot} for slot, cls in classes.items()}
        top: Any = (
            definitions[sections.pop(self._main)["$ref"].rpartition("/")[2]] if self._main else {"type": "object"}
        )
        own = top.get("properties", {})
        properties = own | {slot: each for slot, each in sections.items() if slot not in own}
        return {**top, "properties": properties, "$defs": definitions}


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and name.isprintable() and name.strip() and len(name) <= MAX_NAME_LENGTH):
        raise ConfigError(f"a profile's name must be a text of 1 to {MAX_NAME_LENGTH} printable characters")


def _without_secrets(schema: dict[str, Any]) -> dict[str, Any]:
    if "properties" not in schema:
        return schema
    properties = {name: each for name, each in schema["properties"].items() if not _is_secret(each)}
    required = [name for name in schema.get("required", ()) if name in properties]
    return {**schema, "properties": properties, "required": required}


def _is_secret(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    parts = [
        *schema.get("anyOf", ()),
        *schema.get("prefixItems", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ]
    return schema.get("writeOnly") is True or any(map(_is_secret, parts))
