"""What a loopback server can be told to do with a request."""

import re
import threading
from dataclasses import dataclass, field

KEY = "loopback-key-0123456789"


@dataclass
class Say:
    """A reply that costs 10 input tokens, 4 of them cached, and 5 output tokens, thinking included.

    `calls` are (name, args). `finish` is "stop", "length", "blocked" or "malformed" (a broken tool call).
    """

    text: str = ""
    calls: list = field(default_factory=list)
    thought: str = ""
    finish: str = "stop"


@dataclass
class Fail:
    """An error status. With `midstream`, a stream begins under 200 and the error is its last event."""

    status: int
    message: str = "It went wrong."
    retry_after: float | None = None
    headers: dict = field(default_factory=dict)
    midstream: bool = False


@dataclass
class Cut:
    """The first half of a reply. If `clean`, the HTTP body ends properly, as it does behind a proxy."""

    say: Say
    clean: bool = False


class Drop:
    """Closes the connection without an answer."""


@dataclass
class Stall:
    """Begins a stream, then is silent. `left` is set when the client has hung up."""

    left: threading.Event = field(default_factory=threading.Event)


@dataclass
class Raw:
    """This very body: bytes, a JSON object, or a list of them as a stream's events."""

    body: object
    status: int = 200


class Refused(Exception):
    """The real service would not take this request."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise Refused(message, status)


def words(text):
    return re.findall(r"\S+\s*|\s+", text)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def objects(schema):
    """Every object schema inside a schema."""
    if isinstance(schema, dict):
        if schema.get("type") == "object":
            yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            yield from objects(inner)
