"""Plain functions, when there are more of them than threads."""

import asyncio
import threading

import graphflow
from graphflow import StopEvent
from graphflow.engine.threads import MAX_THREADS
from graphflow.testing import run_virtual
from tests.flows import A, B, Go, flow


async def split(go: Go) -> list[A]:
    return [A(n=n) for n in range(go.n)]


async def count(done: list[B]) -> StopEvent:
    return StopEvent(result=len(done))


def test_the_wait_for_a_free_thread_does_not_count_towards_a_timeout():
    full, released = threading.Barrier(MAX_THREADS + 1), threading.Event()

    def block(a: A) -> B:
        full.wait()
        released.wait()
        return B()

    def quick(go: Go) -> StopEvent:
        return StopEvent(result="in time")

    async def main():
        blocking = asyncio.create_task(graphflow.run(flow(split, block, count), Go(n=MAX_THREADS)))
        try:
            await asyncio.to_thread(full.wait)
            waiting = asyncio.create_task(graphflow.run(flow((quick, {"timeout": 10})), Go()))
            await asyncio.sleep(60)
        finally:
            released.set()
        await blocking
        return await waiting

    assert run_virtual(main()).output.result == "in time"


async def test_every_thread_may_run_a_flow_that_needs_one_too():
    full = threading.Barrier(MAX_THREADS)

    def inner(go: Go) -> StopEvent:
        return StopEvent()

    nested = flow(inner).build()

    def outer(a: A) -> B:
        full.wait()
        graphflow.run_sync(nested, Go(), timeout=60)
        return B()

    assert (await graphflow.run(flow(split, outer, count), Go(n=MAX_THREADS))).output.result == MAX_THREADS
