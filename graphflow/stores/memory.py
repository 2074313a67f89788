"""The store that keeps everything in this process, as the objects that it was given."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from graphflow.engine.store import (
    Checkpoint,
    Extras,
    Letter,
    Payload,
    RunInfo,
    RunStatus,
    SessionInfo,
    StoreError,
)
from graphflow.stores import rules
from graphflow.stores.turns import Turns

if TYPE_CHECKING:
    from graphflow.engine.documents import Documents
    from graphflow.engine.memories import Memories

RECENT = 32
"""How many temporary sessions are kept although nothing refers to them."""

Key = tuple[str, str]


class _Session:
    __slots__ = (
        "base",
        "blobs",
        "checkpoint",
        "first",
        "key",
        "latest",
        "leases",
        "records",
        "runs",
        "temporary",
        "user",
    )

    def __init__(self, key: Key, user: str | None, temporary: bool) -> None:
        self.key = key
        self.user = user
        self.temporary = temporary
        self.records: list[Payload] = []
        self.runs: dict[str, RunInfo] = {}
        self.first = 1
        self.leases = 0
        self.latest: RunInfo | None = None
        self.checkpoint: Checkpoint | None = None
        self.base: Checkpoint | None = None
        self.blobs: dict[str, bytes] | None = None

    def info(self, seq: int | None = None, latest: RunInfo | None = None) -> SessionInfo:
        if seq is None:
            seq, latest = self.first - 1 + len(self.records), self.latest
        run = latest.id if latest and latest.id in self.runs else None
        return SessionInfo(*self.key, self.user, seq, run, latest.updated if latest else 0.0, self.first)


class _Tables:
    """What a store and its leases share. It refers to neither, so all are freed without the garbage collector."""

    __slots__ = ("inboxes", "runs", "sessions", "turns", "unreferenced")

    def __init__(self) -> None:
        self.sessions: dict[Key, _Session] = {}
        self.runs: dict[Key, _Session] = {}
        self.inboxes: dict[Key, dict[str, Letter | None]] = {}
        self.unreferenced: list[_Session] = []
        self.turns = Turns()

    def remove(self, session: _Session) -> None:
        if self.sessions.get(session.key) is session:
            del self.sessions[session.key]
            self.inboxes.pop(session.key, None)
            for run in session.runs:
                del self.runs[session.key[0], run]

    def sweep(self) -> None:
        while self.unreferenced:
            session = self.unreferenced.pop()
            session.leases -= 1
            if session.temporary and not session.leases and not (session.latest and session.latest.status == "paused"):
                self.remove(session)


class _MemoryLease:
    __slots__ = ("_failure", "_held", "_latest", "_seq", "_session", "_tables")

    def __init__(self, tables: _Tables, session: _Session) -> None:
        self._tables = tables
        self._session = session
        self._seq = session.first - 1 + len(session.records)
        self._latest = session.latest
        self._held = True
        self._failure: StoreError | None = None
        session.leases += 1

    def __del__(self) -> None:
        # This can run anywhere, in any thread, so it only leaves a note.
        if self._session.temporary:
            self._tables.unreferenced.append(self._session)

    @property
    def session(self) -> SessionInfo:
        return self._session.info(self._seq, self._latest)

    def append(self, payload: Payload, extras: Extras | None = None) -> None:
        if self._failure is not None or not self._held:
            self._check()
        session = self._session
        if extras is not None:
            if (run := extras.run) is not None:
                if self._tables.runs.setdefault((session.key[0], run.id), session) is not session:
                    self._failure = rules.duplicate_run(session.key[0], run.id)
                    raise self._failure
                session.latest = session.runs[run.id] = run
            if extras.checkpoint is not None:
                session.checkpoint = extras.checkpoint
            if extras.blobs:
                session.blobs = session.blobs or {}
                session.blobs.update(extras.blobs)
            if extras.consumed:
                self._tables.inboxes.setdefault(session.key, {}).update(dict.fromkeys(extras.consumed))
        session.records.append(payload)

    async def prune(self, checkpoint: Checkpoint) -> None:
        self._check()
        session = self._session
        for run in rules.runs_to_prune(session.info(), session.runs.values(), checkpoint.seq):
            del session.runs[run.id], self._tables.runs[session.key[0], run.id]
        del session.records[: checkpoint.seq + 1 - session.first]
        session.first = checkpoint.seq + 1
        session.base = checkpoint
        if session.checkpoint and session.checkpoint.seq <= checkpoint.seq:
            session.checkpoint = None

    async def delete(self) -> None:
        self._check()
        self._tables.remove(self._session)
        self._failure = rules.lease_ended(self._session.key[1])

    async def release(self) -> None:
        if self._held:
            self._held = False
            self._tables.turns.give_up(self._session.key)

    def _check(self) -> None:
        if not self._held:
            raise rules.lease_ended(self._session.key[1])
        if self._failure is not None:
            raise self._failure


class MemoryStore:
    """Nothing is copied or serialised, and nothing outlives the process."""

    keeps_objects = True

    def __init__(self) -> None:
        self._tables = _Tables()
        self._recent: deque[_MemoryLease] = deque(maxlen=RECENT)

    @cached_property
    def documents(self) -> Documents:
        from graphflow.stores.memory_shelves import new_documents

        return new_documents()

    @cached_property
    def memories(self) -> Memories:
        from graphflow.stores.memory_shelves import new_memories

        return new_memories()

    async def acquire(self, app: str, session: str, user: str | None, *, temporary: bool = False) -> _MemoryLease:
        tables, key = self._tables, (app, session)
        if not tables.turns.take(key):
            await tables.turns.wait(key)
        kept = tables.sessions.get(key)
        if kept is None:
            kept = tables.sessions[key] = _Session(key, user, temporary)
        elif not temporary:
            kept.temporary = False
        lease = _MemoryLease(tables, kept)
        if kept.temporary:
            self._recent.append(lease)
        if tables.unreferenced:
            tables.sweep()
        return lease

    async def try_acquire(self, app: str, session: str) -> _MemoryLease | None:
        kept = self._tables.sessions.get((app, session))
        if kept is None or not self._tables.turns.take(kept.key):
            return None
        return _MemoryLease(self._tables, kept)

    async def session(self, app: str, session: str) -> SessionInfo | None:
        kept = self._tables.sessions.get((app, session))
        return kept.info() if kept else None

    async def sessions(self, app: str | None = None, user: str | None = None) -> list[SessionInfo]:
        self._tables.sweep()
        every = list(self._tables.sessions.values())
        return rules.newest_first(
            kept.info() for kept in every if app in (None, kept.key[0]) and user in (None, kept.user)
        )

    async def run(self, app: str, run: str) -> RunInfo | None:
        kept = self._tables.runs.get((app, run))
        return kept.runs[run] if kept else None

    async def runs(
        self,
        app: str,
        *,
        session: str | None = None,
        status: Collection[RunStatus] | None = None,
        due_by: float | None = None,
    ) -> list[RunInfo]:
        sessions = self._tables.sessions
        chosen = list(sessions.values()) if session is None else [sessions.get((app, session))]
        runs = [run for kept in chosen if kept and kept.key[0] == app for run in kept.runs.values()]
        return rules.select_runs(runs, status, due_by)

    async def read(self, app: str, session: str, after: int = 0, until: int | None = None) -> list[Payload]:
        kept = self._tables.sessions.get((app, session))
        if kept is None:
            return []
        rules.check_readable(session, kept.first, after, until)
        pruned = kept.first - 1
        return kept.records[max(after - pruned, 0) : None if until is None else max(until - pruned, 0)]

    async def checkpoint(self, app: str, session: str, until: int | None = None) -> Checkpoint | None:
        kept = self._tables.sessions.get((app, session))
        return rules.latest_checkpoint((kept.checkpoint, kept.base), until) if kept else None

    def blob(self, app: str, session: str, digest: str) -> bytes:
        kept = self._tables.sessions.get((app, session))
        if kept is None or kept.blobs is None or digest not in kept.blobs:
            raise rules.no_blob(session, digest)
        return kept.blobs[digest]

    async def post(self, app: str, session: str, letter: Letter) -> bool:
        inbox = self._tables.inboxes.setdefault((app, session), {})
        if letter.key in inbox:
            return False
        inbox[letter.key] = letter
        return True

    async def inbox(self, app: str, session: str) -> list[Letter]:
        inbox = self._tables.inboxes.get((app, session))
        return [letter for letter in inbox.values() if letter is not None] if inbox else []

    async def close(self) -> None:
        """There is nothing to let go of, and the contents stay."""
