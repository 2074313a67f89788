"""`Runner`: a flow, a store and settings, with which runs are started, resumed, answered and looked at."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

from graphflow.engine.activation import Listener, Settings
from graphflow.engine.faults import FlowChanged
from graphflow.engine.layout import layout_of
from graphflow.engine.store import RunInfo
from graphflow.graph.compiler import compile
from graphflow.graph.model import EventType, Flow, Graph
from graphflow.resources.binding import Supplies, bind
from graphflow.resources.config import Configs
from graphflow.resources.needed_models import check_models
from graphflow.runtime.background import Background, Receipt
from graphflow.runtime.conductor import Conductor
from graphflow.runtime.errors import AnswerError
from graphflow.runtime.inputs import check_id, start_event, to_answer
from graphflow.runtime.live import FINAL
from graphflow.runtime.options import RunnerOptions, RunOptions, check_names, check_run_options, limits_in
from graphflow.runtime.orders import Order, check_user, new_id
from graphflow.runtime.progress import NodeProgress, progress_of
from graphflow.runtime.requests import Request
from graphflow.runtime.result import RunResult
from graphflow.runtime.stream import RunStream
from graphflow.runtime.unfinished import take_over_all, unfinished_runs
from graphflow.stores import open_store

if TYPE_CHECKING:
    from graphflow.resources.profiles import Profiles
    from graphflow.runtime.following import Item
    from graphflow.runtime.sessions import Session

_log = logging.getLogger("graphflow")


class Runner:
    """Use it as `async with Runner(flow) as runner:`, or call `close`. It serves any number of runs at once."""

    def __init__(self, flow: Flow, **options: Unpack[RunnerOptions]) -> None:
        check_names("Runner", options, RunnerOptions.__optional_keys__)
        self.graph = compile(flow)
        self.app = options.get("app") or self.graph.name
        given = options.get("store")
        self.store = open_store(given)
        self._options = options
        self._owns_store = self.store is not given
        self._stack: AsyncExitStack | None = None
        self._opening: asyncio.Lock | None = asyncio.Lock() if self.graph.setups else None
        self._assemble(self.graph)

    def _assemble(self, graph: Graph) -> None:
        options = self._options
        self.graph = graph
        self.configs = Configs(graph, options.get("config"))
        extras = options.get("model"), options.get("translations"), options.get("embedder")
        self.supplies = Supplies(self.app, self.store, self.configs, options.get("resources") or {}, *extras)
        clock, intercept = options.get("clock", time.time), options.get("intercept")
        settings = Settings(self.app, self.store, limits_in(options), bind(graph, self.supplies), clock, intercept)
        settings.configs = self.configs.slots
        is_private = self._owns_store and self.store.keeps_objects
        tracing = os.environ.get("GRAPHFLOW_TRACING") if options.get("tracing") is None else options["tracing"]
        if tracing and tracing != "0":
            from graphflow.runtime.tracing import tracer_for

            settings.tracer = tracer = tracer_for(tracing, intercept)
            settings.intercept = tracer.intercept
        if options.get("temporal") is None:
            self.conductor = Conductor(settings, layout_of(graph), self.configs, not is_private)
        else:
            from graphflow.distributed.submitter import Submitter

            self.conductor = Submitter(settings, layout_of(graph), self.configs, options["temporal"])

    @property
    def profiles(self) -> Profiles:
        """The application's named config profiles. A run picks one with `profile=`."""
        from graphflow.resources.profiles import Profiles

        return Profiles(self.store.documents, self.app, self.configs.slots, self.configs.main_slot(self.graph))

    async def open(self) -> None:
        """Open what the flow needs from outside, such as MCP servers. Runs do this by themselves."""
        if (opening := self._opening) is None:
            return
        async with opening:
            if self._opening is not None:
                async with AsyncExitStack() as stack:
                    for setup in self.graph.setups:
                        await setup.open(stack)
                    self._assemble(self.graph.to_graph())
                    self._stack, self._opening = stack.pop_all(), None

    async def close(self) -> None:
        """Interrupt the live runs, which can be resumed later, and close what the runner opened."""
        try:
            await self.conductor.close()
            if "_background" in self.__dict__:
                await self._background.close()
            if self._stack:
                await self._stack.aclose()
        finally:
            if self._owns_store:
                await self.store.close()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(
        self, input: Any = None, *, listener: Listener | None = None, **options: Unpack[RunOptions]
    ) -> RunResult:
        """Run the flow on an event, a text, or a dict of the start event's fields. Raises `RunError`.

        With a `run_id` it is idempotent: it returns the finished run, or resumes the unfinished one.
        """
        order = await self._order(input, options.get("run_id") or new_id(), options, listener)
        return await self.conductor.start(order)

    async def start(self, input: Any = None, **options: Unpack[RunOptions]) -> str:
        """`run`, without waiting: it returns the run's id once the start is committed, and the run goes on."""
        order = await self._order(input, options.get("run_id") or new_id(), options)
        order.is_temporary = False  # its id is all that the caller has of it

        def begin(receipt: Receipt) -> Any:
            order.listener = receipt
            return self.conductor.start(order)

        if order.is_named and await self.conductor.is_under_way(order):
            return order.run_id
        return await self._background.launch(order.run_id, begin)

    async def follow(self, run_id: str, after: int = 0) -> AsyncGenerator[Item, None]:
        """`(seq, record)` for each committed record after that number, and `(0, event)` for display events.

        It works from any process, and ends when the run has ended, paused or failed.
        """
        from graphflow.runtime.following import follow

        await self.open()
        async with aclosing(follow(self.conductor, run_id, after)) as items:
            async for item in items:
                yield item

    def stream(self, input: Any = None, **options: Unpack[RunOptions]) -> RunStream:
        """`run`, as live events."""
        run_id = options.get("run_id") or new_id()

        async def begin(listener: Listener) -> RunResult:
            order = await self._order(input, run_id, options, listener)  # first, since opening replaces the conductor
            return await self.conductor.start(order)

        return self._stream(run_id, begin)

    async def resume(
        self, run_id: str, answer: Any = None, *, request: str | None = None, listener: Listener | None = None
    ) -> RunResult:
        """Go on after a crash or a failure, or with an `answer` (an event, a text or a dict) to an open request."""
        await self.open()
        if answer is None and request is not None:
            raise AnswerError("request= names a request, but no answer was given")
        return await self.conductor.resume(run_id, answer, request, listener)

    def stream_resume(self, run_id: str, answer: Any = None, *, request: str | None = None) -> RunStream:
        """`resume`, as live events."""
        return self._stream(run_id, lambda listener: self.resume(run_id, answer, request=request, listener=listener))

    async def start_resume(self, run_id: str, answer: Any = None, *, request: str | None = None) -> str:
        """`resume`, without waiting: it returns the run's id once the answer is committed, and the run goes on."""
        await self.open()
        return await self._background.launch(
            run_id, lambda receipt: self.resume(run_id, answer, request=request, listener=receipt)
        )

    async def send(self, event: Any, *, session: str, key: str | None = None) -> RunResult | None:
        """Leave an answer for a session. It is kept until a request asks for its kind, and counts once per `key`.

        If the session's run is paused, it goes on here and its result is returned.
        """
        paused = await self._post(event, session, key)
        return await self.conductor.resume(paused) if paused else None

    async def start_send(self, event: Any, *, session: str, key: str | None = None) -> str | None:
        """`send`, without waiting. If the session's run is paused, it goes on and its id is returned."""
        paused = await self._post(event, session, key)
        return await self.start_resume(paused) if paused else None

    def answer_types(self) -> list[EventType]:
        """The events that the flow's requests wait for, at any depth: what `send` takes."""
        nodes = (
            node for graph in self.graph.graphs() for node in graph.nodes.values() if not node.body and not node.graph
        )
        return list(dict.fromkeys(outlet.types[0] for node in nodes for outlet in node.outlets))

    async def _post(self, event: Any, session: str, key: str | None) -> str | None:
        """Returns the id of the session's run, if that is paused."""
        from graphflow.runtime.letters import answer_letter

        await self.open()
        check_id("session", session)
        check_id("key", key)
        answers = self.answer_types()
        try:
            event = to_answer(event, answers)
        except ValueError as error:
            reason = error if answers else "it has no InputRequest"
            raise AnswerError(f"nothing in {self.graph.name} waits for that: {reason}") from None
        now = self.conductor.settings.clock()
        await self.store.post(self.app, session, answer_letter(self.store, key or new_id(), event, now))
        info = await self.store.session(self.app, session)
        latest = await self.store.run(self.app, info.run) if info and info.run else None
        if latest and (live := self.conductor.live.get(latest.id)) and not live.scheduler.is_over:
            live.answers.check_soon()
        elif latest and latest.status == "paused":
            return latest.id
        return None

    async def wake_due(self) -> list[RunResult]:
        """Deliver `Expired` to every request whose deadline has passed. A run that then fails has that `status`."""
        await self.open()
        due = await self.store.runs(self.app, status=["paused"], due_by=self.conductor.settings.clock())
        return await take_over_all(self.conductor, due)

    async def recover(self) -> list[RunResult]:
        """Resume every run that was interrupted and that no live process holds."""
        await self.open()
        return await take_over_all(self.conductor, await self.store.runs(self.app, status=["running"]))

    async def cancel(self, run_id: str) -> None:
        """End a run for good, wherever it is running. When this returns, none of its tasks is alive."""
        await self.conductor.cancel(run_id)

    async def result(self, run_id: str) -> RunResult:
        """A run as it stands, whatever its status."""
        await self.open()
        state, info = await self.conductor.look(run_id)
        result = RunResult(info.status, state.scope, state.machine, state.records)
        return result.snapshot() if run_id in self.conductor.live else result

    async def pending(
        self, *, user: str | None = None, session: str | None = None, limit: int | None = None
    ) -> list[Request]:
        """Every open request, or those of one user or session. Each run is replayed, until `limit` are found."""
        requests: list[Request] = []
        runs = await unfinished_runs(self.store, self.app, ("paused", "running"), session)
        if user is not None:
            own = {each.id for each in await self.store.sessions(self.app, user)}
            runs = [run for run in runs if run.session in own]
        for run in runs:
            try:
                requests += (await self.result(run.id)).requests
            except FlowChanged as error:
                _log.warning("%s", error)
            if limit is not None and len(requests) >= limit:
                break
        return requests[:limit]

    async def unfinished(self) -> list[RunInfo]:
        """The runs that can go on: paused, failed, interrupted or still running."""
        return await unfinished_runs(self.store, self.app, ("paused", "running", "failed"))

    async def stranded(self) -> dict[str, str]:
        """The unfinished runs that this version of the flow could not resume, each with the reason."""
        reasons = {}
        for run in await self.unfinished():
            try:
                await self.result(run.id)
            except FlowChanged as error:
                reasons[run.id] = str(error)
        return reasons

    async def progress(self, run_id: str) -> dict[str, NodeProgress]:
        """For each node, how many executions are done, failed, running, queued and waiting."""
        await self.open()
        state, info = await self.conductor.look(run_id)
        live = self.conductor.live.get(run_id)
        return progress_of(state, live.scheduler.running if live else (), info.status in FINAL)

    async def session(self, session: str, *, user: str | None = None) -> Session:
        """A session's events, state, runs and artifacts. With a `user`, it must be theirs."""
        from graphflow.runtime.sessions import find_session, read_session

        if user is not None:
            check_user(await find_session(self.store, self.app, session), user)
        return await read_session(self.store, self.app, session, self.graph)

    async def fork(self, session: str, *, after: str | None = None, into: str) -> Session:
        """Make a new session with the history and state up to the end of the run `after`."""
        from graphflow.runtime.sessions import fork_session

        await fork_session(self.store, self.app, session, after, into)
        return await self.session(into)

    @cached_property
    def _background(self) -> Background:
        return Background(self.conductor.feeds)

    async def _order(self, input: Any, run_id: str, options: RunOptions, listener: Listener | None = None) -> Order:
        if self._opening:
            await self.open()
        if self.supplies.model is None:
            check_models(self.graph)
        # The session is named after the run, so that two callers with one run_id meet at one lease.
        order = Order(start_event(self.graph, input), run_id, f"run-{run_id}", self.configs.slots, listener)
        if options:
            check_run_options(options)
            session, order.is_named = options.get("session"), options.get("run_id") is not None
            if order.is_named and session is None and (known := await self.store.run(self.app, run_id)):
                session = known.session
            order.session, order.is_temporary = session or order.session, session is None and not order.is_named
            order.user, order.state = options.get("user"), options.get("state")
            order.if_paused = options.get("if_paused", "raise")
            order.configs = self.configs.for_run(options.get("config"))
            if (profile := options.get("profile")) is not None:
                order.configs = await self.profiles.apply(profile, order.configs)
        return order

    def _stream(self, run_id: str, begin: Callable[[Listener], Any]) -> RunStream:
        def is_waiting() -> bool:
            live = self.conductor.live.get(run_id)
            if live is None:
                return False
            machine = live.state.machine
            return live.scheduler.is_over or bool(machine.waiting) or machine.top.ending is not None

        return RunStream(run_id, begin, is_waiting)
