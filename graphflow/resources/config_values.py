"""Lays plain values, from a file or a profile, over a flow's configs.

The main config's fields stand at the top, and each other config's under its workflow's name or its class's. Whatever
is not mentioned keeps its value.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, TypeGuard

from pydantic import BaseModel, RootModel, ValidationError
from pydantic.fields import FieldInfo

from graphflow.engine.nested import Path
from graphflow.engine.secrets import secrets_in
from graphflow.graph import hints
from graphflow.graph.text import suggestion
from graphflow.resources.config import AgentConfig, ConfigError
from graphflow.resources.config_records import public_values
from graphflow.resources.validation import MISREAD, field_names, validated

Slots = Mapping[str, AgentConfig | type[AgentConfig]]
"""A class stands for a config that has no default, and so must be given whole."""


class FieldProblem(NamedTuple):
    path: Path
    message: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message


class InvalidConfig(ConfigError):
    """Values do not fit their config. `problems` says where, so that a form can mark each field."""

    def __init__(self, origin: str, problems: list[FieldProblem]) -> None:
        super().__init__(origin, problems)
        self.origin, self.problems = origin, problems

    def __str__(self) -> str:
        return "\n  ".join([f"{self.origin} does not fit the flow's config:", *map(str, self.problems[:20])])


class Overlaid(NamedTuple):
    configs: dict[str, AgentConfig]
    """By slot: those that the values changed."""
    values: dict[str, Any]
    """The values as they were understood, under their fields' own names."""
    secrets: list[Path]
    """Those of the values that are secrets."""


def overlay(slots: Slots, main: str | None, values: Mapping[str, Any], origin: str) -> Overlaid:
    """Raises `InvalidConfig`, with every problem and none of the values."""
    problems: list[FieldProblem] = []
    done = Overlaid({}, {}, [])
    for slot, given in _sections(slots, main, values, problems).items():
        prefix = () if slot == main else (slot,)
        config, understood = _overlay(slots[slot], given, prefix, problems)
        if isinstance(config, AgentConfig):
            done.configs[slot] = config
            done.values.update({slot: understood} if prefix else understood)
            done.secrets.extend((*prefix, *path) for path in _given_secrets(config, slots[slot], understood))
    if problems:
        raise InvalidConfig(origin, problems)
    return done


def _sections(
    slots: Slots, main: str | None, values: Mapping[str, Any], problems: list[FieldProblem]
) -> dict[str, dict[str, Any]]:
    fields = field_names(_class_of(slots[main])) if main else {}
    sections: dict[str, dict[str, Any]] = {slot: {} for slot, config in slots.items() if isinstance(config, type)}
    for key, value in values.items():
        named = [key] if key in slots else [slot for slot in slots if _class_of(slots[slot]).__name__ == key]
        if main and (key in fields or (not named and _class_of(slots[main]).model_config.get("extra") == "allow")):
            sections.setdefault(main, {})[key] = value
        elif not named:
            known = [*fields, *(slot for slot in slots if slot != main)]
            problems.append(FieldProblem((key,), f"there is no such setting. {suggestion(str(key), known)}"))
        elif _is_blank(value):
            continue
        elif not isinstance(value, Mapping):
            problems.append(FieldProblem((key,), "expected that config's fields and their values"))
        else:
            for slot in named:
                sections.setdefault(slot, {}).update(value)
    return sections


def _overlay(
    base: BaseModel | type[BaseModel], values: Mapping[str, Any], path: Path, problems: list[FieldProblem]
) -> tuple[BaseModel | None, dict[str, Any]]:
    cls = _class_of(base)
    names = field_names(cls)
    held = {} if isinstance(base, type) else dict(iter(base))  # dict() would call a field named `keys`
    data = {} if isinstance(base, type) else {name: held[name] for name in base.model_fields_set}
    given: dict[str, Any] = {}
    understood: dict[str, Any] = {}
    before = len(problems)
    for key, value in values.items():
        name = names.get(key, key)
        field = cls.model_fields.get(name)
        old = held.get(name, field.default if field else None)
        if field is None and cls.model_config.get("extra") != "allow":
            problems.append(FieldProblem((*path, key), f"there is no such setting. {suggestion(str(key), names)}"))
        elif _has_fields(old) and _is_blank(value) and field and type(None) not in hints.members(field.annotation):
            continue
        elif _has_fields(old) and isinstance(value, Mapping) and not _may_replace(field, old, value):
            inner, understood[name] = _overlay(old, value, (*path, name), problems)
            data[name] = inner or old
        elif isinstance(value, list | Mapping) and any(secrets_in(old)) and value == public_values(old):
            continue  # A form sends a list back as it was shown, without the secrets in it.
        else:
            given[name] = value
    try:
        model, plain = _validate(cls, data, given)
    except ValidationError as error:
        for fault in error.errors():
            hint = ". Nothing stands after the key; give it a value, or remove it" * _is_blank_at(given, fault["loc"])
            problems.append(FieldProblem((*path, *fault["loc"]), fault["msg"] + hint))
        return None, {}
    # A truth value that was written as `no` is kept as false.
    plain |= {name: value for name, value in model if name in plain and isinstance(value, bool)}
    return model if len(problems) == before else None, understood | plain


def _has_fields(value: Any) -> TypeGuard[BaseModel]:
    """A `RootModel`, such as a `LocaleString`, is written as its one value, so it is replaced as a list or dict is."""
    return isinstance(value, BaseModel) and not isinstance(value, RootModel)


def _may_replace(field: FieldInfo | None, old: BaseModel, value: Mapping[str, Any]) -> bool:
    """Whether the values are for another member of a union than the one that the field holds now."""
    members = hints.members(field.annotation) if field else ()
    if len([each for each in members if each is not type(None)]) < 2:
        return False
    return _overlay(old, value, (), [])[0] is None


def _validate(cls: type[BaseModel], kept: dict[str, Any], given: dict[str, Any]) -> tuple[BaseModel, dict[str, Any]]:
    """A bare word from YAML is the number, truth value or null that it looks like, unless its field wants a text."""

    def validate(plain: dict[str, Any]) -> BaseModel:
        return cls.model_validate(kept | plain, strict=False, by_name=True)

    as_text: set[Path] = set()
    while True:
        try:
            return validated(validate, _resolved(given, (), as_text))
        except ValidationError as error:
            faults = (fault for fault in error.errors() if fault["type"] != MISREAD)
            refused = {each for fault in faults for each in _bare_at(given, fault["loc"])}
            if refused <= as_text:
                raise
            as_text |= refused


def _resolved(value: Any, path: Path, as_text: set[Path]) -> Any:
    if isinstance(value, Mapping):
        return {key: _resolved(item, (*path, key), as_text) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, (*path, index), as_text) for index, item in enumerate(value)]
    if _is_bare(value):
        return str(value) if path in as_text else value.guess()
    return value


def _bare_at(value: Any, location: Path) -> Iterator[Path]:
    """Pydantic's location also names the members of unions, which are no steps into the values."""
    path = []
    for step in location:
        if _has(value, step):
            value = value[step]
            path.append(step)
    if _is_bare(value):
        yield tuple(path)


def _is_bare(value: Any) -> bool:
    return isinstance(value, str) and hasattr(value, "guess")


def _is_blank(value: Any) -> bool:
    """A YAML key with nothing after it, such as a section whose lines are all commented out."""
    return _is_bare(value) and not value


def _is_blank_at(values: Any, location: Path) -> bool:
    return any(_is_blank(reduce(getitem, path, values)) for path in _bare_at(values, location))


def _has(value: Any, step: str | int) -> bool:
    if isinstance(value, list | tuple):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, Mapping) and step in value


def _given_secrets(config: BaseModel, base: Any, values: Mapping[str, Any]) -> Iterator[Path]:
    """Found by their place, and by their content too, since an alias or a validator may have moved them."""
    held = {} if isinstance(base, type) else dict(secrets_in(base))
    for path, secret in secrets_in(config):
        is_new = secret and secret != held.get(path) and path[0] in values
        if _is_given(values, path) or (is_new and repr(secret).strip("b'\"") in repr(values[str(path[0])])):
            yield path


def _is_given(value: Any, path: Path) -> bool:
    for step in path:
        if not _has(value, step):
            return value is not None and not isinstance(value, Mapping | list | tuple)
        value = value[step]
    return value is not None


def _class_of(config: Any) -> type[BaseModel]:
    return config if isinstance(config, type) else type(config)
