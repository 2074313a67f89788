"""Finds documents, and splits each into sections of plain text."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import islice, pairwise
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from markdown_it import MarkdownIt  # Comes with Rich, which graphflow requires.
from markdown_it.token import Token

MAX_DOCUMENTS = 10_000
MAX_BYTES = 5 * 2**20
MARKDOWN = (".md", ".markdown", ".mdx")
TEXT = (".txt", ".text")
GENERATED = ("node_modules", "site-packages", "__pycache__", "*.egg-info", "build", "_build", "dist", "out", "target")

_PARAGRAPHS_IN_A_TEXT_SECTION = 20
_FRONT_MATTER = re.compile(
    r"""\A(?: --- [ \t]*\n (?:[ \t]*(?:\#[^\n]*)?\n)* ["']?[\w$-][\w .-]*["']?: .*? \n(?:---|\.\.\.)  # YAML
            | \+\+\+ [ \t]*(?=\n) .*? \n\+\+\+  # TOML
        ) [ \t]*(?:\n|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\ufeff\x1a"))

Part = tuple[str, list[str]]
"""A heading, and the paragraphs under it."""


class Unreadable(Exception):
    """The message begins with the file's name."""


def find(root: Path, skip: Sequence[str]) -> list[Path]:
    """In a fixed order. It stops just past `MAX_DOCUMENTS`."""
    return list(islice(_walk(root, skip), MAX_DOCUMENTS + 1)) if root.is_dir() else [root]


def _walk(folder: Path, skip: Sequence[str]) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=_reading_order)
    except OSError:
        yield folder  # Reading it fails too, and so it is reported like any file.
        return
    shown = [entry for entry in entries if not entry.name.startswith(".")]
    yield from (Path(each) for each in shown if each.name.lower().endswith(MARKDOWN + TEXT) and not os.path.isdir(each))
    for entry in shown:
        is_skipped = any(fnmatch(entry.name, pattern) for pattern in skip)
        if entry.is_dir(follow_symlinks=False) and not is_skipped and not _is_environment(entry.path):
            yield from _walk(Path(entry), skip)


def _reading_order(entry: os.DirEntry[str]) -> tuple[bool, str, str]:
    return not entry.name.lower().startswith("readme."), entry.name.casefold(), entry.name


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def printable(path: str | Path) -> str:
    """A name that is not UTF-8 could not be put in an event."""
    return os.fsencode(path).decode(errors="replace")


def escaped(path: Path) -> str:
    """Fit for an event, as `printable` is, but `unescaped` finds the file again."""
    text = os.fsencode(path).decode(errors="surrogateescape")
    return re.sub("[%\udc80-\udcff]", lambda found: quote(found[0], errors="surrogateescape"), text)


def unescaped(path: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(path)))


def sections(path: Path) -> list[Part]:
    text = _read(path)
    if path.suffix.lower() in MARKDOWN:
        return _markdown(text)
    paragraphs = [" ".join(block.split()) for block in re.split(r"\n\s*\n", text) if block.strip()]
    size = _PARAGRAPHS_IN_A_TEXT_SECTION
    return [("", paragraphs[start : start + size]) for start in range(0, len(paragraphs), size)]


def _read(path: Path) -> str:
    name = printable(path.name)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Unreadable(f"{name} is larger than {MAX_BYTES // 2**20} MiB")
        if not path.is_file():  # Reading a pipe would never end.
            raise Unreadable(f"{name} is not a file that can be opened")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Unreadable(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Unreadable(f"{name} is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise Unreadable(f"{name} is not UTF-8 text; save it as UTF-8")
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE))


def _markdown(text: str) -> list[Part]:
    """Code blocks, tables and HTML are left out, since they are not prose."""
    tokens = MarkdownIt("commonmark").enable("table").parse(_FRONT_MATTER.sub("", text.lstrip("\n")))
    parts: list[Part] = [("", [])]
    for opening, token in pairwise(tokens):
        if opening.type == "heading_open":
            parts.append((_plain(token), []))
        elif opening.type == "paragraph_open" and (paragraph := _plain(token)):
            parts[-1][1].append(paragraph)
    return [(heading, paragraphs) for heading, paragraphs in parts if heading or paragraphs]


def _plain(inline: Token) -> str:
    pieces = (
        each.content if each.type in ("text", "code_inline") else " " * each.type.endswith("break")
        for each in inline.children or ()
    )
    return " ".join("".join(pieces).split())
