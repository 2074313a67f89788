"""Takes a run through its session's lease: starting it, going on with it, and cancelling it."""

from __future__ import annotations

from typing import Any

from graphflow.engine.activation import Listener, RunScope, Settings
from graphflow.engine.faults import FlowChanged
from graphflow.engine.layout import Layout
from graphflow.engine.ledger import Ledger
from graphflow.engine.machine import Machine
from graphflow.engine.records import Ended, Record, Started
from graphflow.engine.store import Extras, Lease, RunInfo, SessionInfo
from graphflow.graph.collector import Room
from graphflow.graph.routing import OutputError
from graphflow.resources.config import Configs
from graphflow.runtime.background import Receipt
from graphflow.runtime.checkpoints import load_ledger
from graphflow.runtime.errors import (
    AnswerError,
    Conflict,
    InputError,
    SessionPaused,
    no_such_run,
    runner_closed,
)
from graphflow.runtime.feeds import Feeds
from graphflow.runtime.live import FINAL, Interrupted, LiveRun
from graphflow.runtime.orders import Order, check_user, initial_state
from graphflow.runtime.outcome import Cancelled, Outcome
from graphflow.runtime.recent import Recent
from graphflow.runtime.replay import RunState, replay
from graphflow.runtime.result import RunResult
from graphflow.runtime.run_configs import recorded_configs, restored_configs

_MANY_RUNS = 500
_OBJECTS_FOR_A_RUN = 150
_POLL_SECONDS = 0.25
_POLLS_PER_SECOND = 400
"""Each live run looks at its inbox for answers and cancels from other processes; with many runs, less often."""


class Conductor:
    """For runs in this process. `graphflow.distributed` has subclasses for submitters and workers."""

    def __init__(self, settings: Settings, layout: Layout, configs: Configs, store_is_shared: bool) -> None:
        self.settings = settings
        self.layout = layout
        self.live: dict[str, LiveRun] = {}
        self.feeds = Feeds(self.live)
        self.is_closing = False
        self.configs = configs
        self._recent = Recent()
        self._room = Room()
        self._store = settings.store
        self._app = settings.app
        self.poll = self._poll_interval if store_is_shared else None
        """Gives the seconds between looks at the inbox; None if nobody else can write to it."""

    async def start(self, order: Order) -> RunResult:
        try:
            sent = self.layout.start.route(order.event)
        except OutputError as error:
            raise InputError(f"the input does not fit {self.layout.graph.name}: {error}") from None
        lease = await self._store.acquire(self._app, order.session, order.user, temporary=order.is_temporary)
        live = None
        try:
            ledger, first, unsaved_bytes = Ledger(), 1, 0
            if not order.is_temporary:
                check_user(lease.session, order.user)
                if order.is_named and (known := await self._store.run(self._app, order.run_id)):
                    state = await self._same_run(lease.session, known, order)
                    live, opening = await self._reopen(lease, state, known, None, None, 0)
                    return await self._drive(live, opening, order.listener) if opening else live.finish()
                ledger, first, unsaved_bytes = await self._next_turn(lease, order)
            scope = RunScope(self.settings, order.session, order.user, order.run_id, ledger)
            scope.start, scope.configs = order.event, order.configs
            live = LiveRun(RunState(scope, Machine(self.layout), first, [], (), unsaved_bytes), lease)
            live.is_temporary = order.is_temporary
            configs = recorded_configs(self._store, order.configs) if order.configs else order.configs
            effects = initial_state(order.state, ledger) if order.state else None
            started = Started(self.settings.clock(), sent, configs, effects)
            live.begin(started)
            return await self._drive(live, started, order.listener)
        finally:
            await self._release(lease, live)

    async def resume(
        self, run_id: str, answer: Any = None, request: str | None = None, listener: Listener | None = None
    ) -> RunResult:
        if (live := self.live.get(run_id)) and not live.scheduler.is_over:
            return await self._join(live, answer, request, listener)
        session, info = await self.locate(run_id)
        known_up_to = session.seq - info.first + 1
        if answer is None or self.poll is None or live or info.status in FINAL:
            lease = await self._acquire(session)
        elif free := await self._store.try_acquire(self._app, session.id):
            lease = free
        else:
            from graphflow.runtime.remote_answers import answer_from_afar

            state = await replay(self.settings, self.layout, session, info)
            lease = await answer_from_afar(self, state, answer, request, known_up_to, listener)
            answer = request = None
        return await self._resume_under(lease, run_id, answer, request, known_up_to, listener)

    async def _resume_under(
        self, lease: Lease, run_id: str, answer: Any, request: str | None, known_up_to: int, listener: Listener | None
    ) -> RunResult:
        live = None
        try:
            info = await self._info(run_id)
            state = await self._state_of(lease.session, info)
            ended = state.machine.ended
            if answer is None and ended and ended.status == "failed" and len(state.records) > known_up_to:
                # Another caller drove it while this one waited. That failure is news, not an order to try again.
                live = LiveRun(state, lease)
                live.conclude(Outcome("failed", ended.node, ended.message))
                return live.finish()
            live, opening = await self._reopen(lease, state, info, answer, request, known_up_to)
            return await self._drive(live, opening, listener) if opening else live.finish()
        finally:
            await self._release(lease, live)

    async def take_over(self, seen: RunInfo, listener: Listener | None = None) -> RunResult | None:
        """Resume a run that was found in the store; None if someone else holds it or has moved it on since."""
        lease = await self._store.try_acquire(self._app, seen.session)
        if lease is None:
            return None
        live = None
        try:
            if await self._info(seen.id) != seen:
                return None
            state = await self._state_of(lease.session, seen)
            live, opening = await self._reopen(lease, state, seen, None, None, 0)
            return await self._drive(live, opening, listener) if opening else None
        finally:
            await self._release(lease, live)

    async def cancel(self, run_id: str) -> None:
        if live := self.live.get(run_id):
            live.scheduler.stop(Cancelled())
            await live.released.wait()
        session, info = await self.locate(run_id)
        if info.status in FINAL or session.run != run_id:
            return
        from graphflow.runtime.letters import cancel_letter

        await self._store.post(self._app, session.id, cancel_letter(self._store, run_id, self.settings.clock()))
        lease = await self._acquire(session)
        try:
            info = await self._info(run_id)
            if info.status not in FINAL and lease.session.run == run_id:
                await self._drop(lease, info, "the run was cancelled")
        finally:
            await lease.release()

    async def close(self) -> None:
        """Stop every live run, leaving each as a crash would."""
        self.is_closing = True
        runs = list(self.live.values())
        for live in runs:
            live.scheduler.stop(Interrupted("its runner was closed"))
        for live in runs:
            if self.live.get(live.state.scope.run_id) is live:
                await live.released.wait()
        for feed in self.feeds.held.values():
            feed.news.set()

    async def is_under_way(self, order: Order) -> bool:
        """Whether the order repeats that of a run which is being worked on. Raises if it contradicts it."""
        known = await self._store.run(self._app, order.run_id)
        if known is None or not self._is_attended(known):
            return False
        session, known = await self.locate(known.id)
        check_user(session, order.user)
        await self._same_run(session, known, order)
        return True

    async def locate(self, run_id: str) -> tuple[SessionInfo, RunInfo]:
        info = await self._info(run_id)
        session = await self._store.session(self._app, info.session)
        if session is None:
            raise no_such_run(self._app, run_id)
        return session, info

    async def look(self, run_id: str) -> tuple[RunState, RunInfo]:
        """A run as it stands, without taking its lease."""
        session, info = await self.locate(run_id)
        live = self.live.get(run_id)
        state = live.state if live else self._recent.paused(session, info)
        return state or await replay(self.settings, self.layout, session, info), info

    async def _state_of(self, session: SessionInfo, run: RunInfo) -> RunState:
        """For the holder of the session's lease."""
        return self._recent.take(session, run) or await replay(self.settings, self.layout, session, run)

    async def _info(self, run_id: str) -> RunInfo:
        if not isinstance(run_id, str):
            raise InputError(f"a run is named by its id, as in result.run_id, not by a {type(run_id).__name__}")
        info = await self._store.run(self._app, run_id)
        if info is None:
            raise no_such_run(self._app, run_id)
        return info

    def _is_attended(self, run: RunInfo) -> bool:
        return run.status == "running" and run.id in self.live

    async def _acquire(self, session: SessionInfo) -> Lease:
        """Coming back to a run does not make a temporary session permanent."""
        return await self._store.acquire(self._app, session.id, session.user, temporary=True)

    async def _release(self, lease: Lease, live: LiveRun | None) -> None:
        """Safe to call twice."""
        try:
            await lease.release()
        finally:
            if live:
                if self.live.get(run_id := live.state.scope.run_id) is live:
                    del self.live[run_id]
                    if self._room.objects:
                        self._resize_room()
                live.mark_released()

    async def _next_turn(self, lease: Lease, order: Order) -> tuple[Ledger, int, int]:
        """Close what the session's last run left open, and load what the new one starts from."""
        session = lease.session
        first = session.seq + 1
        latest = await self._store.run(self._app, session.run) if session.run else None
        if latest and latest.status in ("paused", "running"):
            if order.if_paused != "cancel":
                await self._refuse_if_waiting(session, latest)
            await self._drop(lease, latest, "the run was cancelled by a newer run of its session")
            first += 1
        if not session.seq:
            return Ledger(), first, 0
        kept = self._recent.ledger(session)
        ledger, unsaved_bytes = kept or await load_ledger(self._store, self._app, session.id, session.seq)
        ledger.forget_run()
        return ledger, first, unsaved_bytes

    async def _refuse_if_waiting(self, session: SessionInfo, latest: RunInfo) -> None:
        try:
            state = await replay(self.settings, self.layout, session, latest)
            requests = RunResult(latest.status, state.scope, state.machine, state.records).requests
        except FlowChanged:
            requests = []
        if requests or latest.status == "paused":
            raise SessionPaused(session.id, latest.id, requests)

    async def _drop(self, lease: Lease, info: RunInfo, message: str) -> None:
        """End a run that nobody is running. It needs no replay, so it works whatever has become of the flow."""
        from graphflow.engine.encoding import encode_ending
        from graphflow.runtime.letters import cancel_key

        record = Ended(self.settings.clock(), "cancelled", None, message)
        payload = record if self._store.keeps_objects else encode_ending(record)
        run = info._replace(status="cancelled", updated=record.at, due=None)
        if (committed := lease.append(payload, Extras(run, consumed=[cancel_key(info.id)]))) is not None:
            await committed

    async def _same_run(self, session: SessionInfo, known: RunInfo, order: Order) -> RunState:
        from graphflow.runtime.repeats import differences

        if known.session != order.session:
            raise Conflict(f"the run {known.id} belongs to another session")
        state = await replay(self.settings, self.layout, session, known)
        if field := next(differences(state.scope.start, order.event), None):
            raise Conflict(f"the run {known.id} was started with a different input ({field} differs); use a new run_id")
        return state

    async def _reopen(
        self, lease: Lease, state: RunState, info: RunInfo, answer: Any, request: str | None, known_up_to: int
    ) -> tuple[LiveRun, Record | None]:
        """The run, and the record with which it goes on; None if there is nothing to do."""
        live = LiveRun(state, lease)
        ended = state.machine.ended
        if info.status in FINAL:
            if answer is not None:
                raise AnswerError(
                    f"the run {info.id} is {info.status}, so it takes no answer; it may have had one already"
                )
            live.conclude(Outcome(info.status, None, ended.message if ended else None))
            return live, None
        if lease.session.run != info.id:
            raise Conflict(f"the run {info.id} is not the latest of its session, so it cannot be resumed")
        state.scope.configs = restored_configs(self._store, state.scope.configs, self.configs)
        opening = live.reopen()
        if answer is not None:
            live.answered = live.answers.give(answer, request, known_up_to)
        has_news = await live.answers.deliver_inbox() | live.answers.expire_due()
        if info.status == "paused" and answer is None and not has_news:
            live.conclude(Outcome("paused"))
            return live, None
        return live, opening

    async def _drive(self, live: LiveRun, opening: Record | None, listener: Listener | None) -> RunResult:
        scope = live.state.scope
        if listener:
            live.listen(listener)
            if isinstance(listener, Receipt) and live.answered:
                listener.answer = live.answered.key
        if feed := self.feeds.held.get(scope.run_id):
            live.listen(feed)
        if self.is_closing:
            raise runner_closed()
        self.live[scope.run_id] = live
        if len(self.live) >= _MANY_RUNS:
            self._resize_room()
        driving = live.drive(opening, self.poll)
        await (tracer.drive(live, driving) if (tracer := self.settings.tracer) else driving)
        status = live.outcome.status if live.outcome else None
        if status == "paused" or not (live.is_temporary or self._store.keeps_objects or status not in FINAL):
            self._recent.keep(live.state)
        if status == "paused":
            # A sender who found the run still running has left it to us to look once more.
            await self._release(live.lease, live)
            if await live.answers.has_mail():
                return await self.resume(scope.run_id, listener=listener)
        return live.finish()

    async def _join(self, live: LiveRun, answer: Any, request: str | None, listener: Listener | None) -> RunResult:
        """Answer a run that is live in this runner, and wait for it beside its first caller."""
        scope = live.state.scope
        answered = None if answer is None else live.answers.give(answer, request)
        if listener:
            live.listen(listener)
            if isinstance(listener, Receipt):
                if answered:
                    listener.answer = answered.key
                else:
                    listener.sign()
        try:
            await live.released.wait()
        finally:
            if listener:
                scope.listeners.remove(listener)
        if live.outcome is None or live.outcome.status == "running":
            # Its first caller has gone, so this one carries on. An answer that was not committed is given again.
            if not self.is_closing:
                return await self.resume(
                    scope.run_id, answer if answered and answered.active else None, request, listener
                )
            live.conclude(Outcome("running", None, "the run was interrupted: its runner was closed"))
        return live.finish()

    def _resize_room(self) -> None:
        """In steps, so that a runner with few runs leaves the garbage collector alone."""
        self._room.resize(len(self.live) // _MANY_RUNS * _MANY_RUNS * _OBJECTS_FOR_A_RUN)

    def _poll_interval(self) -> float:
        return max(_POLL_SECONDS, len(self.live) / _POLLS_PER_SECOND)
