"""What a chat takes in a durable store, where its history, state and events hold the same texts."""

import pytest
from google.genai import types

from graphflow import Agent, AgentTool, FunctionTool, LlmResponse, Runner
from graphflow.engine.records import Ended, new_events
from graphflow.testing import ScriptedModel, call

QUESTION, ARGUMENT, FOUND, ANSWER = (f'{word} "é" \\ ' * 100 for word in ("question", "argument", "found", "answer"))


def search(query: str) -> dict:
    return {"rows": [{"text": FOUND[:40], "number": number} for number in range(20)]}


def nested(tool):
    inner = Agent("inner", flow="sequential", children=[Agent("finder", tools=[tool], output_key="answer")])
    return Agent("desk", tools=[AgentTool(inner, skip_summarization=True)])


def script():
    return ScriptedModel([call("inner", request=QUESTION), call("search", query=ARGUMENT), ANSWER])


async def test_each_long_value_is_stored_once(sqlite_url):
    async with Runner(nested(search), model=script(), store=sqlite_url) as runner:
        await runner.run(QUESTION, session="s")
        stored = b"".join(await runner.store.read("desk", "s"))
    assert [stored.count(word) for word in (b"question ", b"argument ", b'answer \\"', b'"rows"')] == [100, 100, 100, 1]


async def test_it_reads_back_from_any_record_and_in_a_fork(sqlite_url):
    async with Runner(nested(search), model=script(), store=sqlite_url) as runner:
        result = await runner.run(QUESTION, session="s")
    async with Runner(nested(search), model=ScriptedModel([]), store=sqlite_url) as runner:
        assert (await runner.result(result.run_id)).events == result.events
        fork = await runner.fork("s", into="t")
        assert (fork.events, fork.state) == (result.events, {"answer": ANSWER})
        whole = [(seq, new_events(record)) async for seq, record in runner.follow(result.run_id)]
        for after in range(len(whole)):
            rest = [item async for item in runner.follow(result.run_id, after)]
            assert [(seq, new_events(record)) for seq, record in rest] == whole[after:]
            assert isinstance(rest[-1][1], Ended)


@pytest.mark.parametrize("extra", [{}, {"repeats": [[1, 0, 1, 2]]}, {ARGUMENT: ARGUMENT}])
async def test_a_paused_run_goes_on_with_its_values_whole(sqlite_url, extra):
    def search(query: str) -> dict:
        return {"query": query, **extra}

    agent, model = nested(FunctionTool(search, require_confirmation=True)), script()
    async with Runner(agent, model=model, store=sqlite_url) as runner:
        paused = await runner.run(QUESTION, session="s")
    async with Runner(agent, model=model, store=sqlite_url) as runner:
        result = await runner.resume(paused.run_id, {"approved": True})
        assert (await runner.session("s")).events == result.events
    asked, _, found = model.requests[-1].contents
    assert (asked.parts[0].text, result.text) == (QUESTION, ANSWER)
    assert found.parts[0].function_response.response == {"query": ARGUMENT, **extra}


@pytest.mark.parametrize("giver", ["model", "before_model_callback", "after_model_callback", "before_agent_callback"])
async def test_a_model_content_is_stored_like_any_other(sqlite_url, giver):
    content = types.ModelContent("Closed.")
    given = content if giver == "before_agent_callback" else LlmResponse(content)
    options = {"model": ScriptedModel([given])}
    if giver != "model":
        options = {"model": ScriptedModel(["Open."]), giver: lambda *_: given}
    async with Runner(Agent("desk", **options), store=sqlite_url) as runner:
        assert (await runner.run("Hello")).text == "Closed."
