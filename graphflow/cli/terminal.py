"""All that commands print. Results go to standard output and the rest to standard error; text stays text."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Part = str | tuple[str, str]
"""A text, or a text and its Rich style."""

# Control codes, halves of surrogate pairs, and the marks that make a terminal show a line in another order.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_RETURN = re.compile(r"\r(?=\n|\Z)")


def clean(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], _RETURN.sub("", text))


def one_line(text: str, width: int = 160) -> str:
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def styled(*parts: Part) -> Text:
    return Text.assemble(*((clean(part), "") if isinstance(part, str) else (clean(part[0]), part[1]) for part in parts))


def console() -> Console:
    """On standard error."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(*parts: Part, end: str = "\n") -> None:
    console().print(styled(*parts), soft_wrap=True, end=end)


def show(*parts: Part, end: str = "\n") -> None:
    """`note`, on standard output."""
    text = styled(*parts)
    if sys.stdout.isatty():
        Console(markup=False, highlight=False, emoji=False).print(text, soft_wrap=True, end=end)
    else:
        say(text.plain, end)


def say(text: str, end: str = "\n") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(clean(text).encode(encoding, "backslashreplace").decode(encoding), end=end, flush=True)


def as_json(value: Any, indent: int | None = None) -> str:
    plain = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=repr)
    is_unicode = (sys.stdout.encoding or "utf-8").lower().startswith("utf")
    text = json.dumps(plain, ensure_ascii=not is_unicode, indent=indent)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are never cut or folded, so that an id can be copied and a line can be searched."""
    lines = [header, *([clean(" ".join(str(cell).split())) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip())


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
