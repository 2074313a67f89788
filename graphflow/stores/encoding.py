"""How names and payloads are written into a database: names escaped, payloads behind a checksum."""

import re
from urllib.parse import quote, unquote
from zlib import crc32

from graphflow.engine.store import DamagedRecord, StoreError

MAX_NAME = 800
"""In bytes, once escaped. Three names must fit into one entry of a PostgreSQL index."""

_UNSTORABLE = re.compile("[%\0\ud800-\udfff]")


def escape(name: str) -> str:
    """A name that every database keeps as it is. Ordinary names stay readable."""
    if not isinstance(name, str):
        raise StoreError(f"A name in a store must be a str, and {name!r} is of type {type(name).__name__}.")
    escaped = _UNSTORABLE.sub(lambda found: quote(found[0], errors="surrogatepass"), name[: MAX_NAME + 1])
    if len(escaped.encode()) > MAX_NAME:
        raise StoreError(f"The name that begins {name[:40]!r} is too long: a store takes up to {MAX_NAME} bytes.")
    return escaped


def unescape(escaped: str) -> str:
    return unquote(escaped, errors="surrogatepass")


def seal(payload: bytes, seq: int = 0) -> bytes:
    """The checksum starts from `seq`, so that a record in the wrong place fails it too."""
    return b"%08x %b" % (crc32(payload, seq), payload)


def unseal(sealed: object, seq: int, what: str, session: str) -> bytes:
    """`what` names the thing for an error, with `{}` for its number."""
    if isinstance(sealed, bytes):
        payload = sealed[9:]
        if sealed[:9] == b"%08x " % crc32(payload, seq):
            return payload
    fault = "is missing" if sealed is None else "is damaged: it does not match its checksum"
    raise DamagedRecord(f"{what.format(seq)} of session {session!r} {fault}. Restore the store from a backup.")
