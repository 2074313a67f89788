"""Starting runs without waiting for them, and following them from anywhere."""

import asyncio

import pytest

from graphflow import (
    AnswerError,
    ChunkEvent,
    Conflict,
    DroppedEvent,
    EventDisplayer,
    InputError,
    InputRequest,
    NotFound,
    Runner,
    SessionPaused,
    StopEvent,
    WrongUser,
)
from graphflow.engine.records import Ended, Finished
from graphflow.runtime.feeds import MAX_DISPLAYED
from tests.flows import A, B, C, Go, flow, forever, other_tasks, virtual


def counting(gate=None):
    """Shows each number up to `go.n`, and then commits it."""

    async def count(event: Go | A, show: EventDisplayer) -> A | StopEvent:
        if gate:
            await gate()
        await show.display_chunk(str(event.n))
        return A(n=event.n - 1) if event.n else StopEvent()

    return flow(count)


async def ask(go: Go) -> InputRequest[B]:
    return InputRequest()


async def end(answer: B) -> StopEvent:
    return StopEvent(result=answer.n)


def brief(item):
    if isinstance(item, ChunkEvent):
        return item.text
    return (
        item.status if isinstance(item, Ended) else item.key[1] if isinstance(item, Finished) else type(item).__name__
    )


async def followed(runner, run_id, after=0):
    return [brief(item) async for _, item in runner.follow(run_id, after)]


async def numbers(runner, run_id, after=0):
    return [seq async for seq, _ in runner.follow(run_id, after) if seq]


async def test_a_follower_gets_display_events_in_their_place_however_late_it_joins(any_store):
    expected = ["Started", "2", "count", "1", "count", "0", "count", "completed"]
    async with Runner(counting(), store=any_store) as runner:
        run_id = await runner.start(Go(n=2))
        assert await followed(runner, run_id) == expected
        assert await followed(runner, run_id) == expected
        assert await followed(runner, run_id, after=2) == expected[3:]
        assert await followed(runner, run_id, after=5) == await followed(runner, run_id, after=99) == []


async def test_followers_who_join_at_any_moment_in_any_process_get_each_record_once(any_store):
    followers = []

    async def join():
        followers.extend(asyncio.create_task(numbers(each, "r", 1)) for each in (runner, elsewhere))
        await asyncio.sleep(0)

    async with Runner(counting(join), store=any_store) as runner, Runner(counting(), store=any_store) as elsewhere:
        await runner.run(Go(n=20), run_id="r")
        assert await asyncio.gather(*followers) == [list(range(2, 24))] * 42


async def test_following_keeps_to_its_own_run_of_a_session(any_store):
    async with Runner(counting(), store=any_store) as runner:
        first, second = [(await runner.run(Go(n=n), session="s")).run_id for n in (0, 450)]
        assert await numbers(runner, first) == [1, 2, 3]
        assert await numbers(runner, first, after=4) == []
        assert await numbers(runner, second) == list(range(4, 457))


async def test_following_ends_at_a_pause_and_goes_past_one_that_was_answered(any_store):
    async with Runner(flow(ask, end), store=any_store) as runner:
        run_id = await runner.start(Go())
        assert await followed(runner, run_id) == ["Started", "ask", "paused"]
        assert await runner.start_resume(run_id, B(n=1)) == run_id
        assert "ask.input" in (await runner.result(run_id)).path
        assert await followed(runner, run_id, after=3) == ["Resumed", "ask.input", "end", "completed"]
        assert await numbers(runner, run_id) == list(range(1, 8))


async def test_a_failure_ends_the_following_and_is_raised_nowhere(caplog):
    async def broken(go: Go) -> StopEvent:
        raise ValueError("no")

    async with Runner(flow(broken)) as runner:
        assert await followed(runner, await runner.start(Go())) == ["Started", "Failed", "failed"]
    assert not caplog.records


async def test_an_interrupted_run_is_followed_through_its_take_over(sqlite_url):
    async with Runner(counting(forever), store=sqlite_url) as runner:
        run_id = await runner.start(Go())
    async with Runner(counting(), store=sqlite_url) as runner:
        items = runner.follow(run_id)
        await anext(items)
        await runner.recover()
        assert [brief(item) async for _, item in items] == ["Resumed", "0", "count", "completed"]


@virtual
async def test_a_stalled_reader_holds_nothing_up_and_is_told_what_it_lost():
    total = MAX_DISPLAYED + 500

    async def chatter(go: Go, show: EventDisplayer) -> StopEvent:
        await asyncio.sleep(1)
        for n in range(total):
            await show.display_chunk(str(n))
        return StopEvent()

    async with Runner(flow(chatter)) as runner:
        run_id = await runner.start(Go())
        stalled = runner.follow(run_id)
        await anext(stalled)
        assert (await runner.resume(run_id)).status == "completed"
        lost, *rest = [item async for _, item in stalled]
    assert lost == DroppedEvent(count=500)
    assert list(map(brief, rest)) == [*map(str, range(500, total)), "chatter", "completed"]


@virtual
async def test_a_run_that_was_begun_without_a_listener_can_be_joined():
    async with Runner(counting(lambda: asyncio.sleep(10))) as runner:
        running = asyncio.create_task(runner.run(Go(n=1), run_id="r"))
        await asyncio.sleep(15)
        assert await followed(runner, "r") == ["Started", "count", "0", "count", "completed"]
        await running


async def test_what_would_be_refused_with_waiting_is_refused_without():
    async with Runner(flow(ask, end)) as runner:
        run_id = (await runner.run(Go(), session="s", user="ann")).run_id
        for error, call in [
            (InputError, runner.start("text")),
            (WrongUser, runner.start(Go(), session="s", user="bob")),
            (SessionPaused, runner.start(Go(), session="s", user="ann")),
            (AnswerError, runner.start_resume(run_id, A())),
            (AnswerError, runner.start_send(C(), session="s")),
            (NotFound, runner.start_resume("other", B())),
            (NotFound, numbers(runner, "other")),
            (InputError, numbers(runner, run_id, after=-1)),
        ]:
            with pytest.raises(error):
                await call
        assert await runner.start_send(B(n=4), session="s") == run_id
        await numbers(runner, run_id)
        assert (await runner.result(run_id)).output.result == 4


async def test_a_live_run_takes_an_answer_and_a_repeated_start_without_being_waited_for(any_store):
    async def busy(go: Go) -> None:
        await forever()

    async with Runner(flow(ask, end, busy), store=any_store) as runner:
        await runner.start(Go(), run_id="r")
        async for _, item in runner.follow("r"):
            if brief(item) == "ask":
                break
        assert await runner.start(Go(), run_id="r") == await runner.start_resume("r") == "r"
        with pytest.raises(Conflict, match="different input"):
            await runner.start(Go(n=1), run_id="r")
        await runner.start_resume("r", B())
        assert "ask.input" in (await runner.result("r")).path
        await runner.cancel("r")
        assert (await followed(runner, "r"))[-1] == "cancelled"


@virtual
async def test_the_run_outlives_its_caller_and_its_follower_but_not_its_runner():
    async with Runner(counting(lambda: asyncio.sleep(10))) as runner:

        async def caller():
            await followed(runner, await runner.start(Go(n=1), run_id="r"))

        task = asyncio.create_task(caller())
        await asyncio.sleep(5)
        task.cancel()
        await asyncio.sleep(20)
        assert (await runner.result("r")).status == "completed"

        follower = asyncio.create_task(followed(runner, await runner.start(Go(), session="s")))
        queued = asyncio.create_task(runner.start(Go(), session="s"))
        await asyncio.sleep(1)
    for task in (follower, queued):
        with pytest.raises(Conflict, match="closed"):
            await task
    assert not other_tasks()


async def test_a_run_in_memory_is_not_forgotten_before_it_is_followed():
    async with Runner(counting()) as runner:
        started = [await runner.start(Go()) for _ in range(100)]
        assert await followed(runner, started[0]) == ["Started", "0", "count", "completed"]
