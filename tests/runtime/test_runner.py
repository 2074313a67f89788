"""Inputs, results, sessions and streams."""

import asyncio
import gc
import subprocess
import sys
import weakref
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

import graphflow
from graphflow import (
    ChunkEvent,
    Conflict,
    EventDisplayer,
    InputError,
    RunError,
    Runner,
    StartEvent,
    StopEvent,
    ThreadContext,
    WrongUser,
)
from tests.flows import A, B, Go, flow, forever, other_tasks


async def begin(go: Go) -> A:
    return A(n=go.n)


async def end(a: A) -> StopEvent:
    return StopEvent(final_message="done", result=a.n)


def test_run_sync_gives_the_whole_result():
    result = graphflow.run_sync(flow(begin, end), {"n": 3})
    assert (result.status, result.text, result.path) == ("completed", "done", ["begin", "end"])
    assert result.events == [Go(n=3), A(n=3), result.output]
    assert (result.state, result.errors, result.requests, result.usage.total_tokens) == ({}, [], [], 0)


@pytest.mark.parametrize(("value", "words"), [("text", r"expected Go\(n\)"), ({"n": "x"}, "n: "), (A(), "got A")])
async def test_input_that_does_not_fit_names_the_cause_and_the_place(value, words):
    with pytest.raises(InputError, match=rf"begin at .*test_runner.py:\d+.*{words}"):
        await graphflow.run(flow(begin, end), value)


async def test_a_misspelt_option_suggests_the_nearest():
    with pytest.raises(TypeError, match="max_steps"):
        await graphflow.run(flow(begin, end), Go(), max_step=3)


def test_a_flow_with_no_model_imports_no_sdk():
    program = """
import sys, graphflow
async def only(message: graphflow.UserMessageEvent) -> graphflow.StopEvent: return graphflow.StopEvent()
graphflow.run_sync(graphflow.GraphBuilder("g").add_node(only), "hi")
print(sorted({"google.genai", "anthropic", "openai", "networkx", "hypothesis"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


async def count(go: Go, thread: ThreadContext) -> StopEvent:
    seen = await thread.get("n", 0)
    await asyncio.sleep(0)
    await thread.set("n", seen + 1)
    return StopEvent(result=seen)


async def test_the_runs_of_a_session_take_turns(any_store):
    async with Runner(flow(count), store=any_store) as runner:
        results = await asyncio.gather(*(runner.run(Go(), session="s") for _ in range(6)))
        session = await runner.session("s")
    assert sorted(result.output.result for result in results) == list(range(6))
    assert (session.state, len(session.runs), len(session.events)) == ({"n": 6}, 6, 12)
    assert [session.state_at(run.first).get("n") for run in session.runs] == [None, 1, 2, 3, 4, 5]


async def test_a_session_refuses_another_user(any_store):
    async with Runner(flow(count), store=any_store) as runner:
        await runner.run(Go(), session="s", user="ana", run_id="r")
        for options in ({"session": "s", "user": "bo"}, {"session": "s"}, {"run_id": "r", "user": "bo"}):
            with pytest.raises(WrongUser):
                await runner.run(Go(), **options)


async def test_a_run_id_makes_a_run_idempotent(any_store):
    async with Runner(flow(count), store=any_store) as runner:
        results = await asyncio.gather(*(runner.run(Go(), run_id="r") for _ in range(3)))
        await runner.run(Go(), session=results[0].session_id)
        results.append(await runner.run(Go(), run_id="r"))
        assert [(result.output.result, result.state) for result in results] == [(0, {"n": 1})] * 4
        with pytest.raises(Conflict, match="different input"):
            await runner.run(Go(n=1), run_id="r")


async def test_a_fork_has_the_state_up_to_a_run_and_then_goes_its_own_way(any_store):
    async with Runner(flow(count), store=any_store) as runner:
        runs = [await runner.run(Go(), session="s") for _ in range(3)]
        await runner.fork("s", after=runs[0].run_id, into="t")
        assert (await runner.run(Go(), session="t")).state == {"n": 2}
        assert (await runner.session("s")).state == {"n": 3}
        with pytest.raises(Conflict, match="exists"):
            await runner.fork("s", into="t")


async def test_progress_counts_each_nodes_executions():
    started = asyncio.Event()

    async def items(go: Go) -> list[A]:
        return [A(n=n) for n in range(6)]

    async def work(a: A) -> B:
        if a.n == 2:
            started.set()
            await forever()
        return B(n=1 // a.n)

    async def gather(results: list[B]) -> StopEvent: ...

    async with Runner(flow(items, (work, {"concurrency": 1, "stop_on_error": False}), gather)) as runner:
        task = asyncio.create_task(runner.run(Go(), run_id="r"))
        await started.wait()
        counts = (await runner.progress("r"))["work"]
        assert (counts.done, counts.failed, counts.running, counts.queued) == (1, 1, 1, 3)
    with pytest.raises(RunError, match="closed"):
        await task


async def test_a_runner_keeps_an_unnamed_run_only_while_its_result_is_held():
    async with Runner(flow(begin, end)) as runner:
        held = await runner.run(Go())
        dropped = weakref.ref((await runner.run(Go())).output)
        for _ in range(100):
            await runner.run(Go())
        gc.collect()
        assert dropped() is None
        assert (await runner.session(held.session_id)).events == held.events


async def test_a_stream_gives_what_was_shown_and_then_the_error_once():
    async def talk(go: Go, displayer: EventDisplayer) -> StopEvent:
        await displayer.display_chunk("a")
        await displayer.display_chunk("sorry")
        raise OSError

    stream, seen = graphflow.stream(flow(flow(talk, name="inner")), Go()), []
    with pytest.raises(RunError):
        async for event in stream:
            seen.append(event)
    assert [(e.text, e.node, e.attempt) for e in seen[1:]] == [("a", "inner/talk", 1), ("sorry", "inner/talk", 1)]
    assert ([event async for event in stream], stream.result.status) == ([], "failed")


async def test_a_stream_is_live_and_has_the_result():
    heard = asyncio.Event()

    async def talk(a: A, displayer: EventDisplayer) -> StopEvent:
        await displayer.display_chunk("wait")
        await heard.wait()
        return StopEvent()

    stream, kinds = graphflow.stream(flow(begin, talk), Go()), []
    async for event in stream:
        kinds.append(type(event))
        if isinstance(event, ChunkEvent):
            heard.set()
    assert (kinds, stream.result.run_id) == ([Go, A, ChunkEvent, StopEvent], stream.run_id)


async def test_items_start_in_order_also_while_a_stream_listens():
    started = []

    async def items(go: Go) -> list[A]:
        return [A(n=0), A(n=1)]

    async def work(a: A) -> B:
        started.append(a.n)
        return B()

    async def gather(results: list[B]) -> StopEvent:
        return StopEvent()

    assert [event async for event in graphflow.stream(flow(items, work, gather), Go())]
    assert started == [0, 1]


async def test_a_failing_listener_changes_nothing():
    def listener(seq, item):
        raise KeyError

    async with Runner(flow(begin, end)) as runner:
        assert (await runner.run(Go(), listener=listener)).status == "completed"


def looping(ticks):
    async def tick(event: Go | A) -> A | StopEvent:
        ticks.append(1)
        return A()

    return flow(flow(tick, name="inner"))


async def test_cancelling_a_streams_reader_leaves_no_task():
    ticks, reading = [], asyncio.Event()

    async def read():
        async for _ in graphflow.stream(looping(ticks), Go(), max_steps=None):
            if len(ticks) > 3:
                reading.set()

    task = asyncio.create_task(read())
    await reading.wait()
    task.cancel()
    await asyncio.wait([task])
    assert other_tasks() == set()


async def test_breaking_out_of_a_stream_stops_the_run():
    ticks = []
    async for _ in graphflow.stream(looping(ticks), Go(), max_steps=None):
        if len(ticks) > 3:
            break
    count = len(ticks)
    await asyncio.wait(other_tasks())
    assert len(ticks) == count


async def test_a_dict_means_the_flows_own_start_event_before_that_of_a_sub_graph():
    class Inner(StartEvent):
        n: int = 0

    async def double(go: Go) -> Inner:
        return Inner(n=2 * go.n)

    async def report(inner: Inner) -> StopEvent:
        return StopEvent(result=inner.n)

    assert (await graphflow.run(flow(double, flow(report, name="inner")), {"n": 2})).output.result == 4


@pytest.mark.parametrize("state", [["ab"], "plan"])
async def test_a_state_that_is_no_dict_is_refused(state):
    async def end(go: Go) -> StopEvent: ...

    with pytest.raises(InputError, match="state must be a dict"):
        await graphflow.run(flow(end), Go(), state=state)


async def test_leaving_a_stream_at_the_stop_lets_the_side_nodes_finish():
    may_save = asyncio.Event()

    async def answer(go: Go) -> tuple[A, StopEvent]:
        return A(), StopEvent()

    async def save(a: A) -> None:
        await may_save.wait()

    async with Runner(flow(answer, save)) as runner, runner.stream(Go()) as stream:
        async for event in stream:
            if isinstance(event, StopEvent):
                break
        may_save.set()
    assert (stream.result.status, stream.result.path) == ("completed", ["answer", "save"])


async def test_the_result_of_a_live_run_stays_as_it_was_when_asked_for():
    async def first(go: Go, thread: ThreadContext) -> A:
        await thread.set("stage", 1)
        return A()

    async def second(a: A, thread: ThreadContext) -> StopEvent:
        seen.append(await runner.result("r"))
        await thread.set("stage", 2)
        return StopEvent()

    seen = []
    async with Runner(flow(first, second)) as runner:
        await runner.run(Go(), run_id="r")
    assert (seen[0].path, seen[0].state) == (["first"], {"stage": 1})


async def test_a_class_as_the_input_or_a_result_as_a_runs_id_is_named(sqlite_url):
    async def only(go: Go) -> StopEvent:
        return StopEvent()

    async with Runner(flow(only), store=sqlite_url) as runner:
        with pytest.raises(graphflow.InputError, match=r"the class Go \(not an instance\)"):
            await runner.run(Go)
        with pytest.raises(graphflow.InputError, match=r"result\.run_id"):
            await runner.resume(await runner.run(Go()))


async def test_the_loops_task_factory_is_left_out_since_an_eager_one_would_start_nodes_too_soon():
    async def only(go: Go) -> StopEvent:
        return StopEvent()

    loop = asyncio.get_running_loop()
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", lambda *_, **__: pytest.fail("it was used")))
    try:
        assert (await graphflow.run(flow(only), Go())).status == "completed"
    finally:
        loop.set_task_factory(None)


def test_every_public_name_can_be_imported_without_the_extras():
    extras = ["opentelemetry", "anthropic", "openai", "mcp", "psycopg", "valkey", "hypothesis", "fastapi", "temporalio"]
    program = f"import sys; sys.modules.update(dict.fromkeys({extras})); from graphflow import *"
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_an_empty_run_id_is_refused():
    with pytest.raises(InputError, match="run_id must be"):
        await graphflow.run(flow(count), Go(), run_id="")


class Line(BaseModel):
    item: str
    id: UUID = Field(default_factory=uuid4)


class Purchase(StartEvent):
    lines: list[Line]
    note: str = ""
    coupons: list[str] = Field(default_factory=list)
    id: UUID = Field(default_factory=uuid4)


async def test_what_a_default_factory_filled_in_is_no_difference_of_input(any_store):
    async def buy(purchase: Purchase) -> StopEvent:
        return StopEvent(result=str(purchase.id))

    given = {"lines": [{"item": "pen"}], "note": "gift", "coupons": ["x"]}
    async with Runner(flow(buy), store=any_store) as runner:
        first = await runner.run(given, run_id="r")
        assert (await runner.run(given, run_id="r")).output == first.output
        for field, other in {
            "lines.item": given | {"lines": [{"item": "hunter2"}]},
            "id": given | {"id": uuid4()},
            "note": {"lines": given["lines"]},
            "coupons": {"lines": given["lines"], "note": "gift"},
        }.items():
            with pytest.raises(Conflict, match=rf"input \({field} differs\); use a new run_id$"):
                await runner.run(other, run_id="r")
