"""A runner does not read a long session again for each turn or answer, and nothing shows it but the speed."""

from datetime import timedelta

import pytest

from graphflow import (
    Agent,
    AnswerError,
    ControlEvent,
    Expired,
    GraphBuilder,
    InputRequest,
    Runner,
    StartEvent,
    StopEvent,
    ThreadContext,
)
from graphflow.stores import open_store
from graphflow.testing import ScriptedModel, call

ITEMS = 40


class Item(ControlEvent):
    number: int


class Answer(ControlEvent):
    value: int


class Noted(ControlEvent):
    value: int


def questions():
    async def emit(start: StartEvent) -> list[Item]:
        return [Item(number=number) for number in range(ITEMS)]

    async def ask(item: Item) -> InputRequest[Answer | Expired]:
        return InputRequest(prompt=str(item.number), deadline=timedelta(seconds=100 + item.number))

    async def note(answer: Answer | Expired, thread: ThreadContext) -> Noted:
        await thread.update("noted", lambda count: count + 1, 0)
        return Noted(value=getattr(answer, "value", -1))

    async def finish(notes: list[Noted]) -> StopEvent:
        return StopEvent(result=[each.value for each in notes])

    return GraphBuilder("questions").add_node(emit).add_node(ask).add_node(note).add_node(finish).build()


@pytest.fixture(params=["memory", "sqlite", "postgresql", "valkey"])
def url(request):
    return None if request.param == "memory" else request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def store(url):
    """Counts in `records_read`."""
    store = open_store(url)
    read, store.records_read = store.read, 0

    async def counted(*args):
        records = await read(*args)
        store.records_read += len(records)
        return records

    store.read = counted
    yield store
    await store.close()


async def test_answers_one_by_one_read_nothing_and_leave_earlier_results_as_they_were(store):
    async with Runner(questions(), store=store) as runner:
        results = [await runner.run()]
        for request in (await runner.pending())[::-1]:
            answer = Answer(value=int(request.event.prompt))
            results.append(await runner.resume(request.run_id, answer, request=request.id))
    assert store.records_read == 0
    assert results[-1].output.result == list(range(ITEMS))
    for answered, result in enumerate(results):
        assert len(result.requests) == ITEMS - answered
        assert result.state.get("noted", 0) == result.path.count("note") == answered


async def test_what_another_runner_did_in_between_is_seen(store):
    async with Runner(questions(), store=store) as one, Runner(questions(), store=store) as other:
        result = await one.run()
        for index, request in enumerate(result.requests):
            result = await (one if index % 3 else other).resume(result.run_id, Answer(value=index), request=request.id)
            if index % 10 == 0:
                with pytest.raises(AnswerError):
                    await one.resume(result.run_id, Answer(value=0), request=request.id)
    assert result.output.result == list(range(ITEMS))
    assert result.state == {"noted": ITEMS}


async def test_deadlines_are_met_between_answers(store):
    now = 0
    async with Runner(questions(), store=store, clock=lambda: now) as runner:
        result = await runner.run()
        await runner.resume(result.run_id, Answer(value=7), request=result.requests[0].id)
        now = 100
        assert await runner.wake_due() == []
        now = 110
        [result] = await runner.wake_due()
        assert len(result.requests) == ITEMS - 11
        now = 200
        [result] = await runner.wake_due()
    assert result.output.result == [7] + [-1] * (ITEMS - 1)


async def test_a_model_is_sent_the_same_chat_as_after_reading_the_session_afresh(store):
    def team():
        async def look() -> str:
            """Look it up."""
            return "found"

        models = [ScriptedModel([call("look"), name] * 12) for name in "ab"]
        children = [Agent(name=name, model=model, tools=[look]) for name, model in zip("ab", models, strict=True)]
        return Agent(name="team", flow="parallel", children=children), models[0]

    def last_request(model):
        parts = [part for content in model.requests[-1].contents for part in content.parts]
        return [part.text or (part.function_call or part.function_response).name for part in parts]

    (flow, model), (same_flow, same_model) = team(), team()
    async with Runner(flow, store=store) as runner, Runner(same_flow, store=store) as other:
        for turn in range(11):
            before = store.records_read
            await runner.run(f"turn {turn}", session="s")
        assert store.records_read == before
        await other.fork("s", into="copy")
        await other.run("last", session="copy")
        await runner.run("last", session="s")
    assert last_request(model) == last_request(same_model)
    assert last_request(model).count("For context: [b] said: b") == 11
