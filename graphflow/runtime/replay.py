"""Brings a stored run back: its records go through a fresh machine, and no user code is called."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from graphflow.engine.activation import RunScope, Settings
from graphflow.engine.faults import FlowChanged, RecordError
from graphflow.engine.layout import Layout
from graphflow.engine.machine import Machine
from graphflow.engine.records import Record, Started
from graphflow.engine.repeats import read_records
from graphflow.engine.store import RunInfo, SessionInfo, Store
from graphflow.engine.work import OBJECTS_PER_EXECUTION, Execution
from graphflow.graph.collector import Room
from graphflow.runtime.checkpoints import load_ledger

_RECORDS_BETWEEN_YIELDS = 2000


@dataclass(slots=True)
class RunState:
    """A run as far as it has got. `first` is the number of its first record in the session."""

    scope: RunScope
    machine: Machine
    first: int
    records: list[Record] = field(default_factory=list)
    used: Iterable[str] = ()
    """The fingerprints that its records carry."""
    unsaved_bytes: int = 0
    """The size of the session's records since its checkpoint."""
    is_at_rest: bool = False
    """Whether it is known to have nothing to do but wait for answers."""

    @property
    def seq(self) -> int:
        """The number of its last record in the session."""
        return self.first + len(self.records) - 1

    def runnable(self) -> Sequence[Execution]:
        """What to start. Of a run at rest one request is enough, since it has the inbox and all deadlines watched."""
        return list(islice(self.machine.waiting.values(), 1)) if self.is_at_rest else self.machine.runnable()


def last_seq(runs: Iterable[RunInfo], run: RunInfo, seq: int) -> int:
    """The number of a run's last record, in a session with these runs and `seq` records."""
    return min((each.first - 1 for each in runs if each.first > run.first), default=seq)


async def find_last_seq(store: Store, session: SessionInfo, run: RunInfo) -> int:
    """`last_seq`, reading the session's other runs only if this is not its latest."""
    runs = [] if session.run == run.id else await store.runs(run.app, session=run.session)
    return last_seq(runs, run, session.seq)


async def replay(settings: Settings, layout: Layout, session: SessionInfo, run: RunInfo) -> RunState:
    """Raises `FlowChanged` if the flow is no longer as the run used it."""
    store, app = settings.store, settings.app
    ledger, unsaved_bytes = await load_ledger(store, app, session.id, run.first - 1)
    payloads, size = await read_records(store, app, session.id, run.first - 1, await find_last_seq(store, session, run))
    state = RunState(RunScope(settings, session.id, session.user, run.id, ledger), Machine(layout), run.first)
    machine = state.machine
    from graphflow.engine.decoding import Replayer, readable

    replayer = Replayer(machine)
    room = Room()
    try:
        room.resize(len(payloads) // _RECORDS_BETWEEN_YIELDS * _RECORDS_BETWEEN_YIELDS * OBJECTS_PER_EXECUTION)
        for seq, payload in enumerate(payloads, run.first):
            record = replayer.adopt(payload) if store.keeps_objects else replayer.read(payload, seq)
            with readable(f"record {seq}"):
                machine.apply(record)
            ledger.follow(record)
            state.records.append(record)
            if not seq % _RECORDS_BETWEEN_YIELDS:
                await asyncio.sleep(0)
    except FlowChanged as error:
        raise FlowChanged(f"the run {run.id} cannot go on, because {layout.graph.name} has changed: {error}") from None
    finally:
        room.resize(0)
    if not state.records or not isinstance(started := state.records[0], Started):
        raise RecordError(f"the run {run.id} has no start record")
    machine.interrupted.clear()
    state.scope.start = machine.top.start
    state.scope.configs = started.configs
    state.used = replayer.used
    state.unsaved_bytes = unsaved_bytes + size
    return state
