"""Requests, answers, deadlines and letters, in every store."""

import asyncio
from datetime import timedelta
from typing import Any

import pytest

import graphflow
from graphflow import AnswerError, ControlEvent, Expired, InputRequest, Runner, SessionPaused, StopEvent
from tests.flows import A, B, Go, failure, flow, forever, now, virtual


class Reply(ControlEvent):
    value: Any = "unset"


async def ask(go: Go) -> InputRequest[Reply | Expired]:
    return InputRequest(prompt="Well?", deadline=timedelta(seconds=go.n) if go.n else None)


async def end(answer: Reply | Expired) -> StopEvent:
    return StopEvent(result=answer.value if isinstance(answer, Reply) else "expired")


ASKING = flow(flow(ask, end, name="inner")).build()


class Clock:
    time = 1000.0

    def __call__(self):
        return self.time


@pytest.mark.parametrize("value", [{}, None, False, 0])
async def test_another_runner_answers_and_the_answer_arrives_as_given(any_store, value):
    paused = await graphflow.run(ASKING, Go(), store=any_store)
    (request,) = paused.requests
    assert (paused.status, request.event.prompt, request.node) == ("paused", "Well?", "inner/ask.input")
    async with Runner(ASKING, store=any_store) as runner:
        assert await runner.pending() == [request]
        result = await runner.resume(paused.run_id, Reply(value=value), request=request.id)
        assert await runner.pending() == []
    assert repr(result.output.result) == repr(value)
    assert result.path == ["inner/ask", "inner/ask.input", "inner/end", "inner"]


async def test_a_wrong_answer_is_refused_and_the_request_stays_open():
    async with Runner(ASKING) as runner:
        run_id = (await runner.run(Go())).run_id
        for answer, request in [(A(), None), ({"valeu": 1}, None), ("text", None), (Reply(), "other")]:
            with pytest.raises(AnswerError):
                await runner.resume(run_id, answer, request=request)
        assert (await runner.resume(run_id)).status == "paused"
        assert (await runner.resume(run_id, {"value": 1})).output.result == 1


async def test_of_two_racing_answers_one_counts_and_the_other_does_not_answer_the_next_question(any_store):
    async def again(event: Go | Reply) -> InputRequest[Reply] | StopEvent:
        return InputRequest[Reply]()

    async with Runner(flow(again), store=any_store) as one, Runner(flow(again), store=any_store) as two:
        run_id = (await one.run(Go())).run_id
        await two.pending()
        outcomes = await asyncio.gather(*(each.resume(run_id, Reply()) for each in (one, two)), return_exceptions=True)
        assert sum(isinstance(outcome, AnswerError) for outcome in outcomes) == 1
        assert (await one.result(run_id)).path.count("again.input") == 1


async def test_parallel_requests_are_answered_in_any_order_and_join_by_item(any_store):
    async def items(go: Go) -> list[A]:
        return [A(n=1), A(n=2)]

    async def each(a: A) -> InputRequest[Reply]:
        return InputRequest[Reply](prompt=str(a.n))

    async def pair(reply: Reply, a: A) -> B:
        return B(n=a.n * reply.value)

    async def gather(results: list[B]) -> StopEvent:
        return StopEvent(result=[b.n for b in results])

    async with Runner(flow(items, each, pair, gather), store=any_store) as runner:
        result = await runner.run(Go())
        ids = {request.event.prompt: request.id for request in result.requests}
        with pytest.raises(AnswerError, match="2 open requests"):
            await runner.resume(result.run_id, Reply())
        await runner.resume(result.run_id, Reply(value=100), request=ids["2"])
        assert (await runner.resume(result.run_id, Reply(value=10))).output.result == [10, 200]


async def test_a_caller_breaks_out_at_a_request_and_answers_while_another_branch_runs(any_store):
    answered, calls = asyncio.Event(), []

    async def slow(go: Go) -> A:
        calls.append(1)
        await answered.wait()
        return A()

    async def note(answer: Reply | Expired) -> B:
        answered.set()
        return B()

    async def join(a: A, b: B) -> StopEvent:
        return StopEvent()

    async with Runner(flow(slow, ask, note, join), store=any_store) as runner:
        stream = runner.stream(Go())
        async for event in stream:
            if isinstance(event, InputRequest):
                break
        events = [type(event) async for event in runner.stream_resume(stream.run_id, Reply())]
    assert (events, calls) == ([Reply, B, A, StopEvent], [1])


async def test_a_new_run_on_a_paused_session_is_refused_unless_it_cancels(any_store):
    async with Runner(ASKING, store=any_store) as runner:
        first = await runner.run(Go(), session="s")
        with pytest.raises(SessionPaused) as caught:
            await runner.run(Go(), session="s")
        assert caught.value.requests == first.requests
        second = await runner.run(Go(), session="s", if_paused="cancel")
        assert await runner.pending() == second.requests
        with pytest.raises(AnswerError, match="cancelled"):
            await runner.resume(first.run_id, Reply())


async def test_exactly_one_of_answer_and_expiry_wins(any_store):
    clock = Clock()
    async with Runner(ASKING, store=any_store, clock=clock) as runner:
        answered, late = await runner.run(Go(n=60)), await runner.run(Go(n=60))
        assert await runner.wake_due() == []
        await runner.resume(answered.run_id, Reply())
        clock.time += 61
        with pytest.raises(AnswerError, match="expired"):
            await runner.resume(late.run_id, Reply())
        woken = [result for results in await asyncio.gather(runner.wake_due(), runner.wake_due()) for result in results]
    assert [(result.run_id, result.output.result) for result in woken] == [(late.run_id, "expired")]


@virtual
async def test_a_deadline_is_met_while_another_branch_keeps_the_run_alive():
    async def rival(go: Go) -> StopEvent:
        await forever()

    result = await graphflow.run(flow(ask, end, rival), Go(n=3600), clock=asyncio.get_running_loop().time)
    assert result.output.result == "expired"


async def test_a_deadline_needs_expired_among_the_answers():
    async def hasty(go: Go) -> InputRequest[Reply]:
        return InputRequest[Reply](deadline=timedelta(days=1))

    assert "Expired" in str(await failure(graphflow.run(flow(hasty, end), Go())))


async def test_a_sent_answer_is_kept_until_asked_for_and_counts_once_per_key(any_store):
    async with Runner(ASKING, store=any_store) as runner:
        assert await runner.send(Reply(value="early"), session="s", key="hook-1") is None
        assert (await runner.run(Go(), session="s")).output.result == "early"
        await runner.run(Go(), session="s")
        assert (await runner.send(Reply(value="early"), session="s", key="hook-1")).status == "paused"
        assert (await runner.send(Reply(value="later"), session="s", key="hook-2")).output.result == "later"
        with pytest.raises(AnswerError, match="waits for that"):
            await runner.send(A(), session="s")


async def test_another_runner_can_answer_and_cancel_a_live_run(any_store):
    asked, answered = asyncio.Event(), asyncio.Event()

    async def busy(request: InputRequest[Reply | Expired]) -> StopEvent:
        asked.set()
        await forever()

    async def note(answer: Reply | Expired) -> None:
        answered.set()

    graph = flow(ask, busy, note).build()
    async with Runner(graph, store=any_store) as one, Runner(graph, store=any_store) as two:
        task = asyncio.create_task(one.run(Go(), session="s", run_id="r"))
        await asked.wait()
        await two.send(Reply(), session="s")
        await answered.wait()
        await two.cancel("r")
        assert (await failure(task)).result.status == "cancelled"


async def test_an_empty_dict_that_is_sent_never_passes_for_expired():
    class Paid(ControlEvent):
        amount: int

    async def bill(go: Go) -> InputRequest[Paid | Expired]:
        return InputRequest(deadline=timedelta(days=1))

    async def close(answer: Paid | Reply | Expired) -> StopEvent:
        return StopEvent(result=type(answer).__name__)

    async with Runner(flow(bill, close)) as runner:
        await runner.run(Go(), session="s")
        with pytest.raises(AnswerError, match="amount"):
            await runner.send({}, session="s")
        assert len(await runner.pending()) == 1
    async with Runner(flow(ask, close)) as runner:
        await runner.run(Go(), session="s")
        assert (await runner.send({}, session="s")).output.result == "Reply"


@pytest.mark.parametrize("order", [1, -1])
async def test_the_answers_to_different_requests_of_one_node_can_be_joined(any_store, order):
    async def ask_both(go: Go) -> tuple[InputRequest[A], InputRequest[B]]:
        return InputRequest(), InputRequest()

    async def both(a: A, b: B) -> StopEvent:
        return StopEvent(result=[a.n, b.n])

    async with Runner(flow(ask_both, both), store=any_store) as runner:
        result = await runner.run(Go())
        assert [each.node for each in result.requests] == ["ask_both.input", "ask_both.input2"]
        for request, answer in list(zip(result.requests, [A(n=1), B(n=2)], strict=True))[::order]:
            result = await runner.resume(result.run_id, answer, request=request.id)
    assert result.output.result == [1, 2]


async def test_a_letter_that_is_sent_twice_at_once_does_not_run_a_failed_node_again(sqlite_url):
    calls = []
    has_begun, may_fail = asyncio.Event(), asyncio.Event()

    async def charge(reply: Reply | Expired) -> StopEvent:
        calls.append(reply)
        has_begun.set()
        await may_fail.wait()
        raise OSError("declined")

    async with Runner(flow(ask, charge), store=sqlite_url) as one, Runner(flow(ask, charge), store=sqlite_url) as two:
        await one.run(Go(), session="s")
        acquire = two.store.acquire

        async def acquire_after_the_other(*args, **options):
            first = asyncio.create_task(failure(one.send(Reply(), session="s", key="k")))
            await has_begun.wait()
            may_fail.set()
            await first
            return await acquire(*args, **options)

        two.store.acquire = acquire_after_the_other
        error = await failure(two.send(Reply(), session="s", key="k"))
    assert (len(calls), error.node) == (1, "charge")
    assert "declined" in str(error)


@pytest.mark.parametrize("way", ["resume", "stream", "start", "race"])
async def test_an_answer_reaches_a_run_that_another_runner_is_still_working_on(any_store, way):
    has_asked, has_answer, may_end = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def watch(request: InputRequest[Reply | Expired]) -> A:
        has_asked.set()
        await has_answer.wait()
        if way == "start":
            await may_end.wait()
        return A()

    async def take(reply: Reply | Expired) -> B:
        has_answer.set()
        return B(n=reply.value)

    async def end(a: A, b: B) -> StopEvent:
        return StopEvent(result=b.n)

    busy = flow(ask, watch, take, end)
    async with Runner(busy, store=any_store) as one, Runner(busy, store=any_store) as two, asyncio.timeout(20):
        running = asyncio.create_task(one.run(Go(), run_id="r"))
        await has_asked.wait()
        if way == "resume":
            assert (await two.resume("r", Reply(value=7))).output.result == 7
        elif way == "stream":
            assert [type(each) async for each in two.stream_resume("r", Reply(value=7))] == [Reply, B, A, StopEvent]
        elif way == "start":
            await two.start_resume("r", Reply(value=7))
            may_end.set()
        else:
            both = await asyncio.gather(*(two.resume("r", Reply(value=7)) for _ in "ab"), return_exceptions=True)
            assert sum(isinstance(each, AnswerError) for each in both) == 1
        assert (await running).output.result == 7


@virtual
async def test_requests_that_open_one_by_one_each_expire_on_time_while_the_run_is_alive():
    expired_at = {}

    async def split(go: Go) -> list[A]:
        return [A(n=n) for n in range(3)]

    async def ask_late(a: A) -> InputRequest[Expired]:
        await asyncio.sleep(a.n)
        return InputRequest(deadline=timedelta(seconds=[30, 10, 20][a.n]))

    async def note(a: A, expired: Expired) -> None:
        expired_at[a.n] = round(now())

    async def stay(go: Go) -> StopEvent:
        await asyncio.sleep(100)
        return StopEvent()

    await graphflow.run(flow(split, ask_late, note, stay), Go(), clock=now)
    assert expired_at == {0: 30, 1: 11, 2: 22}
