"""Text that people read: labels in several languages, and the names of types in messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping

from pydantic import RootModel


def language_tag(locale: str) -> str:
    """`de_CH`, and `de_CH.UTF-8` or `de_CH@euro` as in `$LANG`, give `de-ch`."""
    return locale.partition(".")[0].partition("@")[0].strip().lower().replace("_", "-")


def locale_fallbacks(locale: str | None) -> Iterator[str]:
    """`de_CH` gives `de-ch`, then `de`. English is not included."""
    tag = language_tag(locale or "")
    while tag:
        yield tag
        tag = tag.rpartition("-")[0]


class LocaleString(RootModel[dict[str, str]], frozen=True):
    """One text in several languages: `LocaleString(en="Read", de="Lesen", de_CH="Läse")`."""

    def __init__(self, root: Mapping[str, str] | None = None, /, **texts: str) -> None:
        given = {**(root or {}), **texts}
        if not given:
            raise ValueError("a LocaleString needs at least one language, as in LocaleString(en='Read')")
        super().__init__({language_tag(tag): text for tag, text in given.items()})

    def in_locale(self, locale: str | None) -> str:
        """The text for this locale, else for its language, else in English, else the first one given."""
        tags = (*locale_fallbacks(locale), "en", *self.root)
        return next(self.root[tag] for tag in tags if tag in self.root)

    def __str__(self) -> str:
        return self.in_locale(None)

    def __hash__(self) -> int:
        return hash(frozenset(self.root.items()))


Label = str | LocaleString


def type_names(types: Iterable[type]) -> str:
    return " | ".join(each.__name__ for each in types)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists a few."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}." if names else "There are none."
