"""The runners that a server offers, from its start to its end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from graphflow.graph.text import suggestion
from graphflow.runtime.runner import Runner
from graphflow.server.keeper import Keeper
from graphflow.server.refusals import Refusal, ServerError


class Service:
    def __init__(self, runners: Iterable[Runner], show_errors: bool) -> None:
        self.show_errors = show_errors
        self.is_stopping = False
        self.runners: dict[str, Runner] = {}
        for runner in runners:
            if self.runners.setdefault(runner.app, runner) is not runner:
                raise ServerError(f"two flows are called {runner.app!r}; rename one, or give its Runner another app=")
        if not self.runners:
            raise ServerError("there is no flow to serve")
        self._keepers: list[asyncio.Task[None]] = []

    def runner(self, flow: str | None) -> Runner:
        if self.is_stopping:
            raise Refusal(503, "the server is stopping")
        if flow is None:
            if len(self.runners) > 1:
                raise Refusal(422, f"say which flow, with ?flow=. Choose from: {', '.join(self.runners)}.")
            return next(iter(self.runners.values()))
        if flow not in self.runners:
            raise Refusal(404, f"there is no flow {flow!r}. {suggestion(flow, self.runners)}")
        return self.runners[flow]

    def keep_runs_going(self) -> None:
        """Every request calls this too, since a mounted application is not told when its server starts."""
        if not self.is_stopping and all(task.done() for task in self._keepers):
            # With Temporal, it is the workers who take runs over and meet deadlines.
            local = [runner for runner in self.runners.values() if runner.conductor.feeds.relay is None]
            self._keepers = [asyncio.create_task(Keeper(runner).keep()) for runner in local]

    async def interrupt(self) -> None:
        """Leave every run as a crash would, which also ends the streams that follow them."""
        self.is_stopping = True
        for task in self._keepers:
            task.cancel()
        closing = (runner.conductor.close() for runner in self.runners.values())
        await asyncio.gather(*self._keepers, *closing, return_exceptions=True)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for runner in self.runners.values():
                stack.push_async_callback(runner.close)
            stack.push_async_callback(self.interrupt)
            for runner in self.runners.values():
                await runner.open()
                await runner.store.run(runner.app, "probe")  # a store that cannot be reached is found now
            self.keep_runs_going()
            yield
