"""Makes values fit to put in a file that will be passed around: without secrets, and of a bounded size."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from graphflow.engine.secrets import MASK, Mask, secrets_in
from graphflow.events import ControlEvent

MAX_TEXT = 10_000
MAX_ITEMS = 200
_MAX_DEPTH = 24
_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|secret|(api|access|private|secret)[-_]?key|token|authorization|credentials?|cookie)$",
    re.IGNORECASE,
)


def names_secret(name: object) -> bool:
    return bool(_SECRET_NAME.search(str(name)[-24:]))


class Censor:
    """Masks what is under a name such as `api_key`, and a known secret wherever a node has copied it to."""

    def __init__(self) -> None:
        self._mask = Mask(value for name, value in os.environ.items() if names_secret(name) and len(value) >= 8)

    def learn(self, configs: object) -> None:
        self._mask.add(value for _, value in secrets_in(configs))

    def text(self, text: str) -> str:
        text = self._mask(text)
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
