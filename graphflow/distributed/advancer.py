"""A worker's conductor. It takes a run as far as it will go, with the same scheduler as in one process."""

from __future__ import annotations

import asyncio

from graphflow.distributed.submitter import Submitter
from graphflow.engine.activation import Listener
from graphflow.engine.records import Record
from graphflow.engine.store import Lease, LeaseLost, RunInfo
from graphflow.engine.timing import pauses
from graphflow.events import DisplayEvent
from graphflow.runtime.conductor import Conductor
from graphflow.runtime.errors import RunError
from graphflow.runtime.live import FINAL, Interrupted, LiveRun
from graphflow.runtime.replay import replay
from graphflow.runtime.result import RunResult
from graphflow.runtime.run_configs import restored_configs
from graphflow.stores.backend import Unavailable

_SHORTEST_TIMER = 0.05


class Advancer(Conductor):
    def __init__(self, submitter: Submitter) -> None:
        super().__init__(submitter.settings, submitter.layout, submitter.configs, True)
        self._relay = submitter.relay

    async def advance(self, session: str, run_id: str, is_handed_over: bool) -> float | None:
        """Returns the seconds until the run's deadline, if it is paused with one.

        A run that fails has come to rest like any other. This raises only if the run is left unfinished.
        """
        lease = await self._wait_for_turn(session, run_id)
        if lease is None:
            return None
        try:
            await self._go_on(lease, run_id, is_handed_over)
        except RunError:
            if (await self._info(run_id)).status == "running":
                raise
        info = await self._store.run(self._app, run_id)
        if info is None or info.status != "paused" or info.due is None:
            return None
        return max(info.due - self.settings.clock(), _SHORTEST_TIMER)

    async def _wait_for_turn(self, session: str, run_id: str) -> Lease | None:
        """The holder is the submitter, about to let go, or a worker that may be dead. None if the run is over."""
        waits = pauses()
        while True:
            if lease := await self._store.try_acquire(self._app, session):
                return lease
            await asyncio.sleep(next(waits))
            info, found = await self._store.run(self._app, run_id), await self._store.session(self._app, session)
            if found is None or (info and (info.status in FINAL or found.run != run_id)):
                return None

    async def _go_on(self, lease: Lease, run_id: str, is_handed_over: bool) -> None:
        live = None
        try:
            # There is none if its submitter died before the commit. A failed run goes on only when a caller says so.
            info = await self._store.run(self._app, run_id) if lease.session.run == run_id else None
            if info and info.status in ("running", "paused"):
                live, opening = await self._open(lease, info, is_handed_over)
                if live.outcome is None:
                    await self._drive(live, opening, self._teller(run_id, lease.session.seq))
        finally:
            await self._release(lease, live)

    async def _open(self, lease: Lease, info: RunInfo, is_handed_over: bool) -> tuple[LiveRun, Record | None]:
        state = await replay(self.settings, self.layout, lease.session, info)
        # A `Resumed` marks where work was cut off. After a failure that is not yet recorded as the end, it would
        # start the failed node afresh.
        if info.status == "paused" or not (is_handed_over or state.machine.failure):
            return await self._reopen(lease, state, info, None, None, 0)
        state.scope.configs = restored_configs(self._store, state.scope.configs, self.configs)
        live = LiveRun(state, lease)
        await live.answers.deliver_inbox()
        return live, None

    async def _drive(self, live: LiveRun, opening: Record | None, listener: Listener | None) -> RunResult:
        live.interruptions = (Interrupted, LeaseLost, Unavailable)
        return await super()._drive(live, opening, listener)

    def _teller(self, run_id: str, head: int) -> Listener:
        def hear(seq: int, item: Record | DisplayEvent) -> None:
            nonlocal head
            head = seq or head
            self._relay.tell(run_id, head, item if isinstance(item, DisplayEvent) else None)

        self._relay.tell(run_id, head)
        return hear
