"""A large job asks the garbage collector for room, and leaves its settings as the application had them."""

import asyncio
import gc
from contextlib import suppress

import pytest

import graphflow
from graphflow import CompileError, ControlEvent, GraphBuilder, RunError, Runner, StartEvent, StopEvent


class Item(ControlEvent):
    pass


@pytest.fixture(autouse=True)
def own_thresholds():
    before = gc.get_threshold()
    gc.set_threshold(701, 11, 12)
    yield
    gc.set_threshold(*before)


def wide(meanwhile):
    async def emit(start: StartEvent) -> list[Item]:
        return [Item()] * 6000

    async def work(item: Item) -> StopEvent:
        await meanwhile()
        return StopEvent()

    return GraphBuilder("wide").add_node(emit).add_node(work, concurrency=1)


async def test_runs_that_overlap_and_fail_put_the_thresholds_back():
    seen, both = [], asyncio.Barrier(2)

    async def fail():
        await both.wait()
        seen.append(gc.get_threshold())
        raise ValueError

    ends = await asyncio.gather(*(graphflow.run(wide(fail)) for _ in range(2)), return_exceptions=True)
    assert [type(each) for each in ends] == [RunError] * 2
    assert seen[0][:2] == (701, 11) and seen[0][2] > 12
    assert gc.get_threshold() == (701, 11, 12)


async def test_thresholds_that_the_application_sets_meanwhile_stay():
    async def tune():
        gc.set_threshold(5000, 20, 30)

    await graphflow.run(wide(tune))
    assert gc.get_threshold() == (5000, 20, 30)


async def test_so_do_many_runs_at_once_and_a_long_replay():
    seen, everyone = set(), asyncio.Barrier(600)

    async def wait(start: StartEvent) -> StopEvent:
        await everyone.wait()
        seen.add(gc.get_threshold()[2])
        return StopEvent()

    async def emit(start: StartEvent) -> list[Item]:
        return [Item()] * 2000

    async def note(item: Item) -> None: ...

    async with Runner(GraphBuilder("many").add_node(wait)) as runner:
        await asyncio.gather(*(runner.run() for _ in range(600)))
        assert max(seen) > 12 and gc.get_threshold() == (701, 11, 12)
    everyone = asyncio.Barrier(1)
    async with Runner(GraphBuilder("long").add_node(wait).add_node(emit).add_node(note)) as runner:
        await runner.run(run_id="long")
        assert len((await runner.result("long")).records) > 2000
        assert gc.get_threshold() == (701, 11, 12)


def test_a_refused_compile_turns_the_collector_on_again():
    with suppress(CompileError):
        GraphBuilder("empty").build()
    assert gc.isenabled()
