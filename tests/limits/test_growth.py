"""A long-lived runner does not grow with the runs that are over."""

import gc
from contextlib import suppress

import pytest

from graphflow import ExceptionEvent, GraphBuilder, Retry, RunError, Runner, StartEvent, StopEvent
from graphflow.stores.memory import RECENT


async def fail(start: StartEvent) -> StopEvent:
    raise ValueError("it fails")


async def mend(failure: ExceptionEvent) -> StopEvent:
    return StopEvent()


FLOWS = {
    "failed": GraphBuilder("flow").add_node(fail),
    "retried": GraphBuilder("flow").add_node(fail, retry=Retry(attempts=2, wait=0)),
    "handled": GraphBuilder("flow").add_node(fail).add_node(mend),
}


@pytest.mark.parametrize("name", FLOWS)
async def test_a_run_in_which_a_node_raised_is_forgotten_like_any_other(name):
    async with Runner(FLOWS[name]) as runner:
        for _ in range(3 * RECENT):
            with suppress(RunError):
                await runner.run()
        gc.collect()
        assert len(await runner.store.sessions()) == RECENT
