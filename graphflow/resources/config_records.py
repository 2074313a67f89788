"""Configs as a durable store keeps them: JSON without the secrets, which a resume takes from the live config."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from graphflow.engine.embedded import map_of, may_have_zones, restore
from graphflow.engine.faults import FlowChanged
from graphflow.engine.nested import Path
from graphflow.engine.secrets import secrets_in
from graphflow.resources.config import AgentConfig, ConfigError


def record_config(config: AgentConfig) -> dict[str, Any]:
    """Raises `ConfigError` if it would not read back equal."""
    name = type(config).__name__
    try:
        values = config.model_dump(mode="json", round_trip=True, by_alias=False, warnings=False)
    except PydanticSerializationError as error:
        raise ConfigError(f"{name} cannot be stored with the run: {error}; pass such objects in resources=") from None
    secrets = [path for path, _ in secrets_in(config) if _put(values, path, None)]
    recorded: dict[str, Any] = {"values": values, "secrets": secrets}
    try:
        again = restore_config(recorded, config)
        if may_have_zones(type(config)) and (zones := map_of(config, again)):
            recorded["zones"] = zones
            restore(again, zones)
    except FlowChanged as error:
        raise ConfigError(f"{name} would not read back from the store: {error}") from None
    for field, value in config:
        if getattr(again, field) != value:
            raise ConfigError(f"{name}.{field} would not read back from the store; give it the exact type of its value")
    return recorded


def restore_config(recorded: Mapping[str, Any], live: AgentConfig) -> AgentConfig:
    name = type(live).__name__
    values = deepcopy(recorded["values"])
    secrets = dict(secrets_in(live))
    for path in map(tuple, recorded["secrets"]):
        if path not in secrets:
            raise FlowChanged(f"the run used the secret {name}.{'.'.join(map(str, path))}, which the live config lacks")
        _put(values, path, secrets[path])
    # A field that the class has lost no longer matters, and one that it has gained takes the live value.
    gained = live.model_fields_set - values.keys()
    added = live.model_dump(mode="json", round_trip=True, by_alias=False, include=gained) if gained else {}
    for path, secret in secrets.items():
        if path[0] in gained:
            _put(added, path, secret)
    kept = {field: value for field, value in values.items() if field in type(live).model_fields}
    try:
        config = type(live).model_validate_json(to_json(kept | added, bytes_mode="base64"), by_name=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise FlowChanged(f"{name}.{'.'.join(map(str, problem['loc']))} does not fit: {problem['msg']}") from None
    zones = {field: inner for field, inner in map_of(live, config).items() if field in gained} if gained else {}
    restore(config, zones | recorded.get("zones", {}))
    return config


def public_values(value: Any) -> Any:
    """A config, or a part of one, as JSON with its secrets left out."""
    values = to_jsonable_python(value, by_alias=False, round_trip=True, bytes_mode="base64", fallback=repr)
    for path, _ in reversed(list(secrets_in(value))):
        with suppress(KeyError, IndexError, TypeError):  # a field that is excluded from dumps
            del reduce(getitem, path[:-1], values)[path[-1]]
    return values


def _put(values: Any, path: Path, value: Any) -> bool:
    """False if there is no such place, as for a field that is excluded from dumps."""
    try:
        for step in path[:-1]:
            values = values[step]
        values[path[-1]] = value
    except (KeyError, IndexError, TypeError):
        return False
    return True
