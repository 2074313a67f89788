"""A SQL database as the shared statements see it: pooled connections, and the places where dialects differ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import Any, ClassVar, Protocol

from graphflow.engine.store import StoreError
from graphflow.stores.backend import Unavailable

ROWS_PER_STATEMENT = 500

# A record's key is its session's id times 2**32 plus its seq. The table is then its own index, and in SQLite a small
# commit writes one page. `seq` in a session's row is only brought up to date with its runs.
SCHEMA = """
CREATE TABLE graphflow_owners (id {key}, expires DOUBLE PRECISION NOT NULL, process TEXT NOT NULL);
CREATE TABLE graphflow_sessions (
    id {serial}, app TEXT NOT NULL, name TEXT NOT NULL, user_id TEXT,
    owner BIGINT NOT NULL, lease BIGINT NOT NULL,
    first BIGINT NOT NULL DEFAULT 1, seq BIGINT NOT NULL DEFAULT 0,
    run TEXT, updated DOUBLE PRECISION NOT NULL DEFAULT 0,
    UNIQUE (app, name)
);
CREATE INDEX graphflow_sessions_user ON graphflow_sessions (user_id, app) WHERE user_id IS NOT NULL;
CREATE TABLE graphflow_records (id {key}, record {bytes} NOT NULL);
CREATE TABLE graphflow_runs (
    app TEXT NOT NULL, id TEXT NOT NULL, session TEXT NOT NULL, first BIGINT NOT NULL, status TEXT NOT NULL,
    updated DOUBLE PRECISION NOT NULL, due DOUBLE PRECISION,
    PRIMARY KEY (app, id)
){clustered};
CREATE INDEX graphflow_runs_session ON graphflow_runs (session);
CREATE INDEX graphflow_runs_status ON graphflow_runs (status);
CREATE INDEX graphflow_runs_due ON graphflow_runs (due) WHERE due IS NOT NULL;
CREATE TABLE graphflow_checkpoints (
    session BIGINT NOT NULL, kind TEXT NOT NULL, seq BIGINT NOT NULL, payload {bytes} NOT NULL,
    PRIMARY KEY (session, kind)
);
CREATE TABLE graphflow_blobs (
    session BIGINT NOT NULL, digest TEXT NOT NULL, content {bytes} NOT NULL, PRIMARY KEY (session, digest)
);
CREATE TABLE graphflow_letters (
    id {serial}, app TEXT NOT NULL, session TEXT NOT NULL, name TEXT NOT NULL, payload {bytes},
    UNIQUE (app, session, name)
);
CREATE INDEX graphflow_letters_open ON graphflow_letters (app, session, id) WHERE payload IS NOT NULL;
CREATE TABLE graphflow_documents (
    app TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, content {bytes} NOT NULL, PRIMARY KEY (app, kind, name)
){clustered};
CREATE TABLE graphflow_memories (
    id {serial}, app TEXT NOT NULL, user_id TEXT NOT NULL, name TEXT NOT NULL, content {bytes} NOT NULL,
    created DOUBLE PRECISION NOT NULL, embedding {bytes}, words {words} NOT NULL,
    UNIQUE (app, user_id, name)
)
"""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Connection(ABC):
    """Outside `transaction`, each statement commits by itself. Parameters are written `?`."""

    begin: ClassVar[str]

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Cursor: ...

    @abstractmethod
    def usable(self) -> bool:
        """Whether it still leads to the database, and is in no transaction."""

    @abstractmethod
    def close(self) -> None: ...

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        return self.execute(sql, parameters).fetchall()

    def each(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[Cursor]:
        """Run a statement on many rows at once, which stand where it says `{rows}`.

        One statement is one round trip, and in SQLite one wait for the GIL, however many rows it has.
        """
        chunks = [rows[start : start + ROWS_PER_STATEMENT] for start in range(0, len(rows), ROWS_PER_STATEMENT)]
        return [self.execute(_with_rows(sql, len(chunk), len(chunk[0])), [*chain(*chunk)]) for chunk in chunks]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute(self.begin)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(Exception):  # The failure may have ended the transaction, or the connection.
                self.execute("ROLLBACK")
            raise


@lru_cache(256)
def _with_rows(sql: str, count: int, width: int) -> str:
    return sql.replace("{rows}", "VALUES " + ",".join(["(" + ",".join("?" * width) + ")"] * count))


class Database(ABC):
    label: str
    errors: ClassVar[tuple[type[Exception], ...]]
    """What the driver raises."""
    now: ClassVar[str]
    """The database's clock, in seconds."""
    share: ClassVar[str]
    """What ends a SELECT so that its rows stay as they are until the commit."""
    word_hits: ClassVar[str]
    """Selects (memory, word, weight) from the full-text index, given `search_terms`, an app and a user."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []

    @abstractmethod
    def connect(self) -> Connection:
        """A new connection, to a database that has our tables in a format that we read."""

    @abstractmethod
    def explain(self, error: Exception) -> StoreError: ...

    @abstractmethod
    def indexed(self, app: str, user: str, words: Sequence[str]) -> str:
        """What goes into a memory's `words` column."""

    @abstractmethod
    def search_terms(self, app: str, user: str, words: Sequence[str]) -> Any: ...

    def this_process(self) -> str:
        """How an owner's row names this process, if others can tell from that when it has died."""
        return ""

    def has_died(self, process: str) -> bool:
        return False

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = None
        try:
            connection = self._take()
            yield connection
        except self.errors as error:
            explained = self.explain(error)
            if connection is not None and isinstance(explained, Unavailable):
                connection.close()
                connection = None
            raise explained from error
        finally:
            if connection is not None:
                self._idle.append(connection)

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self.connection() as connection:
            return connection.query(sql, *parameters)

    def change(self, sql: str, *parameters: Any) -> int:
        """Commit one statement, and return how many rows it changed."""
        with self.connection() as connection:
            return connection.execute(sql, parameters).rowcount

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take(self) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            if connection.usable():
                return connection
            connection.close()
        return self.connect()
