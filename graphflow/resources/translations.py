"""Loads translations: one YAML file for each locale, whose nested keys become dotted ones."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from graphflow.graph.text import language_tag
from graphflow.resources.files import FileError, read_mapping

Catalog = Mapping[str, Mapping[str, str]]
"""From a language tag, in lower case, to its texts by key."""

LIBRARY = Path(__file__).with_name("texts")
_LOCALE_KEY = re.compile(r"[a-z]{2,3}([-_][A-Z]{2})?")
_FILE_NAME = re.compile(r"([a-z]{2,8}(?:[-_][a-z0-9]{1,8})*)\.ya?ml", re.IGNORECASE)


def catalogs_of(given: Any) -> list[Catalog]:
    """For `Runner(translations=...)`: a folder, a dict from locale to texts, or a list of either."""
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return [catalog for each in given for catalog in catalogs_of(each)]
    if isinstance(given, Mapping) and all(isinstance(texts, Mapping) for texts in given.values()):
        return [{language_tag(locale): dict(_flattened(texts)) for locale, texts in given.items()}]
    if not isinstance(given, str | os.PathLike):
        raise FileError("translations= takes a folder, or a dict such as {'en': {'hello': 'Hello'}}")
    if not (catalog := read_folder(Path(given))):
        raise FileError(f"translations= names {given}, which is not a folder with files such as en.yml")
    return [catalog]


def read_folder(folder: Path) -> Catalog:
    """Empty if there is no such folder. Every file is read now, so that a broken one shows before any run."""
    files: dict[str, Path] = {}
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
        if found := _FILE_NAME.fullmatch(name):
            if (tag := language_tag(found[1])) in files:
                raise FileError(f"{files[tag]} and {name} are for the same locale; keep one of them")
            files[tag] = folder / name
    stamps = {tag: path.stat() for tag, path in files.items()}
    tags = tuple(files)
    return {tag: _read(path, tag, tags, stamps[tag].st_mtime_ns, stamps[tag].st_size) for tag, path in files.items()}


@lru_cache(maxsize=1024)
def _read(path: Path, tag: str, neighbours: tuple[str, ...], *version: int) -> Mapping[str, str]:
    values = read_mapping(path)
    texts: dict[str, str] = {}
    # Rails and python-i18n put the whole file under its locale.
    root = next(iter(values)) if len(values) == 1 else ""
    if isinstance(values.get(root), Mapping):
        is_kin = _LOCALE_KEY.fullmatch(root) and language_tag(root).partition("-")[0] == tag.partition("-")[0]
        if is_kin or language_tag(root) == tag:
            texts.update(_flattened(values[root]))
        elif language_tag(root) in neighbours:
            raise FileError(f"{path} has its texts under `{root}:`, another file's locale; write `{path.stem}:`")
    return texts | dict(_flattened(values))


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """A key with nothing after it has not been translated yet, so it is left out. `""` is an empty text."""
    if isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(item, f"{key}.{name}" if key else str(name))
    elif value is not None and (value != "" or type(value) is str):
        yield key, str(value)
