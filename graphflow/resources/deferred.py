"""Modules that need google.genai, which takes most of a second to import: they load when a run first uses them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(import_module(self._module), name)
        return value


if TYPE_CHECKING:
    from google.genai import types as types

    from graphflow.models import contents as contents
    from graphflow.resources import messages as messages
else:
    types = _Deferred("google.genai.types")
    contents = _Deferred("graphflow.models.contents")
    messages = _Deferred("graphflow.resources.messages")
