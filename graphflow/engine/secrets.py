"""Finds the secrets in a config, and masks them in a text that is about to be stored or sent."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import Secret, SecretBytes, SecretStr

from graphflow.engine.nested import Path, found_in

MASK = "••••••"


def secrets_in(value: Any) -> Iterator[tuple[Path, Any]]:
    for path, secret in found_in(value, (SecretStr, SecretBytes, Secret)):
        yield path, secret.get_secret_value()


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
