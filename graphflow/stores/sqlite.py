"""SQLite as a store's database: one file, in WAL mode, synced at every commit."""

import hashlib
import json
import math
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from graphflow.engine.store import StoreError
from graphflow.stores import processes
from graphflow.stores.backend import FORMAT, Unavailable, check_format
from graphflow.stores.database import SCHEMA, Connection, Database

APPLICATION_ID = int.from_bytes(b"GFLW")
LOCK_WAIT = 30.0

_TYPES = {
    "key": "INTEGER PRIMARY KEY",
    "serial": "INTEGER PRIMARY KEY",
    "bytes": "BLOB",
    "words": "TEXT",
    "clustered": " WITHOUT ROWID",
}
_SEARCH = (
    """CREATE VIRTUAL TABLE graphflow_words
    USING fts5(words, content='graphflow_memories', content_rowid='id', tokenize='ascii')""",
    """CREATE TRIGGER graphflow_remember AFTER INSERT ON graphflow_memories BEGIN
    INSERT INTO graphflow_words (rowid, words) VALUES (new.id, new.words); END""",
    """CREATE TRIGGER graphflow_forget AFTER DELETE ON graphflow_memories BEGIN
    INSERT INTO graphflow_words (graphflow_words, rowid, words) VALUES ('delete', old.id, old.words); END""",
)


class _Connection(Connection):
    begin = "BEGIN IMMEDIATE"

    def __init__(self, path: Path, mode: str) -> None:
        self._path = str(path)
        self._raw = sqlite3.connect(
            f"{path.as_uri()}?mode={mode}", uri=True, timeout=0.003, isolation_level=None, check_same_thread=False
        )
        self._raw.create_function("ln", 1, math.log, deterministic=True)
        self._file = _identity(self._path)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        # SQLite's own waiting backs off to 100 ms, and would starve us beside a process that commits without pause.
        deadline = 0.0
        while True:
            try:
                return self._raw.execute(sql, parameters)
            except sqlite3.OperationalError as error:
                deadline = deadline or time.monotonic() + LOCK_WAIT
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)

    def usable(self) -> bool:
        # SQLite would go on committing to a file that has been deleted.
        return not self._raw.in_transaction and _identity(self._path) == self._file

    def close(self) -> None:
        self._raw.close()


class SqliteDatabase(Database):
    errors = (sqlite3.Error, OSError)
    now = "((julianday('now') - 2440587.5) * 86400)"
    share = ""
    word_hits = """SELECT m.id, asked.key, -bm25(graphflow_words) FROM json_each(?) AS asked
        CROSS JOIN graphflow_words ON graphflow_words MATCH asked.value
        CROSS JOIN graphflow_memories m ON m.id = graphflow_words.rowid WHERE m.app = ? AND m.user_id = ?"""

    def __init__(self, path: str) -> None:
        super().__init__()
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"The SQLite store needs SQLite 3.35, and this Python has {sqlite3.sqlite_version}.")
        self._path = Path(os.path.realpath(os.path.expanduser(path)))
        self._existed = False
        self.label = f"The SQLite store {self._path}"

    def connect(self) -> Connection:
        self._check_file()
        connection = _Connection(self._path, "rw" if self._existed else "rwc")
        try:
            empty = self._is_empty(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync stops at the drive's cache.
            if connection.query("PRAGMA journal_mode = WAL") != [("wal",)]:
                raise Unavailable(f"{self.label} cannot use a write-ahead log. Put it on a local disk.")
            # A short log is soon written over in place, which syncs far faster than a file that grows.
            connection.query("PRAGMA wal_autocheckpoint = 128")
            connection.query(f"PRAGMA journal_size_limit = {16 << 20}")
            if empty:
                self._create(connection)
        except BaseException:
            connection.close()
            raise
        self._existed = True
        return connection

    def explain(self, error: Exception) -> StoreError:
        match _code(error):
            case sqlite3.SQLITE_NOTADB:
                return self._not_ours("it is not a SQLite file")
            case sqlite3.SQLITE_BUSY:
                return Unavailable(f"{self.label} has been locked by another process for {LOCK_WAIT:.0f} seconds.")
            case sqlite3.SQLITE_FULL:
                return StoreError(f"{self.label} cannot grow: the disk is full. Free some space, then resume.")
            case sqlite3.SQLITE_IOERR:
                return StoreError(f"{self.label} met a {error}: the disk may be full, or the file at its size limit.")
            case sqlite3.SQLITE_CORRUPT:
                return StoreError(f"{self.label} is damaged ({error}). Restore it from a backup.")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                return Unavailable(f"{self.label} cannot be used ({error}). The file and its folder must be writable.")
        return StoreError(f"{self.label} failed: {error}")

    def indexed(self, app: str, user: str, words: Sequence[str]) -> str:
        # Each user has words of their own in the index, so a search does not slow down as other users add theirs.
        scope = hashlib.blake2s(f"{app}\0{user}".encode(), digest_size=4).hexdigest()
        return " ".join(scope + word for word in words)

    def search_terms(self, app: str, user: str, words: Sequence[str]) -> str:
        return json.dumps([f'"{word}"' for word in self.indexed(app, user, words).split()], ensure_ascii=False)

    def this_process(self) -> str:
        return processes.this_process()

    def has_died(self, process: str) -> bool:
        return processes.has_died(process)

    def close(self) -> None:
        super().close()
        self._existed = False

    def _check_file(self) -> None:
        """Refuse what merely opening it for writing could change."""
        if not self._path.exists():
            if self._existed:
                raise Unavailable(f"{self.label} was moved or deleted while it was in use. Put it back, then resume.")
            self._path.parent.mkdir(parents=True, exist_ok=True)
        elif not self._path.is_file():
            raise self._not_ours("it is not a file")
        elif 0 < self._path.stat().st_size < 512:  # SQLite takes a file of one byte for an empty one.
            raise self._not_ours("it is not a SQLite file")
        elif not self._existed and os.path.exists(f"{self._path}-wal"):  # Closing would fold the log into the file.
            with closing(_Connection(self._path, "ro")) as reader:
                self._is_empty(reader)

    def _is_empty(self, connection: Connection) -> bool:
        """True if there is nothing in it yet, False if it is a store that we can use, and otherwise an error."""
        [(application, version, tables)] = connection.query(
            """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        )
        if application == APPLICATION_ID:
            check_format(version, self.label)
            return False
        if application or version or tables:
            raise self._not_ours("it is another program's SQLite database")
        return True

    def _create(self, connection: Connection) -> None:
        with connection.transaction():
            if self._is_empty(connection):  # Another process may have been quicker.
                for statement in (*SCHEMA.format_map(_TYPES).split(";"), *_SEARCH):
                    connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {FORMAT}")

    def _not_ours(self, reason: str) -> Unavailable:
        return Unavailable(f"{self._path} is not a graphflow store: {reason}. It was left as it is.")


def _code(error: Exception) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
