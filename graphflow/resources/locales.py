"""`LocaleHandler`: texts in the language of the run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphflow.engine.activation import Provider
from graphflow.engine.faults import FinalError
from graphflow.graph.text import LocaleString, locale_fallbacks, suggestion
from graphflow.resources.binding import Binding
from graphflow.resources.translations import LIBRARY, Catalog, catalogs_of, read_folder

MAX_TAG_LENGTH = 64
_PLACEHOLDER = re.compile(r"%(%?)\{(\w+)\}")


class TranslationError(FinalError, LookupError):
    """No translation has the key, or a placeholder was given no value."""


class LocaleHandler:
    """`t("key", name="Ada")` tries the workflow's translations, the application's, the library's, then English.

    To call a step in a unit test, make one: `LocaleHandler("de", "path/to/translations")`.
    """

    def __init__(self, locale: str | None = None, translations: Any = None) -> None:
        self._start(locale, [*catalogs_of(translations), read_folder(LIBRARY)])

    def _start(self, locale: str | None, catalogs: Sequence[Catalog]) -> LocaleHandler:
        self.locale = locale[:MAX_TAG_LENGTH] if isinstance(locale, str) and locale else "en"
        self._catalogs = catalogs
        return self

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        folders = binding.graph.meta.get("folders") or [Path(binding.node.source.file).parent]
        own = [read_folder(folder / "translations") for folder in folders]
        catalogs = [*own, *catalogs_of(binding.supplies.translations), read_folder(LIBRARY)]
        return lambda activation: cls.__new__(cls)._start(getattr(activation.run.start, "locale", None), catalogs)

    def __call__(self, key: str | LocaleString, /, **values: object) -> str:
        """Fills `%{name}` from `values`. With `count=`, the key's `zero`, `one` or `other` is taken if it has them."""
        text = key.in_locale(self.locale) if isinstance(key, LocaleString) else self._find(key, values)

        def fill(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if found[2] not in values:
                raise TranslationError(f"the text {str(key)!r} ({self.locale}) has {found[0]}; pass {found[2]}=")
            value = values[found[2]]
            return value.in_locale(self.locale) if isinstance(value, LocaleString) else str(value)

        return _PLACEHOLDER.sub(fill, text)

    def __contains__(self, key: str) -> bool:
        return any(key in texts or f"{key}.other" in texts for texts in self._in_order())

    def _find(self, key: str, values: Mapping[str, object]) -> str:
        keys = [key]
        if "count" in values:
            keys += [f"{key}.{form}" for number, form in ((0, "zero"), (1, "one")) if values["count"] == number]
            keys.append(f"{key}.other")
        for texts in self._in_order():
            for each in keys:
                if each in texts:
                    return texts[each]
        known = dict.fromkeys(each for texts in self._in_order() for each in texts)
        languages = " or in English" * (self.locale != "en")
        raise TranslationError(
            f"no file in translations/ has the key {key!r} in {self.locale!r}{languages}. {suggestion(str(key), known)}"
        )

    def _in_order(self) -> Iterator[Mapping[str, str]]:
        for tags in (list(locale_fallbacks(self.locale)), ["en"]):
            for catalog in self._catalogs:
                yield from (catalog[tag] for tag in tags if tag in catalog)
