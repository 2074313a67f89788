"""A run whose database goes away fails with the cause, and goes on when the database is back."""

import asyncio

import pytest

from graphflow import Runner, StopEvent, StoreError
from tests.flows import A, Go, failure, flow
from tests.services import Postgres, Valkey, with_options


@pytest.mark.parametrize("kind", [Postgres, Valkey])
async def test_a_database_that_goes_away_in_mid_run(start_server, kind):
    server, calls = start_server(kind), []

    async def tick(event: Go | A) -> A | StopEvent:
        calls.append(event.n)
        if calls == [0, 1, 2]:
            await asyncio.to_thread(server.kill)
        return A(n=event.n + 1) if event.n < 4 else StopEvent(result=event.n)

    async with Runner(flow(tick), store=with_options(server.url, lease=1)) as runner:
        error = await failure(runner.run(Go(), run_id="r"))
        assert isinstance(error.__cause__, StoreError)
        assert str(server.port) in str(error)
        server.start()
        assert (await runner.resume("r")).output.result == 4
    assert calls == [0, 1, 2, 2, 3, 4]
