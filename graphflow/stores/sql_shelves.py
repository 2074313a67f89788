"""Documents and long-term memories in the SQL that SQLite and PostgreSQL share."""

import struct
from collections.abc import Sequence

from graphflow.engine.memories import Memory
from graphflow.stores.database import Database
from graphflow.stores.search import words

_DOCUMENTS = "FROM graphflow_documents WHERE app = ? AND kind = ?"
_MEMORIES = "FROM graphflow_memories WHERE app = ? AND user_id = ?"


class SqlDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, app: str, kind: str, name: str, content: bytes) -> None:
        self._database.change(
            """INSERT INTO graphflow_documents (app, kind, name, content) VALUES (?, ?, ?, ?)
            ON CONFLICT (app, kind, name) DO UPDATE SET content = excluded.content""",
            *(app, kind, name, content),
        )

    def get(self, app: str, kind: str, name: str) -> bytes | None:
        rows = self._database.query(f"SELECT content {_DOCUMENTS} AND name = ?", app, kind, name)
        return rows[0][0] if rows else None

    def all(self, app: str, kind: str) -> dict[str, bytes]:
        return dict(self._database.query(f"SELECT name, content {_DOCUMENTS}", app, kind))

    def delete(self, app: str, kind: str, name: str) -> bool:
        return self._database.change(f"DELETE {_DOCUMENTS} AND name = ?", app, kind, name) == 1


class SqlMemories:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, app: str, user: str, memory: Memory) -> None:
        vector = None if memory.embedding is None else struct.pack(f"<{len(memory.embedding)}d", *memory.embedding)
        content = memory.text.encode(errors="surrogatepass")
        indexed = self._database.indexed(app, user, words(memory.text))
        with self._database.connection() as db, db.transaction():
            db.execute(f"DELETE {_MEMORIES} AND name = ?", (app, user, memory.id))
            db.execute(  # A conflict is another process that adds the same id just now, and one of the two wins.
                """INSERT INTO graphflow_memories (app, user_id, name, content, created, embedding, words)
                VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
                (app, user, memory.id, content, memory.created, vector, indexed),
            )

    def search(self, app: str, user: str, words: Sequence[str], limit: int) -> list[Memory]:
        """The engine finds each word and weighs its hits. How rare the word is, is counted among this user's
        memories alone: FTS5 would count everyone's, which shows through in scores, and PostgreSQL would not count.
        """
        rows = self._database.query(
            f"""WITH hits (memory, word, weight) AS MATERIALIZED ({self._database.word_hits}),
            spread AS (SELECT word, count(*) AS holders, max(weight) AS best FROM hits GROUP BY word),
            scores AS (
                SELECT memory, sum(ln(((SELECT count(*) {_MEMORIES}) + 1.0) / (holders + 0.5)) * weight / best) AS score
                FROM hits JOIN spread USING (word) GROUP BY memory ORDER BY score DESC, memory DESC LIMIT ?
            )
            SELECT name, content, created, embedding, score FROM scores JOIN graphflow_memories ON id = memory
            ORDER BY score DESC, id DESC""",
            *(self._database.search_terms(app, user, words), app, user, app, user, limit),
        )
        return [_memory(*row) for row in rows]

    def all(self, app: str, user: str) -> list[Memory]:
        rows = self._database.query(f"SELECT name, content, created, embedding {_MEMORIES} ORDER BY id", app, user)
        return [_memory(*row) for row in rows]

    def delete(self, app: str, user: str, id: str | None) -> int:
        if id is None:
            return self._database.change(f"DELETE {_MEMORIES}", app, user)
        return self._database.change(f"DELETE {_MEMORIES} AND name = ?", app, user, id)


def _memory(name: str, content: bytes, created: float, vector: bytes | None, score: float = 0.0) -> Memory:
    embedding = None if vector is None else struct.unpack(f"<{len(vector) // 8}d", vector)
    return Memory(name, content.decode(errors="surrogatepass"), created, embedding, float(score))
