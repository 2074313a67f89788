"""Reads a store's URL, and opens the durable store that it names. No error here quotes a URL's password."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from urllib.parse import unquote

from graphflow.engine.store import StoreError
from graphflow.stores.backend import Backend
from graphflow.stores.durable import DurableStore

LEASE_SECONDS = 4.0
MAX_URL_LENGTH = 8192

_FORMS = "memory://, sqlite:///runs.db, postgresql://user:password@host/database or valkey://host:6379/0"
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d{1,5})?"
_OPTIONS = r"(?:\?(?P<options>\w+=[^&]*(?:&\w+=[^&]*)*)?)?"
_SERVER = re.compile(rf"(?P<login>[^@/?#]*@)?(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[^@?#]*)?{_OPTIONS}")
_FILE = re.compile(rf"/(?P<path>[^\0]+?){_OPTIONS}", re.DOTALL)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class ServerUrl:
    """`options` is the query. A backend takes its own out, and hands the rest to its client."""

    def __init__(self, scheme: str, rest: str) -> None:
        self.scheme = scheme
        found = _SERVER.fullmatch(rest.strip())
        if found is None or _NOT_TEXT.search(rest):
            raise self.malformed()
        self._login = found["login"] or ""
        self.path = found["path"] or ""
        self.address = found["hosts"] + self.path
        self.options = _options(found["options"])

    def without_options(self, scheme: str) -> str:
        return f"{scheme}://{self._login}{self.address}"

    def refuse_unknown(self, known: Collection[str], ours: Collection[str]) -> None:
        _refuse_unknown(self.options, [*known, *ours, "lease"])

    def malformed(self) -> StoreError:
        return StoreError(
            f"The store's URL is not of the form {self.scheme}://user:password@host:port/database?option=value. "
            "In a password, write @ / ? # and % as %40 %2F %3F %23 and %25."
        )


def open_durable(url: str) -> DurableStore:
    if len(url) > MAX_URL_LENGTH:
        raise StoreError(f"The store's URL is longer than {MAX_URL_LENGTH:,} characters.")
    scheme, separator, rest = url.lstrip().partition("://")
    scheme = scheme.lower() if separator else ""
    backend: Backend
    if scheme == "sqlite":
        from graphflow.stores.sql import SqlBackend
        from graphflow.stores.sqlite import SqliteDatabase

        path, options = _file(rest)
        lease = _lease_seconds(options)
        backend = SqlBackend(SqliteDatabase(path))
    elif scheme in ("postgresql", "postgres"):
        from graphflow.stores.postgresql import PostgresDatabase
        from graphflow.stores.sql import SqlBackend

        server = ServerUrl(scheme, rest)
        lease = _lease_seconds(server.options)
        backend = SqlBackend(PostgresDatabase(server, lease))
    elif scheme in ("valkey", "valkeys", "redis", "rediss"):
        from graphflow.stores.valkey import ValkeyBackend
        from graphflow.stores.valkey_server import ValkeyServer

        server = ServerUrl(scheme, rest)
        lease = _lease_seconds(server.options)
        backend = ValkeyBackend(ValkeyServer(server))
    elif scheme != "memory" and re.fullmatch(r"[\w+.-]{1,30}", scheme):
        raise StoreError(f"There is no store for {scheme}:// URLs. Use {_FORMS}.")
    else:
        raise StoreError(f"A store is named by a URL such as {_FORMS}.")
    return DurableStore(backend, lease)


def _file(rest: str) -> tuple[str, dict[str, str]]:
    """The path is taken as it is written, so that any path can simply be put after the slashes."""
    found = _FILE.fullmatch(rest)
    if found is None:
        raise StoreError("A SQLite store's URL is sqlite:///relative.db or sqlite:////absolute.db.")
    if found["path"] == ":memory:":
        raise StoreError("A SQLite store is a file. For a store in memory, use memory://.")
    options = _options(found["options"])
    _refuse_unknown(options, ["lease"])
    return found["path"], options


def _options(query: str | None) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in query.split("&")) if query else ()
    return {name: unquote(value) for name, _, value in pairs}


def _refuse_unknown(options: Collection[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, known, 1))
            raise StoreError(f"The store's URL has an unknown option, {name!r}.{hint}")


def _lease_seconds(options: dict[str, str]) -> float:
    given = options.pop("lease", str(LEASE_SECONDS))
    if not re.fullmatch(r"\d+(\.\d+)?", given) or not 0.1 <= float(given) <= 3600:
        raise StoreError("The lease in a store's URL must be a number of seconds, from 0.1 to 3600.")
    return float(given)
