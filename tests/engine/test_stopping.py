"""Order, stops, stalls, escalation and cancellation."""

import asyncio
import contextlib
import contextvars
import threading

import pytest

import graphflow
from graphflow import EscalationEvent, Runner, StopEvent
from tests.flows import A, B, C, Go, failure, flow, forever, now, other_tasks, virtual


@virtual
async def test_a_node_starts_as_soon_as_its_inputs_are_there():
    began = now()

    async def slow(go: Go) -> A:
        await asyncio.sleep(10)
        return A()

    async def quick(go: Go) -> B:
        await asyncio.sleep(1)
        return B()

    async def then(b: B) -> C:
        return C(n=round(now() - began))

    async def join(a: A, c: C) -> StopEvent:
        return StopEvent(result=c.n)

    assert (await graphflow.run(flow(slow, quick, then, join), Go())).output.result == 1


@virtual
async def test_the_first_stop_cancels_its_rivals_and_waits_for_side_nodes():
    log = []

    async def winner(go: Go) -> tuple[A, StopEvent]:
        await asyncio.sleep(1)
        return A(), StopEvent(result="winner")

    async def rival(go: Go) -> StopEvent:
        try:
            await forever()
        finally:
            await asyncio.sleep(1)
            log.append("cleaned up")

    async def save(a: A) -> B:
        await asyncio.sleep(5)
        return B()

    async def index(b: B) -> None:
        log.append("indexed")

    result = await graphflow.run(flow(winner, rival, save, index), Go())
    assert (result.output.result, log, other_tasks()) == ("winner", ["cleaned up", "indexed"], set())


@virtual
async def test_a_side_nodes_failure_after_the_stop_fails_the_run():
    async def done(go: Go) -> StopEvent:
        return StopEvent()

    async def save(go: Go) -> None:
        await asyncio.sleep(1)
        raise OSError("disk")

    error = await failure(graphflow.run(flow(done, save), Go()))
    assert (error.node, error.result.output) == ("save", None)


@virtual
async def test_a_join_that_waited_on_cancelled_work_is_skipped():
    async def items(go: Go) -> list[A]:
        return [A(n=n) for n in range(4)]

    async def work(a: A) -> B | StopEvent:
        await asyncio.sleep(a.n)
        return StopEvent() if a.n == 2 else B()

    async def report(results: list[B]) -> None: ...

    assert "report" not in (await graphflow.run(flow(items, work, report), Go())).path


async def test_a_node_that_swallows_its_cancellation_changes_nothing():
    started = asyncio.Event()

    async def stubborn(go: Go) -> StopEvent:
        started.set()
        try:
            await forever()
        except asyncio.CancelledError:
            return StopEvent(result="late")

    async def winner(go: Go) -> StopEvent:
        await started.wait()
        return StopEvent(result="first")

    result = await graphflow.run(flow(stubborn, winner), Go())
    assert (result.output.result, result.path) == ("first", ["winner"])


async def test_a_stall_names_the_skipped_node_and_its_missing_input():
    async def one(go: Go) -> A:
        return A()

    async def silent(go: Go) -> B | None: ...

    async def join(a: A, b: B) -> StopEvent: ...

    for builder, node in [(flow(one, silent, join), "join"), (flow(flow(one, silent, join, name="in")), "in/join")]:
        error = await failure(graphflow.run(builder, Go()))
        assert (error.node, error.result.status) == (node, "failed")
        assert "stalled" in str(error)
        assert "B" in str(error)


async def give_up(go: Go) -> EscalationEvent | StopEvent:
    return EscalationEvent(reason="too hard")


async def test_an_escalation_goes_to_a_node_that_takes_it_at_any_level():
    async def boss(escalation: EscalationEvent) -> StopEvent:
        return StopEvent(final_message=f"handled {escalation.reason}")

    nested = flow(flow(give_up, name="inner"), name="middle")
    for builder in (flow(give_up, boss), flow(nested, boss)):
        result = await graphflow.run(builder, Go())
        assert (result.status, result.text) == ("completed", "handled too hard")


async def test_an_escalation_that_nothing_takes_ends_the_run_as_escalated():
    async def rival(go: Go) -> StopEvent:
        await forever()

    result = await graphflow.run(flow(flow(give_up, rival, name="inner")), Go())
    assert (result.status, result.output) == ("escalated", EscalationEvent(reason="too hard"))


def stuck(started, log):
    async def deep(go: Go) -> StopEvent:
        started.set()
        try:
            await forever()
        finally:
            await asyncio.sleep(0)
            log.append("finally")

    return flow(flow(flow(deep, name="inner"), name="middle"))


async def test_cancelling_the_callers_task_reaches_every_depth_and_is_awaited():
    started, log = asyncio.Event(), []
    task = asyncio.create_task(graphflow.run(stuck(started, log), Go()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (log, other_tasks()) == (["finally"], set())


async def test_cancel_ends_a_run_for_good():
    started, log = asyncio.Event(), []
    async with Runner(stuck(started, log)) as runner:
        task = asyncio.create_task(runner.run(Go(), run_id="r"))
        await started.wait()
        await runner.cancel("r")
        assert log == ["finally"]
        assert (await failure(task)).result.status == "cancelled"
        assert (await failure(runner.resume("r"))).result.status == "cancelled"


async def test_a_loop_that_never_waits_can_be_cancelled_and_no_further_node_starts():
    ticks, started = [], asyncio.Event()

    async def tick(event: Go | A) -> A | StopEvent:
        ticks.append(1)
        started.set()
        return A()

    task = asyncio.create_task(graphflow.run(flow(tick), Go(), max_steps=None))
    await started.wait()
    task.cancel()
    count = len(ticks)
    await asyncio.wait([task])
    assert len(ticks) == count


async def test_a_cancellation_that_a_node_raises_by_itself_is_its_failure():
    async def awaits_cancelled(go: Go) -> StopEvent:
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    assert (await failure(graphflow.run(flow(awaits_cancelled), Go()))).node == "awaits_cancelled"


async def test_a_plain_def_runs_in_a_thread_with_the_callers_context():
    variable = contextvars.ContextVar("variable")
    gate = threading.Event()

    def blocks(go: Go) -> StopEvent:
        gate.wait()
        return StopEvent(result=variable.get())

    async def opens(go: Go) -> None:
        gate.set()

    variable.set("caller")
    assert (await graphflow.run(flow(blocks, opens), Go())).output.result == "caller"


async def test_a_loop_that_never_waits_does_not_starve_a_thread():
    async def spin(event: Go | A) -> A | StopEvent:
        return A()

    def work(event: Go | B) -> B | StopEvent:
        threading.Event().wait(0.001)  # gives up the GIL, and must get it back
        return B(n=event.n + 1) if event.n < 10 else StopEvent()

    assert (await graphflow.run(flow(spin, work), Go(), max_steps=500_000)).path[-1] == "work"


async def test_many_plain_defs_block_side_by_side():
    barrier = threading.Barrier(40)

    async def items(go: Go) -> list[A]:
        return [A()] * 40

    def meet(a: A) -> B:
        return B(n=barrier.wait())

    async def gather(met: list[B]) -> StopEvent:
        return StopEvent(result=len({b.n for b in met}))

    assert (await graphflow.run(flow(items, meet, gather), Go())).output.result == 40


async def test_a_cancel_waits_for_a_thread_and_discards_what_it_did():
    loop, started, gate, log = asyncio.get_running_loop(), asyncio.Event(), threading.Event(), []

    def blocks(go: Go) -> StopEvent:
        loop.call_soon_threadsafe(started.set)
        gate.wait()
        log.append("returned")
        return StopEvent()

    async with Runner(flow(blocks)) as runner:
        task = asyncio.create_task(runner.run(Go(), run_id="r"))
        await started.wait()
        cancelling = asyncio.create_task(runner.cancel("r"))
        for _ in range(20):
            await asyncio.sleep(0)
        assert not cancelling.done()
        gate.set()
        await cancelling
        assert (log, (await failure(task)).result.path) == (["returned"], [])


async def test_a_context_variable_set_to_an_equal_value_does_not_leak_either():
    variable, callers = contextvars.ContextVar("variable"), []

    async def sets(go: Go) -> A:
        variable.set([])
        return A()

    async def reads(a: A) -> StopEvent:
        return StopEvent(result=variable.get() is callers)

    variable.set(callers)
    assert (await graphflow.run(flow(sets, reads), Go())).output.result is True


async def test_no_node_sees_a_context_variable_that_another_set():
    variable = contextvars.ContextVar("variable", default=-1)

    async def items(go: Go) -> list[A]:
        return [A(n=n) for n in range(5)]

    async def sets(a: A) -> B:
        seen = variable.get()
        variable.set(a.n)
        return B(n=seen)

    async def gather(seen: list[B]) -> StopEvent:
        return StopEvent(result=[variable.get(), *(b.n for b in seen)])

    assert (await graphflow.run(flow(items, sets, gather), Go())).output.result == [-1] * 6


@pytest.mark.parametrize("order", [1, -1])
@virtual
async def test_a_stop_cancels_a_node_whose_own_timeout_fires_at_that_moment(order):
    async def win(go: Go) -> StopEvent:
        await asyncio.sleep(1)
        return StopEvent()

    async def poll(go: Go) -> StopEvent:
        for _ in range(100):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await forever()
        return StopEvent()

    assert (await graphflow.run(flow(*[win, poll][::order]), Go())).path == ["win"]
    assert now() == 1


async def test_a_stray_cancel_of_a_task_fails_the_run_and_loses_nothing(sqlite_url):
    async def stray(go: Go) -> A:
        asyncio.current_task().cancel()
        return A()

    async def end(a: A) -> StopEvent:
        return StopEvent()

    async with Runner(flow(stray, end), store=sqlite_url) as runner:
        error = await failure(runner.run(Go()))
        assert "cancelled from outside" in str(error)
        assert (await runner.resume(error.result.run_id)).path == ["stray", "end"]


@pytest.mark.parametrize("stop_at", [1, 2, 100])
@pytest.mark.parametrize("timeout", [1, 2, None])
@virtual
async def test_a_cleanup_is_not_cut_short_by_a_second_reason_to_cancel(stop_at, timeout):
    cleaned = []

    async def work(go: Go) -> StopEvent:
        try:
            await forever()
        finally:
            await asyncio.sleep(10)
            cleaned.append(True)

    async def win(go: Go) -> StopEvent:
        await asyncio.sleep(stop_at)
        return StopEvent()

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(graphflow.run(flow((work, {"timeout": timeout}), win), Go()), 3)
    assert cleaned
    assert not other_tasks()
