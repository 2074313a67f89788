"""The JSON Schemas that forms are made from, with their labels in one language."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from graphflow.events import Expired
from graphflow.graph.model import Graph
from graphflow.graph.text import LocaleString
from graphflow.resources.form_schema import FormSchema
from graphflow.resources.locales import LocaleHandler
from graphflow.resources.translations import Catalog, read_folder
from graphflow.runtime.runner import Runner

_LABELS = ("title", "description")
_BY_NAME = ("properties", "$defs")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


@lru_cache(maxsize=1024)
def _schema_of(event: type[BaseModel]) -> dict[str, Any]:
    return event.model_json_schema(schema_generator=FormSchema)


def input_schema(graph: Graph) -> type[BaseModel] | None:
    """An agent that has one is started by a message too, but only by one whose text fits it."""
    return getattr(graph.meta.get("agent"), "input_schema", None)


class Forms:
    """A label is the translation `form.FIELD.title` (or `.description`), else the field's own, in this locale."""

    def __init__(self, runner: Runner, locale: str | None) -> None:
        self._locale = locale
        self._translations = [*_catalogs(runner.graph), runner.supplies.translations]
        self._texts: LocaleHandler | None = None

    def of(self, events: Iterable[type[BaseModel]]) -> list[dict[str, Any]]:
        wanted = (each for each in events if each is not Expired)
        return [{"type": each.__name__, "schema": self.localised(_schema_of(each))} for each in wanted]

    def localised(self, schema: Any, field: str | None = None) -> Any:
        if isinstance(schema, list):
            return [self.localised(each) for each in schema]
        if not isinstance(schema, dict):
            return schema
        self._texts = texts = self._texts or LocaleHandler(self._locale, self._translations)
        result = dict(schema)
        for label in _LABELS:
            if field and (key := f"form.{field}.{label}") in texts:
                result[label] = texts(key)
            elif isinstance(text := schema.get(label), dict | LocaleString):
                result[label] = (LocaleString(text) if isinstance(text, dict) else text).in_locale(self._locale)
        for group in filter(schema.__contains__, _BY_NAME):
            result[group] = {name: self.localised(each, name) for name, each in schema[group].items()}
        for group in filter(schema.__contains__, _NESTED):
            result[group] = self.localised(schema[group])
        return result


def _catalogs(graph: Graph) -> list[Catalog]:
    if Forms not in graph.cache:
        folders = (
            folder
            for each in graph.graphs()
            for folder in each.meta.get("folders") or [Path(node.source.file).parent for node in each.nodes.values()]
        )
        graph.cache[Forms] = [read_folder(folder / "translations") for folder in dict.fromkeys(folders)]
    catalogs: list[Catalog] = graph.cache[Forms]
    return catalogs
