"""The conductor of a runner that has `temporal=`. It checks and commits what callers give, and workers do the rest.

Temporal is told first, while this process holds the session's lease, and the journal is written after. A worker waits
for that lease, so wherever a submitter dies, either nothing was committed or a worker is already on its way.
"""

from __future__ import annotations

import asyncio
from contextlib import aclosing, suppress
from typing import Any
from weakref import WeakValueDictionary

from temporalio.client import Client

from graphflow.distributed.queue import Queue, QueueError
from graphflow.distributed.waiting import answer_workers, result_at_rest
from graphflow.engine.activation import Listener, Settings
from graphflow.engine.layout import Layout
from graphflow.engine.ledger import Ledger
from graphflow.engine.records import Record
from graphflow.engine.store import Lease, RunInfo, SessionInfo, Store
from graphflow.engine.timing import pauses
from graphflow.resources.config import ConfigError, Configs
from graphflow.runtime.background import Receipt
from graphflow.runtime.conductor import Conductor
from graphflow.runtime.errors import runner_closed
from graphflow.runtime.following import follow
from graphflow.runtime.live import FINAL, LiveRun
from graphflow.runtime.orders import Order
from graphflow.runtime.outcome import Outcome
from graphflow.runtime.replay import replay
from graphflow.runtime.result import RunResult
from graphflow.runtime.run_configs import recorded_configs, restored_configs
from graphflow.stores.durable import DurableStore
from graphflow.stores.postgresql import PostgresDatabase
from graphflow.stores.sql import SqlBackend

_SHORTEST_LEASE = 1


class _NotYet(Exception):
    """The session's latest run is in the queue. Nobody holds its lease, but it has not been abandoned."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


class Submitter(Conductor):
    def __init__(self, settings: Settings, layout: Layout, configs: Configs, temporal: str | Client) -> None:
        super().__init__(settings, layout, configs, True)
        parameters, lease_seconds = _postgresql(settings.store)
        from graphflow.distributed.relay import PostgresRelay

        self.queue = Queue(temporal, settings.store, settings.app, lease_seconds)
        self.relay = self.feeds.relay = PostgresRelay(parameters, self.queue)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def start(self, order: Order) -> RunResult:
        if restored_configs(self._store, recorded_configs(self._store, order.configs), self.configs) != order.configs:
            raise ConfigError(
                "a secret in a run's own config cannot reach a worker, since secrets are not stored; "
                "put it in the config of the workers"
            )
        await self.queue.connect()
        async with self._turns.setdefault(order.session, asyncio.Lock()):
            while True:
                try:
                    return await super().start(order)
                except _NotYet as earlier:
                    await self.queue.ensure(order.session, earlier.run_id)
                    async with aclosing(follow(self, earlier.run_id, 0)) as items:
                        async for _ in items:
                            pass

    async def resume(
        self, run_id: str, answer: Any = None, request: str | None = None, listener: Listener | None = None
    ) -> RunResult:
        known_up_to, waits = None, pauses()
        while True:
            session, info = await self.locate(run_id)
            known_up_to = known_up_to or session.seq - info.first + 1
            if info.status == "running":
                return await self._join_workers(session, info, answer, request, known_up_to, listener)
            if info.status in FINAL:
                return await super().resume(run_id, answer, request, listener)
            # Waiting for the lease could mean waiting for a worker, if another answer gets there first.
            if lease := await self._store.try_acquire(self._app, session.id):
                return await self._resume_under(lease, run_id, answer, request, known_up_to, listener)
            await asyncio.sleep(next(waits))

    async def take_over(self, seen: RunInfo, listener: Listener | None = None) -> RunResult | None:
        if seen.status != "running":
            return await super().take_over(seen, listener)
        await self.queue.ensure(seen.session, seen.id)
        return None

    async def close(self) -> None:
        await super().close()
        await self.relay.close()

    async def wake(self, session: str, run_id: str) -> None:
        tracer = self.settings.tracer
        await self.queue.wake(session, run_id, tracer.carrier() if tracer else {})

    def _is_attended(self, run: RunInfo) -> bool:
        return run.status == "running"

    async def _next_turn(self, lease: Lease, order: Order) -> tuple[Ledger, int, int]:
        latest = await self._store.run(self._app, lease.session.run) if lease.session.run else None
        if latest and latest.status == "running":
            raise _NotYet(latest.id)
        return await super()._next_turn(lease, order)

    async def _drop(self, lease: Lease, info: RunInfo, message: str) -> None:
        await self.queue.identify()
        await super()._drop(lease, info, message)
        self.relay.tell(info.id, lease.session.seq + 1)
        if info.due is not None:
            with suppress(QueueError):  # then its workflow ends when the timer fires
                await self.wake(info.session, info.id)

    async def _drive(self, live: LiveRun, opening: Record | None, listener: Listener | None) -> RunResult:
        if self.is_closing:
            raise runner_closed()
        assert opening is not None
        state = live.state
        before = state.seq
        async with self.feeds.hold(state.scope.run_id) as feed:
            await self.wake(state.scope.session_id, state.scope.run_id)
            await live.hand_over(opening)
            feed.reach(state.seq)
            await live.lease.release()
            return await self._see_out(live, before, listener)

    async def _join_workers(
        self,
        session: SessionInfo,
        info: RunInfo,
        answer: Any,
        request: str | None,
        known_up_to: int,
        listener: Listener | None,
    ) -> RunResult:
        async with self.feeds.hold(info.id):
            copy = LiveRun.without_lease(await replay(self.settings, self.layout, session, info))
            if answer is None:
                await self.queue.ensure(session.id, info.id)
            else:
                await answer_workers(self, copy, copy.answers.give(answer, request, known_up_to))
            return await self._see_out(copy, session.seq, listener)

    async def _see_out(self, live: LiveRun, after: int, listener: Listener | None) -> RunResult:
        if not isinstance(listener, Receipt):
            return await result_at_rest(self, live.state.scope.run_id, after, listener)
        listener.sign()
        live.conclude(Outcome("running"))
        assert live.result is not None
        return live.result


def _postgresql(store: Store) -> tuple[dict[str, Any], float]:
    """How the store connects, and how long its leases last."""
    database = (
        store.backend.database if isinstance(store, DurableStore) and isinstance(store.backend, SqlBackend) else None
    )
    if not isinstance(store, DurableStore) or not isinstance(database, PostgresDatabase):
        raise QueueError(
            "Runs on Temporal need a PostgreSQL store that the workers share: postgresql://user:password@host/database."
        )
    if store.lease_seconds < _SHORTEST_LEASE:
        raise QueueError(f"Runs on Temporal need a store whose lease is at least {_SHORTEST_LEASE} s.")
    return database.parameters, store.lease_seconds
