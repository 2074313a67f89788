"""Looking at sessions, forking and pruning them. None of this needs the flow, though events read better with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from graphflow.engine.decoding import LooseReader
from graphflow.engine.encoding import encode_ending
from graphflow.engine.ledger import Ledger
from graphflow.engine.records import Change, Effects, Ended, Record, new_events
from graphflow.engine.repeats import read_records
from graphflow.engine.store import Extras, Lease, RunInfo, SessionInfo, Store
from graphflow.events import ControlEvent
from graphflow.graph.model import Graph
from graphflow.resources.artifacts import ArtifactView
from graphflow.runtime.checkpoints import changes_in, load_ledger, make_checkpoint
from graphflow.runtime.errors import Conflict, NotFound, no_such_session
from graphflow.runtime.inputs import check_id
from graphflow.runtime.replay import last_seq


@dataclass(frozen=True)
class Session:
    """A session as it was when it was read. Its records are numbered `first` to `seq`."""

    app: str
    id: str
    user: str | None
    first: int
    seq: int
    runs: Sequence[RunInfo]
    records: Sequence[Record]
    _base: Sequence[Change]
    _store: Store

    @cached_property
    def events(self) -> list[ControlEvent]:
        """Every control event of every run, in the order of commit."""
        return [event for record in self.records for event in new_events(record)]

    @cached_property
    def state(self) -> dict[str, Any]:
        return self.state_at(self.seq)

    @cached_property
    def artifacts(self) -> ArtifactView:
        return ArtifactView(self.ledger_at(self.seq).values("artifacts"), partial(self._store.blob, self.app, self.id))

    def state_at(self, seq: int) -> dict[str, Any]:
        """The state just after the record with that number; 0 is before the first."""
        return self.ledger_at(seq).values()

    def ledger_at(self, seq: int) -> Ledger:
        if seq < self.first - 1:
            raise NotFound(f"the session {self.id!r} has records {self.first} to {self.seq}, so no state at {seq}")
        ledger = Ledger()
        ledger.apply(self._base, "")
        for record in self.records[: seq - self.first + 1]:
            ledger.follow(record)
        return ledger

    def records_of(self, run_id: str) -> Sequence[Record]:
        run = _run_in(self.runs, run_id, self.id)
        return self.records[run.first - self.first : last_seq(self.runs, run, self.seq) - self.first + 1]

    def __repr__(self) -> str:
        return f"Session({self.id!r}, runs={len(self.runs)}, seq={self.seq})"


async def find_session(store: Store, app: str, session: str) -> SessionInfo:
    info = await store.session(app, session)
    if info is None:
        raise no_such_session(app, session)
    return info


async def read_session(store: Store, app: str, session: str, graph: Graph | None = None) -> Session:
    """Events whose class is not in `graph` come back as `StoredEvent`s."""
    info = await find_session(store, app, session)
    runs = [run for run in await store.runs(app, session=session) if run.first <= info.seq]
    records, _ = await read_records(store, app, session, info.first - 1, info.seq)
    if not store.keeps_objects:
        reader = LooseReader(graph)
        records = [reader.read(payload, seq) for seq, payload in enumerate(records, info.first)]
    return Session(app, session, info.user, info.first, info.seq, runs, records, await _base(store, info), store)


async def fork_session(store: Store, app: str, session: str, after: str | None, into: str) -> None:
    """Copy the records up to the end of the run `after` (by default the latest). A run `r` becomes `r@into`."""
    check_id("into", into)
    info = await find_session(store, app, session)
    runs = await store.runs(app, session=session)
    last = _run_in(runs, run_id, session) if (run_id := after or info.run) else None  # all may have been pruned
    if last and last.status == "running":
        raise Conflict(f"the run {last.id} has not ended; resume or cancel it first, or fork after an earlier one")
    until = last_seq(runs, last, info.seq) if last else info.seq
    payloads = await store.read(app, session, info.first - 1, until)
    if base := await _base(store, info):
        payloads.insert(0, _carrier(store, base, (last or info).updated))
    shift = len(payloads) - until
    starts = {run.first + shift: run for run in runs if run.first <= until}
    ledger, _ = await load_ledger(store, app, session, until)
    hashes = {version["hash"] for versions in ledger.values("artifacts").values() for version in versions}
    blobs = {digest: store.blob(app, session, digest) for digest in hashes}
    if (existing := await store.session(app, into)) and existing.seq:
        raise Conflict(f"the session {into!r} exists already")
    lease = await store.acquire(app, into, info.user)
    try:
        if lease.session.seq or lease.session.user != info.user:
            raise Conflict(f"the session {into!r} exists already")
        committed = None
        for seq, payload in enumerate(payloads, 1):
            run = starts.get(seq)
            copy = run and run._replace(session=into, id=f"{run.id}@{into}", first=seq)
            committed = lease.append(payload, Extras(copy, blobs=blobs if seq == 1 else None))
        if committed is not None:
            await committed
    finally:
        await lease.release()


async def prune_session(store: Store, info: SessionInfo, before: float, *, everything: bool = False) -> int:
    """Forget the runs that last changed before that time, and return how many went.

    The session's state, history and artifacts stay, and so does a run that is paused. With `everything`, a session
    whose runs are all that old is deleted whole. A session that is in use is left alone.
    """
    lease = await store.try_acquire(info.app, info.id)
    if lease is None:
        return 0
    try:
        return await _prune(store, lease, before, everything)
    finally:
        await lease.release()


async def _prune(store: Store, lease: Lease, before: float, everything: bool) -> int:
    info = lease.session
    runs = await store.runs(info.app, session=info.id)
    if everything and info.updated < before:
        await lease.delete()
        return len(runs)
    kept = next((index for index, run in enumerate(runs) if run.updated >= before or run.status == "paused"), len(runs))
    if kept:
        until = last_seq(runs, runs[kept - 1], info.seq)
        ledger, _ = await load_ledger(store, info.app, info.id, until)
        await lease.prune(make_checkpoint(store, ledger, until))
    return kept


async def _base(store: Store, info: SessionInfo) -> Sequence[Change]:
    """What the pruned records added up to."""
    checkpoint = await store.checkpoint(info.app, info.id, info.first - 1) if info.first > 1 else None
    return changes_in(checkpoint) if checkpoint else ()


def _carrier(store: Store, changes: Sequence[Change], at: float) -> Any:
    """A record that belongs to no run, and stands for those that were pruned."""
    record = Ended(at, "completed", effects=Effects(changes))
    return record if store.keeps_objects else encode_ending(record)


def _run_in(runs: Sequence[RunInfo], run_id: str, session: str) -> RunInfo:
    for run in runs:
        if run.id == run_id:
            return run
    raise NotFound(f"the session {session!r} has no run {run_id!r}")
