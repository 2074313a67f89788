"""Finds the secrets in a config, and masks them in a text that is about to be stored or sent."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr

MASK = "••••••"
Path = tuple[str | int, ...]


def secrets_in(value: Any) -> Iterator[tuple[Path, Any]]:
    for path, secret in found_in(value, (SecretStr, SecretBytes, Secret)):
        yield path, secret.get_secret_value()


def found_in(value: Any, kinds: tuple[type, ...], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each instance of these classes at any depth, with its place in the value's dump."""
    if isinstance(value, kinds):
        yield path, value
    elif isinstance(value, RootModel):
        yield from found_in(value.root, kinds, path)  # it is dumped as its value, with no field around it
    elif isinstance(value, list | tuple | set | frozenset | deque):
        for index, item in enumerate(value):
            yield from found_in(item, kinds, (*path, index))
    else:
        for name, item in members_of(value).items():
            yield from found_in(item, kinds, (*path, str(getattr(name, "value", name))))


def members_of(value: Any) -> Mapping[Any, Any]:
    """What a model, a dataclass or a mapping holds, by name."""
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {})
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in fields(value)} | getattr(value, "__dict__", {})
    return value if isinstance(value, Mapping) else {}


class Mask:
    """Called with a text, it gives that text with these secrets masked."""

    def __init__(self, secrets: Iterable[Any]) -> None:
        self._spellings: list[str] = []
        self.add(secrets)

    def add(self, secrets: Iterable[Any]) -> None:
        texts = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in secrets)
        # Longest first, as one may hold another. Masking a letter or two everywhere would only give them away.
        spelled = (each for text in texts if len(text) >= 4 for each in _spellings(text))
        self._spellings = sorted({*self._spellings, *spelled}, key=lambda each: (-len(each), each))

    def __call__(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text


def _spellings(secret: str) -> set[str]:
    """As it is, and as it stands in an error's message, a JSON text or an address."""
    quoted = repr(secret), json.dumps(secret), json.dumps(secret, ensure_ascii=False)
    raw = secret.encode(errors="replace")
    return {secret, *(each[1:-1] for each in quoted), quote(raw), quote(raw, safe=""), quote_plus(raw)}
