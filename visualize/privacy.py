"""Makes values fit to put in a file that will be passed around: without secrets, and of a bounded size."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from graphflow.events import ControlEvent
from graphflow.resources.config_records import secrets_in

MASK = "••••••"
MAX_TEXT = 10_000
MAX_ITEMS = 200
_MAX_DEPTH = 24
_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|secret|(api|access|private|secret)[-_]?key|token|authorization|credentials?|cookie)$",
    re.IGNORECASE,
)


def names_secret(name: object) -> bool:
    return bool(_SECRET_NAME.search(str(name)[-24:]))


def _spellings(secret: str) -> set[str]:
    """As it is, and as it stands in an error's message, a JSON text or an address."""
    quoted = repr(secret), json.dumps(secret), json.dumps(secret, ensure_ascii=False)
    raw = secret.encode(errors="replace")
    return {secret, *(each[1:-1] for each in quoted), quote(raw), quote(raw, safe=""), quote_plus(raw)}


class Censor:
    """Masks what is under a name such as `api_key`, and a known secret wherever a node has copied it to."""

    def __init__(self) -> None:
        self._secrets: list[str] = []
        self._add([value for name, value in os.environ.items() if names_secret(name) and len(value) >= 8])

    def learn(self, configs: object) -> None:
        self._add([value for _, value in secrets_in(configs)])

    def _add(self, values: list[Any]) -> None:
        texts = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values)
        # Longest first, as one may hold another. Masking a letter or two everywhere would only give them away.
        spelled = (each for text in texts if len(text) >= 4 for each in _spellings(text))
        self._secrets = sorted({*self._secrets, *spelled}, key=lambda each: (-len(each), each))

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}… ({len(text):,} characters)"

    def value(self, value: Any, is_secret: bool = False, depth: int = 0) -> Any:
        """As JSON that a browser reads back unchanged."""
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, SecretStr | SecretBytes | Secret) or (is_secret and isinstance(value, str | int | float)):
            return MASK
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, int | float):
            return value if abs(value) < 2**53 and math.isfinite(value) else str(value)
        if isinstance(value, bytes):
            return f"({len(value):,} bytes)"
        if depth > _MAX_DEPTH:
            return "…"
        if isinstance(value, BaseModel):
            # The provider's messages have dozens of fields that are None.
            value = value.model_dump(warnings=False, exclude_none=not isinstance(value, ControlEvent))
        if isinstance(value, Mapping):
            shown = {
                self.text(str(name)): self.value(item, is_secret or names_secret(name), depth + 1)
                for name, item in islice(value.items(), MAX_ITEMS)
            }
            return shown | {"…": f"{len(value):,} keys"} if len(value) > MAX_ITEMS else shown
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.value(item, is_secret, depth + 1) for item in islice(value, MAX_ITEMS)]
            return [*items, f"… ({len(value):,} items)"] if len(value) > MAX_ITEMS else items
        plain = to_jsonable_python(value, fallback=lambda each: f"({type(each).__name__})")
        return self.value(plain, is_secret, depth + 1)
