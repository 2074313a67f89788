"""Reads the files that people write by hand: configs, translations and `.env`. Each is UTF-8, with or without a BOM."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from graphflow.errors import GraphflowError
from graphflow.resources.json_text import read_float, read_json

MAX_FILE_BYTES = 4 * 2**20


class FileError(GraphflowError, ValueError):
    """A file cannot be read. The message names it, and the line if there is one."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise FileError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise FileError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_mapping(path: Path) -> dict[str, Any]:
    """A YAML, JSON or TOML file, by its name. A key that is given twice is an error."""
    suffix = path.suffix.lower()
    if suffix not in (".yml", ".yaml", ".json", ".toml"):
        raise FileError(f"{path} must be named .yml, .yaml, .json or .toml, which says how to read it")
    text = read_text(path)
    try:
        if suffix == ".toml":
            value = tomllib.loads(text, parse_float=read_float)
        elif suffix == ".json":
            value = read_json(text)
        else:
            from graphflow.resources.yaml_text import load_yaml

            value = load_yaml(text)
    except ValueError as error:
        raise FileError(f"{path}: {error}") from None
    except RecursionError:
        raise FileError(f"{path} is nested too deeply") from None
    if not isinstance(value, dict):
        raise FileError(f"{path} must hold keys and their values, such as `name: value`")
    return value
