"""The store that SQLite, PostgreSQL and Valkey share: leases, checksums and threads around a `Backend`."""

from __future__ import annotations

import asyncio
import os
import random
import threading
import weakref
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from graphflow.engine.store import (
    Checkpoint,
    DamagedRecord,
    Extras,
    Letter,
    Payload,
    RunInfo,
    RunStatus,
    SessionInfo,
    StoreError,
)
from graphflow.stores import rules
from graphflow.stores.backend import Append, Backend, Hold, explained
from graphflow.stores.documents import StoredDocuments
from graphflow.stores.encoding import escape, seal, unescape, unseal
from graphflow.stores.memories import StoredMemories
from graphflow.stores.turns import Turns
from graphflow.stores.writer import Writer

T = TypeVar("T")

READERS = 4
BLOB_READERS = 2
READ_CHUNK = 2000
SLOWEST_POLL = 0.1


class _Threads:
    """The threads of a store that is in use."""

    def __init__(self, store: DurableStore, backend: Backend, lease_seconds: float) -> None:
        self.process = os.getpid()
        self.writer = Writer(backend, lease_seconds)
        self.readers = ThreadPoolExecutor(READERS, "graphflow-store-reader")
        self.blob_turns = threading.Semaphore(BLOB_READERS)
        """Artifacts are read on their callers' threads, each of which would otherwise leave a connection open."""
        self.stop = weakref.finalize(store, self.writer.stop)


class DurableStore:
    """Bound to no event loop. It connects on first use, and again if it is used after `close`."""

    keeps_objects = False

    def __init__(self, backend: Backend, lease_seconds: float) -> None:
        self.backend = backend
        self.lease_seconds = lease_seconds
        self._turns = Turns()
        self._threads: _Threads | None = None
        self._starting = threading.Lock()

    def __repr__(self) -> str:
        return f"<{self.backend.label}>"

    @property
    def documents(self) -> StoredDocuments:
        return StoredDocuments(self.backend.documents, self._read, self._write)

    @property
    def memories(self) -> StoredMemories:
        return StoredMemories(self.backend.memories, self._read, self._write)

    async def acquire(self, app: str, session: str, user: str | None, *, temporary: bool = False) -> _DurableLease:
        hold = Hold(escape(app), escape(session), _escape_any(user), create=True)
        self._started()  # After a fork this fails, where waiting for a turn that the parent had would never end.
        await self._turns.wait((hold.app, hold.session))
        lease = await self._claim(hold)
        assert lease is not None
        return lease

    async def try_acquire(self, app: str, session: str) -> _DurableLease | None:
        hold = Hold(escape(app), escape(session), None, create=False)
        return await self._claim(hold) if self._turns.take((hold.app, hold.session)) else None

    async def session(self, app: str, session: str) -> SessionInfo | None:
        found = await self._read(lambda: self.backend.session(escape(app), escape(session)))
        return found and _plain_session(found)

    async def sessions(self, app: str | None = None, user: str | None = None) -> list[SessionInfo]:
        def listed() -> list[SessionInfo]:
            return rules.newest_first(map(_plain_session, self.backend.sessions(_escape_any(app), _escape_any(user))))

        return await self._read(listed)

    async def run(self, app: str, run: str) -> RunInfo | None:
        found = await self._read(lambda: self.backend.run(escape(app), escape(run)))
        return found and _renamed(found, unescape)

    async def runs(
        self,
        app: str,
        *,
        session: str | None = None,
        status: Collection[RunStatus] | None = None,
        due_by: float | None = None,
    ) -> list[RunInfo]:
        def listed() -> list[RunInfo]:
            found = self.backend.runs(escape(app), _escape_any(session), status, due_by)
            return rules.select_runs((_renamed(run, unescape) for run in found), status, due_by)

        return [] if status is not None and not status else await self._read(listed)

    async def read(self, app: str, session: str, after: int = 0, until: int | None = None) -> list[Payload]:
        key = escape(app), escape(session)

        def last_readable() -> int:
            found = self.backend.session(*key)
            if found is None:
                return 0
            rules.check_readable(session, found.first, after, until)
            return found.seq if until is None else min(until, found.seq)

        def records() -> list[Payload]:
            payloads: list[Payload] = []
            last = last_readable()
            try:
                for first in range(max(after, 0) + 1, last + 1, READ_CHUNK):
                    chunk = range(first, min(first + READ_CHUNK, last + 1))
                    found = self.backend.records(*key, first, chunk[-1])
                    payloads += [unseal(found.get(seq), seq, "Record {}", session) for seq in chunk]
            except DamagedRecord:
                if last_readable():  # It is no damage if they were pruned or deleted in the meantime.
                    raise
                return []
            return payloads

        return await self._read(records)

    async def checkpoint(self, app: str, session: str, until: int | None = None) -> Checkpoint | None:
        kept = await self._read(lambda: self.backend.checkpoints(escape(app), escape(session)))
        found = rules.latest_checkpoint(kept, until)
        return found and Checkpoint(found.seq, unseal(found.payload, found.seq, "The checkpoint at {}", session))

    def blob(self, app: str, session: str, digest: str) -> bytes:
        with self._started().blob_turns:
            found = self._reading(lambda: self.backend.blob(escape(app), escape(session), escape(digest)))
        if found is None:
            raise rules.no_blob(session, digest)
        return unseal(found, 0, "An artifact", session)

    async def post(self, app: str, session: str, letter: Letter) -> bool:
        return await self._write(
            lambda: self.backend.post(escape(app), escape(session), escape(letter.key), seal(letter.payload))
        )

    async def inbox(self, app: str, session: str) -> list[Letter]:
        found = await self._read(lambda: self.backend.inbox(escape(app), escape(session)))
        return [Letter(unescape(key), unseal(payload, 0, "A letter", session)) for key, payload in found]

    async def close(self) -> None:
        with self._starting:
            threads, self._threads = self._threads, None
        if threads is not None and threads.process == os.getpid():
            threads.readers.shutdown(wait=False)
            threads.writer.submit("call", threads.readers.shutdown)
            threads.stop()
            await threads.writer.courtesy.watch(asyncio.wrap_future(threads.writer.stopped))

    def _started(self) -> _Threads:
        with self._starting:
            if self._threads is None:
                self._threads = _Threads(self, self.backend, self.lease_seconds)
            if self._threads.process != os.getpid():  # A fork copies no threads, and must not share connections.
                raise StoreError(f"{self.backend.label} was in use when the process forked. Open it after the fork.")
            return self._threads

    def _read(self, work: Callable[[], T]) -> Awaitable[T]:
        threads = self._started()
        result = self._reading(lambda: threads.readers.submit(self._reading, work))  # Another thread may be closing it.
        return threads.writer.courtesy.watch(asyncio.wrap_future(result))

    def _reading(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except StoreError:
            raise
        except Exception as error:
            raise explained(error, self.backend.label, "read") from error

    def _write(self, work: Callable[[], T]) -> Awaitable[T]:
        return self._started().writer.submit("call", work)

    async def _claim(self, hold: Hold) -> _DurableLease | None:
        """With this process's turn on the session, get the database's. Unless that succeeds, the turn is passed on."""
        lease, pause = None, 0.002
        try:
            writer = self._started().writer
            while (found := await writer.submit("claim", hold)) is None and hold.create:
                await asyncio.sleep(pause * _jitter.uniform(0.5, 1))
                pause = min(pause * 2, SLOWEST_POLL)
            lease = found and _DurableLease(self, writer, hold, _plain_session(found))
        except asyncio.CancelledError:
            with suppress(StoreError):
                writer.submit("free", hold)
            raise
        finally:
            if lease is None:
                self._turns.give_up((hold.app, hold.session))
        return lease


class _DurableLease:
    def __init__(self, store: DurableStore, writer: Writer, hold: Hold, session: SessionInfo) -> None:
        self.session = session
        self._store = store
        self._writer = writer
        self._hold = hold
        self._seq = session.seq
        self._released = False
        self._refusal: StoreError | None = None

    def append(self, payload: Payload, extras: Extras | None = None) -> Awaitable[None]:
        if self._refusal is not None:
            raise self._refusal
        self._seq = seq = self._seq + 1
        try:
            record = seal(payload, seq)
            size = len(record)
            if extras is not None:
                extras = _stored_extras(extras)
                size += sum(map(len, (extras.blobs or {}).values()))
        except (StoreError, TypeError) as error:
            self._refusal = StoreError(f"Record {seq} of session {self.session.id!r} cannot be stored: {error}")
            raise self._refusal from error
        return self._writer.submit("append", Append(self._hold, seq, record, extras), size)

    def confirm(self) -> Awaitable[None] | None:
        return (
            None
            if self._writer.is_sure_of(self._hold)
            else self._change(partial(self._writer.make_sure_of, self._hold))
        )

    async def prune(self, checkpoint: Checkpoint) -> None:
        backend, hold = self._store.backend, self._hold

        def prune() -> None:
            session = backend.session(hold.app, hold.session)
            if session is None:
                raise hold.lost()
            runs = [_renamed(run, unescape) for run in backend.runs(hold.app, hold.session, None, None)]
            pruned = rules.runs_to_prune(_plain_session(session), runs, checkpoint.seq)
            backend.prune(hold, session, _sealed_checkpoint(checkpoint), [_renamed(run, escape) for run in pruned])

        await self._change(prune)

    async def delete(self) -> None:
        deleted = self._change(lambda: self._store.backend.delete(self._hold))
        self._refusal = rules.lease_ended(self.session.id)
        await deleted

    async def release(self) -> None:
        if self._released:
            return
        self._released = True
        self._refusal = rules.lease_ended(self.session.id)
        try:
            with suppress(StoreError):  # Closing the store has ended the lease already.
                await self._writer.submit("free", self._hold)
        finally:
            self._store._turns.give_up((self._hold.app, self._hold.session))

    def _change(self, work: Callable[[], None]) -> Awaitable[None]:
        if self._refusal is not None:
            raise self._refusal
        return self._writer.submit("call", work)


_jitter = random.Random()  # Our own, so that waiting does not disturb a seeded program.


def _escape_any(name: str | None) -> str | None:
    return None if name is None else escape(name)


def _plain_session(stored: SessionInfo) -> SessionInfo:
    app, name, user, seq, run, updated, first = stored
    return SessionInfo(
        unescape(app), unescape(name), user and unescape(user), seq, run and unescape(run), updated, first
    )


def _renamed(run: RunInfo, change: Callable[[str], str]) -> RunInfo:
    return RunInfo(change(run.app), change(run.session), change(run.id), run.first, run.status, run.updated, run.due)


def _sealed_checkpoint(checkpoint: Checkpoint) -> Checkpoint:
    return Checkpoint(checkpoint.seq, seal(checkpoint.payload, checkpoint.seq))


def _stored_extras(extras: Extras) -> Extras:
    return Extras(
        extras.run and _renamed(extras.run, escape),
        extras.checkpoint and _sealed_checkpoint(extras.checkpoint),
        {escape(digest): seal(content) for digest, content in extras.blobs.items()} if extras.blobs else None,
        [escape(key) for key in extras.consumed],
    )
