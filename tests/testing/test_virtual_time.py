import asyncio
import threading
import time

import pytest

from graphflow import GraphBuilder, Runner, StartEvent, StopEvent
from graphflow.testing import run_virtual, virtual_clock


def run_node(node, **policy):
    builder = GraphBuilder("one")
    builder.add_node(node, **policy)
    return Runner(builder.build(), clock=virtual_clock).run(StartEvent())


def test_years_pass_at_once_and_the_wall_clock_follows():
    async def main():
        began = virtual_clock()
        await asyncio.sleep(1e8)
        await asyncio.sleep(0.1)
        return virtual_clock() - began

    assert run_virtual(main()) == pytest.approx(1e8 + 0.1, abs=1e-4)


def test_a_node_in_a_thread_takes_no_time():
    def work(start: StartEvent) -> StopEvent:
        began = virtual_clock()
        time.sleep(0.02)
        return StopEvent(result=virtual_clock() - began)

    assert run_virtual(run_node(work, timeout=0.001)).output.result == 0


def test_a_thread_that_waits_for_a_timer_is_not_waited_for_for_ever():
    gate = threading.Event()

    async def main():
        asyncio.get_running_loop().call_later(3600, gate.set)
        return await asyncio.to_thread(gate.wait, 30)

    assert run_virtual(main()) is True


def test_it_can_be_called_from_a_running_loop():
    async def outer():
        return run_virtual(asyncio.sleep(3600, "woke"))

    assert asyncio.run(outer()) == "woke"


def test_the_clock_is_refused_outside_the_loop():
    with pytest.raises(RuntimeError, match="inside run_virtual"):
        virtual_clock()


@pytest.mark.filterwarnings("error")
def test_its_end_waits_for_the_executor_in_real_time():
    released, ended = threading.Event(), []

    async def main():
        loop = asyncio.get_running_loop()
        loop.patience = 0
        loop.run_in_executor(None, lambda: ended.append(released.wait(30)))
        loop.call_later(3600, released.set)  # later than the 300 seconds that Python 3.12 and up give an executor

    run_virtual(main())
    assert ended == [True]


def test_a_store_holds_the_clock_while_it_commits(sqlite_url):
    async def node(start: StartEvent) -> StopEvent:
        return StopEvent()

    async def main():
        async with Runner(GraphBuilder("one").add_node(node), store=sqlite_url, timeout=5) as runner:
            for _ in range(20):
                await runner.run(StartEvent())
        return asyncio.get_running_loop().time()

    assert run_virtual(main()) == 0


def test_a_year_on_a_store_does_not_wait_for_each_look_at_the_inbox(sqlite_url):
    async def node(start: StartEvent) -> StopEvent:
        await asyncio.sleep(365 * 86400)
        return StopEvent()

    async def main():
        async with Runner(GraphBuilder("one").add_node(node), store=sqlite_url) as runner:
            await runner.run(StartEvent())
        return asyncio.get_running_loop().time()

    assert run_virtual(main()) == pytest.approx(365 * 86400)
