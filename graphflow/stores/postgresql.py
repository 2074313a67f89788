"""PostgreSQL as a store's database, through psycopg."""

from collections.abc import Sequence
from typing import Any

from graphflow.engine.store import StoreError
from graphflow.errors import needs_extra
from graphflow.stores.backend import FORMAT, Unavailable, check_format
from graphflow.stores.database import SCHEMA, Connection, Cursor, Database
from graphflow.stores.urls import ServerUrl

with needs_extra("postgres", "The PostgreSQL store"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
    from psycopg.sql import Identifier

LOCK_WAIT = 30.0

_TYPES = {
    "key": "BIGINT PRIMARY KEY",
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "bytes": "BYTEA",
    "words": "TSVECTOR",
    "clustered": "",
}
# Without these a server that has vanished from the network is waited for, for many minutes.
_DEFAULTS = {
    "application_name": "graphflow",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_CREATION_LOCK = int.from_bytes(b"graphflo")
_DISK_FULL = "53100"
_LOCKED = "55P03"


class _Connection(Connection):
    begin = "BEGIN"

    def __init__(self, raw: psycopg.Connection[Any]) -> None:
        self._raw = raw

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Cursor:
        if not parameters:
            return self._raw.execute(sql)
        return self._raw.execute(sql.replace("?", "%s"), parameters, binary=True)

    def usable(self) -> bool:
        try:  # Neither read blocks. A server that has gone has left its farewell, and then the end of the stream.
            self._raw.pgconn.consume_input()
            self._raw.pgconn.consume_input()
        except psycopg.Error:
            return False
        return self._raw.pgconn.transaction_status == TransactionStatus.IDLE

    def close(self) -> None:
        self._raw.close()


class PostgresDatabase(Database):
    errors = (psycopg.Error,)
    now = "date_part('epoch', clock_timestamp())"
    share = "FOR SHARE"
    word_hits = """SELECT m.id, asked, ts_rank(m.words, asked::tsquery, 1) FROM unnest(?::text[]) AS asked
        JOIN graphflow_memories m ON m.words @@ asked::tsquery WHERE m.app = ? AND m.user_id = ?"""

    def __init__(self, url: ServerUrl, lease_seconds: float) -> None:
        super().__init__()
        self.label = f"The PostgreSQL store at {url.address}"
        self._lease_seconds = lease_seconds
        self._schema = url.options.pop("schema", None)
        if self._schema is not None and not (0 < len(self._schema.encode()) < 64 and self._schema.isprintable()):
            raise StoreError("The schema in a PostgreSQL store's URL must be a name of 1 to 63 bytes.")
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        url.refuse_unknown(known, ours=["schema"])
        try:
            given = conninfo_to_dict(url.without_options("postgresql"))
        except (psycopg.Error, UnicodeError):  # Its message quotes the URL, with the password.
            raise url.malformed() from None
        self.parameters: dict[str, Any] = {**_DEFAULTS, **given, **url.options, "client_encoding": "UTF8"}

    def connect(self) -> Connection:
        try:
            raw = psycopg.connect(autocommit=True, **self.parameters)
        except psycopg.Error as error:
            raise Unavailable(f"{self.label} cannot be reached: {_cause(error)}") from error
        connection = _Connection(raw)
        try:
            self._configure(connection)
            if not self._exists(connection):
                self._create(connection)
            versions = connection.query("SELECT max(version) FROM graphflow_format")
            check_format(versions[0][0], self.label)
        except BaseException:
            connection.close()
            raise
        return connection

    def explain(self, error: Exception) -> StoreError:
        state = getattr(error, "sqlstate", None)
        if state == _DISK_FULL:
            return StoreError(f"{self.label} cannot grow: the server's disk is full. Free some space, then resume.")
        if state == _LOCKED:  # Trying a batch again in halves would wait as long for each of them.
            return Unavailable(f"{self.label} has been locked by another process for {LOCK_WAIT:.0f} seconds.")
        broken = state is None and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
        if broken or (state or "").startswith(("08", "57P", "25P03", "25006")):
            return Unavailable(f"{self.label} is not available: {_cause(error)}")
        return StoreError(f"{self.label} failed: {_cause(error)}")

    def indexed(self, app: str, user: str, words: Sequence[str]) -> str:
        # Written as a tsvector, since to_tsvector would split and fold by the server's locale.
        return " ".join(f"'{word}':{position}" for position, word in enumerate(words, 1))

    def search_terms(self, app: str, user: str, words: Sequence[str]) -> list[str]:
        return [f"'{word}'" for word in words]

    def _configure(self, connection: Connection) -> None:
        settings = {
            "default_transaction_isolation": "read committed",
            # A process that freezes inside a transaction must not keep its rows locked past its lease.
            "idle_in_transaction_session_timeout": str(int(max(self._lease_seconds, 4) * 1000)),
            "lock_timeout": f"{LOCK_WAIT * 1000:.0f}",
            "jit": "off",
        }
        if self._schema is not None:
            settings["search_path"] = Identifier(self._schema).as_string()
        if connection.query("SHOW synchronous_commit") == [("off",)]:
            settings["synchronous_commit"] = "on"
        connection.each("SELECT set_config(column1, column2, false) FROM ({rows}) AS v", list(settings.items()))

    def _exists(self, connection: Connection) -> bool:
        # A scan, because a look-up by name may answer from a cache that predates the other process's commit.
        sql = """SELECT 1 FROM pg_tables WHERE tablename = 'graphflow_format'
            AND schemaname = ANY (current_schemas(false) || ?::name)"""
        return bool(connection.query(sql, self._schema))

    def _create(self, connection: Connection) -> None:
        with connection.transaction():
            connection.execute(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
            if self._exists(connection):
                return
            if self._schema and not connection.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                connection.execute(f"CREATE SCHEMA {Identifier(self._schema).as_string()}")
            connection.execute(
                f"""{SCHEMA.format_map(_TYPES)};
                CREATE INDEX graphflow_words ON graphflow_memories USING gin (words);
                CREATE TABLE graphflow_format (version INTEGER PRIMARY KEY);
                INSERT INTO graphflow_format VALUES ({FORMAT})"""
            )


def _cause(error: Exception) -> str:
    """The first line only: the details can quote a whole row."""
    return str(error).strip().partition("\n")[0]
