"""Concurrency, rates and items in flight."""

import asyncio

import pytest

import graphflow
from graphflow import START, InputRequest, Rate, Retry, Runner, StopEvent
from graphflow.stores import MemoryStore
from graphflow.testing import run_virtual
from tests.flows import A, B, C, Go, failure, flow, now, other_tasks, virtual


class Gauge:
    def __init__(self):
        self.level = self.peak = 0

    def move(self, by):
        self.level += by
        self.peak = max(self.peak, self.level)


async def items(go: Go) -> list[A]:
    return [A(n=n) for n in range(go.n)]


async def gather(results: list[B]) -> StopEvent:
    return StopEvent(result=[b.n for b in results])


def worker(gauge):
    async def work(a: A) -> B:
        gauge.move(1)
        try:
            await asyncio.sleep(1)
        finally:
            gauge.move(-1)
        return B(n=a.n)

    return work


@virtual
async def test_items_run_side_by_side_unless_limited():
    gauge = Gauge()
    await graphflow.run(flow(items, worker(gauge), gather), Go(n=500))
    assert gauge.peak == 500


@virtual
async def test_concurrency_holds_across_a_runners_runs_and_waiting_work_has_no_task():
    gauge = Gauge()
    async with Runner(flow(items, (worker(gauge), {"concurrency": 3}), gather)) as runner:
        runs = asyncio.gather(runner.run(Go(n=300)), runner.run(Go(n=300)))
        await asyncio.sleep(5.5)
        assert len(other_tasks()) < 10
        assert [result.output.result for result in await runs] == [list(range(300))] * 2
    assert gauge.peak == 3


@virtual
async def test_a_cancelled_run_gives_its_slots_back():
    gauge = Gauge()
    async with Runner(flow(items, (worker(gauge), {"concurrency": 2}), gather)) as runner:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(runner.run(Go(n=50)), 1.5)
        began = now()
        await runner.run(Go(n=4))
    assert (now() - began, gauge.peak) == (pytest.approx(2), 2)


@virtual
async def test_concurrency_on_a_subgraph_lasts_until_it_ends():
    gauge = Gauge()

    def enter(a: A) -> Go:
        return Go(n=1)

    async def leave(done: StopEvent, a: A) -> B:
        return B(n=a.n)

    inner = flow(items, worker(gauge), gather, name="inner")
    await graphflow.run(flow(items, (inner, {"input": enter, "output": leave, "concurrency": 2}), gather), Go(n=7))
    assert gauge.peak == 2


@virtual
async def test_a_rate_counts_every_attempt_and_its_wait_counts_towards_no_timeout():
    began, times = now(), []

    async def work(a: A) -> B:
        times.append(round(now() - began))
        if len(times) == 1:
            raise OSError
        return B()

    options = {"rate": Rate(2, per=60), "timeout": 1, "retry": Retry(2, 0)}
    await graphflow.run(flow(items, (work, options), gather), Go(n=4), timeout=5)
    assert times == [0, 0, 60, 60, 120]


@virtual
async def test_a_failure_does_not_wait_for_work_that_a_rate_holds_back():
    async def work(a: A) -> B:
        await asyncio.sleep(1)
        raise OSError

    began = now()
    await failure(graphflow.run(flow(items, (work, {"rate": Rate(1, per=60)}), gather), Go(n=4)))
    assert now() - began == pytest.approx(1)


def test_a_rate_still_lets_work_through_after_an_earlier_event_loop_ended_in_mid_wait():
    async def work(a: A) -> B:
        return B()

    runner = Runner(flow(items, (work, {"rate": Rate(1, per=60)}), gather))
    with pytest.raises(TimeoutError):
        run_virtual(asyncio.wait_for(runner.run(Go(n=3)), 1))
    assert run_virtual(asyncio.wait_for(runner.run(Go(n=2)), 1000)).status == "completed"


@virtual
async def test_max_in_flight_counts_items_through_all_their_stages():
    gauge = Gauge()

    async def first(a: A) -> C:
        gauge.move(1)
        await asyncio.sleep(1)
        return C(n=a.n)

    async def second(c: C, a: A) -> B:
        await asyncio.sleep(5 + a.n % 3)
        gauge.move(-1)
        return B(n=c.n)

    result = await graphflow.run(flow((items, {"max_in_flight": 4}), first, second, gather), Go(n=30))
    assert (result.output.result, gauge.peak) == (list(range(30)), 4)


@virtual
async def test_max_in_flight_holds_for_items_that_waited_on_a_shared_input():
    gauge = Gauge()

    async def shared(go: Go) -> C:
        await asyncio.sleep(10)
        return C()

    async def work(a: A, c: C) -> B:
        return await worker(gauge)(a)

    await graphflow.run(flow((items, {"max_in_flight": 2}), shared, work, gather), Go(n=9))
    assert gauge.peak == 2


@virtual
async def test_items_in_progress_go_before_new_ones():
    order = []

    async def twice(event: A | C) -> C | B:
        order.append(event.n)
        await asyncio.sleep(1)
        return C(n=event.n) if isinstance(event, A) else B(n=event.n)

    await graphflow.run(flow(items, (twice, {"concurrency": 1}), gather), Go(n=3))
    assert order == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("depth", [1, 2])
@virtual
async def test_a_sub_graph_gives_up_its_slot_while_it_waits_for_an_answer_and_takes_it_again(depth):
    gauge = Gauge()

    async def ask(a: A) -> InputRequest[B]:
        return InputRequest()

    async def work(b: B) -> StopEvent:
        gauge.move(1)
        await asyncio.sleep(1)
        gauge.move(-1)
        return StopEvent()

    async def collect(stops: list[StopEvent]) -> StopEvent:
        return StopEvent(result=len(stops))

    inner = flow(ask, work).add_edge(START, "ask")
    if depth == 2:
        inner = flow(inner, name="middle").add_edge(START, "flow")
    async with Runner(flow(items, (inner, {"concurrency": 2}), collect)) as runner:
        paused = await asyncio.wait_for(runner.run(Go(n=5), session="s"), 100)
        assert len(paused.requests) == 5
        answers = (runner.resume(paused.run_id, B(), request=each.id) for each in paused.requests)
        assert (await asyncio.gather(*answers))[-1].output.result == 5
    assert gauge.peak == 2


@virtual
async def test_a_sub_graph_keeps_to_its_concurrency_after_a_resume():
    gauge = Gauge()
    store = MemoryStore()

    async def work(a: A) -> StopEvent:
        gauge.move(1)
        try:
            await asyncio.sleep(10)
        finally:
            gauge.move(-1)
        return StopEvent()

    async def collect(stops: list[StopEvent]) -> StopEvent:
        return StopEvent(result=len(stops))

    inner = flow(work).add_edge(START, "work")
    batch = flow(items, (inner, {"concurrency": 2}), collect)
    await failure(graphflow.run(batch, Go(n=6), store=store, run_id="r", timeout=1))
    assert (await graphflow.run(batch, Go(n=6), store=store, run_id="r")).output.result == 6
    assert gauge.peak == 2
