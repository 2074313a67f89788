"""Journals, leases and inboxes in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Collection, Mapping, Sequence

from graphflow.engine.store import Checkpoint, RunInfo, RunStatus, SessionInfo, StoreError
from graphflow.stores import rules
from graphflow.stores.backend import Append, Hold, Unavailable, last_committed
from graphflow.stores.database import Connection, Database
from graphflow.stores.encoding import unescape
from graphflow.stores.sql_shelves import SqlDocuments, SqlMemories

SPAN = 2**32
"""How many record keys a session has."""

_SESSION = f"""s.app, s.name, s.user_id,
    coalesce((SELECT max(id) FROM graphflow_records
              WHERE id > s.id * {SPAN} + s.seq AND id < (s.id + 1) * {SPAN}) - s.id * {SPAN}, s.seq),
    s.run, s.updated, s.first"""
_RUN = "app, session, id, first, status, updated, due"
_NUMBER = "(SELECT id FROM graphflow_sessions WHERE app = ? AND name = ?)"
_IN_APP = "app || '' = ?"  # Unusable as an index, or a planner would walk through all of an application's runs.
_NAMED = "s.app = v.column1 AND s.name = v.column2"
_CHECKPOINTS = """INSERT INTO graphflow_checkpoints (session, kind, seq, payload) {rows}
    ON CONFLICT (session, kind) DO UPDATE SET seq = excluded.seq, payload = excluded.payload"""


class SqlBackend:
    def __init__(self, database: Database) -> None:
        self.label = database.label
        self.documents = SqlDocuments(database)
        self.memories = SqlMemories(database)
        self.database = database
        # The fence is part of the insert: without the lease, or the record before, it inserts NULL and so fails whole.
        self._insert = f"""INSERT INTO graphflow_records (id, record)
            SELECT v.column1, (SELECT v.column2 FROM graphflow_sessions s
                               WHERE s.id = v.column1 / {SPAN} AND s.lease = v.column3
                               AND (s.id * {SPAN} + s.seq = v.column4
                                    OR EXISTS (SELECT 1 FROM graphflow_records WHERE id = v.column4))
                               {database.share})
            FROM ({{rows}}) AS v"""

    def renew(self, owner: int, seconds: float) -> None:
        self.database.change(
            f"""INSERT INTO graphflow_owners (id, expires, process) VALUES (?, {self.database.now} + ?, ?)
            ON CONFLICT (id) DO UPDATE SET expires = excluded.expires""",
            *(owner, seconds, self.database.this_process()),
        )

    def retire(self, owner: int) -> None:
        self.database.change(f"DELETE FROM graphflow_owners WHERE id = ? OR expires < {self.database.now}", owner)

    def claim(self, owner: int, holds: Sequence[Hold]) -> list[SessionInfo | None]:
        """Look first, then write only if nothing has changed, so that waiting for a session takes no locks."""
        with self.database.connection() as db:
            looked = db.each(
                f"""SELECT s.app, s.name, s.lease, o.id, o.process FROM ({{rows}}) AS v
                JOIN graphflow_sessions s ON {_NAMED}
                LEFT JOIN graphflow_owners o ON o.id = s.owner AND o.expires > {self.database.now}""",
                [(hold.app, hold.session) for hold in holds],
            )
            seen = {(app, name): rest for cursor in looked for app, name, *rest in cursor.fetchall()}
            new, free = [], []
            for hold in sorted(holds, key=lambda hold: (hold.app, hold.session)):  # One order, against deadlocks.
                if (hold.app, hold.session) in seen:
                    lease, holder, process = seen[hold.app, hold.session]
                    if holder in (None, owner) or self.database.has_died(process):
                        free.append((hold.app, hold.session, hold.token, owner, lease))
                elif hold.create:
                    new.append((hold.app, hold.session, hold.token, owner, hold.user))
            if not new and not free:
                return [None] * len(holds)
            with db.transaction():
                db.each(
                    "INSERT INTO graphflow_sessions (app, name, lease, owner, user_id) {rows} ON CONFLICT DO NOTHING",
                    new,
                )
                db.each(
                    f"""UPDATE graphflow_sessions AS s SET lease = v.column3, owner = v.column4
                    FROM ({{rows}}) AS v WHERE {_NAMED} AND s.lease = v.column5""",
                    free,
                )
                taken = db.each(
                    f"""SELECT s.lease, s.id, {_SESSION} FROM ({{rows}}) AS v
                    JOIN graphflow_sessions s ON {_NAMED} AND s.lease = v.column3""",
                    [row[:3] for row in [*new, *free]],
                )
                won = {token: (number, SessionInfo(*rest)) for c in taken for token, number, *rest in c.fetchall()}
        granted = []
        for hold in holds:
            hold.number, session = won.get(hold.token, (0, None))
            granted.append(session)
        return granted

    def check(self, hold: Hold) -> None:
        with self.database.connection() as db:
            self._fence(db, hold)

    def append(self, appends: Sequence[Append]) -> None:
        last = last_committed(appends)
        rows = [
            (hold.number * SPAN + seq, record, hold.token, hold.number * SPAN + last[hold])
            for hold, seq, record, _ in appends
        ]
        with_extras = [append for append in appends if append.extras]
        try:
            with self.database.connection() as db:
                if with_extras:
                    with db.transaction():
                        db.each(self._insert, rows)
                        _write_extras(db, with_extras)
                else:  # The writer's batches fit one statement.
                    db.each(self._insert, rows)
        except StoreError as error:
            if len(appends) == 1 and not isinstance(error, Unavailable):
                hold = appends[0].hold
                self.check(hold)
                if (session := self.session(hold.app, hold.session)) and session.seq < last[hold]:
                    raise hold.lost() from None
            raise

    def free(self, holds: Sequence[Hold]) -> None:
        if holds:
            with self.database.connection() as db:
                db.each(
                    f"""UPDATE graphflow_sessions AS s SET lease = 0, owner = 0
                    FROM ({{rows}}) AS v WHERE {_NAMED} AND s.lease = v.column3""",
                    [(hold.app, hold.session, hold.token) for hold in holds],
                )

    def prune(self, hold: Hold, session: SessionInfo, checkpoint: Checkpoint, runs: Sequence[RunInfo]) -> None:
        latest = None if any(run.id == session.run for run in runs) else session.run
        with self.database.connection() as db, db.transaction():
            self._remove(db, hold, checkpoint.seq)
            db.each(_CHECKPOINTS, [(hold.number, "base", *checkpoint)])
            db.execute(
                "UPDATE graphflow_sessions SET first = ?, seq = ?, run = ? WHERE id = ?",
                (checkpoint.seq + 1, session.seq, latest, hold.number),
            )

    def delete(self, hold: Hold) -> None:
        with self.database.connection() as db, db.transaction():
            self._remove(db, hold, SPAN - 1)
            db.execute("DELETE FROM graphflow_blobs WHERE session = ?", (hold.number,))
            db.execute("DELETE FROM graphflow_letters WHERE app = ? AND session = ?", (hold.app, hold.session))
            db.execute("DELETE FROM graphflow_sessions WHERE id = ?", (hold.number,))

    def post(self, app: str, session: str, key: str, payload: bytes) -> bool:
        sql = "INSERT INTO graphflow_letters (app, session, name, payload) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        return self.database.change(sql, app, session, key, payload) == 1

    def session(self, app: str, session: str) -> SessionInfo | None:
        return next(iter(self._sessions({"app = ?": app, "name = ?": session})), None)

    def sessions(self, app: str | None, user: str | None) -> list[SessionInfo]:
        return self._sessions({"app = ?": app, "user_id = ?": user})

    def run(self, app: str, run: str) -> RunInfo | None:
        rows = self.database.query(f"SELECT {_RUN} FROM graphflow_runs WHERE app = ? AND id = ?", app, run)
        return RunInfo(*rows[0]) if rows else None

    def runs(
        self, app: str, session: str | None, status: Collection[RunStatus] | None, due_by: float | None
    ) -> list[RunInfo]:
        values: Collection[object]
        if session is not None:
            where, values = f"session = ? AND {_IN_APP}", [session]
        elif due_by is not None:
            where, values = f"due <= ? AND {_IN_APP}", [due_by]
        elif status is not None:
            where, values = f"status IN ({','.join('?' * len(status))}) AND {_IN_APP}", status
        else:
            where, values = "app = ?", []
        rows = self.database.query(f"SELECT {_RUN} FROM graphflow_runs WHERE {where}", *values, app)
        return [RunInfo(*row) for row in rows]

    def records(self, app: str, session: str, first: int, last: int) -> Mapping[int, object]:
        return dict(
            self.database.query(
                f"""SELECT id & {SPAN - 1}, record FROM graphflow_records
                WHERE id BETWEEN {_NUMBER} * {SPAN} + ? AND {_NUMBER} * {SPAN} + ?""",
                *(app, session, first, app, session, last),
            )
        )

    def checkpoints(self, app: str, session: str) -> list[Checkpoint]:
        sql = f"SELECT seq, payload FROM graphflow_checkpoints WHERE session = {_NUMBER} ORDER BY kind DESC"
        return [Checkpoint(*row) for row in self.database.query(sql, app, session)]

    def blob(self, app: str, session: str, digest: str) -> object:
        sql = f"SELECT content FROM graphflow_blobs WHERE session = {_NUMBER} AND digest = ?"
        rows = self.database.query(sql, app, session, digest)
        return rows[0][0] if rows else None

    def inbox(self, app: str, session: str) -> list[tuple[str, object]]:
        return self.database.query(
            "SELECT name, payload FROM graphflow_letters WHERE app = ? AND session = ? AND payload IS NOT NULL "
            "ORDER BY id",
            *(app, session),
        )

    def close(self) -> None:
        self.database.close()

    def _sessions(self, conditions: Mapping[str, str | None]) -> list[SessionInfo]:
        given = {condition: value for condition, value in conditions.items() if value is not None}
        sql = f"SELECT {_SESSION} FROM graphflow_sessions s WHERE {' AND '.join(given) or 'true'}"
        return [SessionInfo(*row) for row in self.database.query(sql, *given.values())]

    def _fence(self, db: Connection, hold: Hold) -> None:
        sql = f"SELECT 1 FROM graphflow_sessions WHERE id = ? AND lease = ? {self.database.share}"
        if not db.query(sql, hold.number, hold.token):
            raise hold.lost() from None

    def _remove(self, db: Connection, hold: Hold, last: int) -> None:
        """Drop the records, runs and checkpoints up to a seq."""
        self._fence(db, hold)
        start = hold.number * SPAN
        db.execute("DELETE FROM graphflow_records WHERE id BETWEEN ? AND ?", (start, start + last))
        db.execute(
            f"DELETE FROM graphflow_runs WHERE {_IN_APP} AND session = ? AND first <= ?", (hold.app, hold.session, last)
        )
        db.execute("DELETE FROM graphflow_checkpoints WHERE session = ? AND seq <= ?", (hold.number, last))


def _write_extras(db: Connection, appends: Sequence[Append]) -> None:
    # A statement may touch a row only once, so of several changes to one the last is kept.
    runs, latest, checkpoints, blobs, consumed = {}, {}, {}, [], set[tuple[str, str, str]]()
    for hold, seq, _, extras in appends:
        assert extras is not None
        if run := extras.run:
            runs[hold, run.id] = run._replace(app=hold.app, session=hold.session)
            latest[hold] = (hold.number, seq, run.id, float(run.updated))
        if extras.checkpoint:
            checkpoints[hold] = (hold.number, "latest", *extras.checkpoint)
        blobs += [(hold.number, *blob) for blob in (extras.blobs or {}).items()]
        consumed.update((hold.app, hold.session, key) for key in extras.consumed)
    written = db.each(
        f"""INSERT INTO graphflow_runs AS r ({_RUN}) {{rows}} ON CONFLICT (app, id) DO UPDATE
        SET first = excluded.first, status = excluded.status, updated = excluded.updated, due = excluded.due
        WHERE r.session = excluded.session""",
        list(runs.values()),
    )
    if sum(cursor.rowcount for cursor in written) < len(runs):
        run = next(iter(runs.values()))  # The writer tries again one by one before anybody sees this.
        raise rules.duplicate_run(unescape(run.app), unescape(run.id))
    db.each(
        """UPDATE graphflow_sessions AS s SET seq = v.column2, run = v.column3, updated = v.column4
        FROM ({rows}) AS v WHERE s.id = v.column1""",
        list(latest.values()),
    )
    db.each(_CHECKPOINTS, list(checkpoints.values()))
    db.each("INSERT INTO graphflow_blobs (session, digest, content) {rows} ON CONFLICT DO NOTHING", blobs)
    db.each(
        """INSERT INTO graphflow_letters (app, session, name) {rows}
        ON CONFLICT (app, session, name) DO UPDATE SET payload = NULL""",
        sorted(consumed),
    )
