"""Whole runs of an agent on each provider: the scheduler, the journal, the real SDK and a loopback server."""

import pytest
from pydantic import BaseModel

import graphflow
from graphflow import Agent, ChunkEvent, Retry, RunError, Runner
from graphflow.models import is_transient
from tests.models.loopback import Cut, Drop, Fail, Say

CALLS = Say(calls=[("lookup", {"order": 7}), ("lookup", {"order": 8})], thought="Both orders")


def lookup(order: int) -> str:
    """Finds an order."""
    return f"order-{order}-shipped"


def desk(server, **options):
    return Agent(name="desk", model=server.llm(), instruction="Help.", tools=[lookup], **options)


async def test_a_tool_loop_goes_on_from_the_journal(server, sqlite_url):
    server.script += [CALLS, "Both shipped.", "You are welcome."]
    async with Runner(desk(server), store=sqlite_url) as runner:
        stream = runner.stream("Where are 7 and 8?", session="s")
        assert "".join([event.text async for event in stream if isinstance(event, ChunkEvent)]) == "Both shipped."
    assert (stream.result.usage.model_calls, stream.result.usage.total_tokens) == (2, 30)
    async with Runner(desk(server), store=sqlite_url) as runner:
        assert (await runner.run("Thanks", session="s")).text == "You are welcome."
    assert str(server.body).index("order-7-shipped") < str(server.body).index("order-8-shipped")


async def test_the_scheduler_retries_what_is_transient(server):
    server.script += [Fail(429, retry_after=0.001), Fail(503), Drop(), Cut(Say("Half of it")), Say(), "Done."]
    result = await graphflow.run(desk(server, retry=Retry(6, wait=0, on=is_transient)), "Hi")
    assert (result.text, len(server.requests), result.usage.input_tokens) == ("Done.", 6, 20)


@pytest.mark.parametrize(("step", "words"), [(Fail(404), "404"), (Say("Half", finish="length"), "MAX_TOKENS")])
async def test_what_is_not_transient_fails_the_run_at_once(server, step, words):
    server.script += [step, "Too late."]
    with pytest.raises(RunError, match=words):
        await graphflow.run(desk(server), "Hi")
    assert len(server.requests) == 1


class Status(BaseModel):
    shipped: bool


async def test_structured_output_with_tools(server):
    server.script += [CALLS, '{"shipped": "perhaps"}', '{"shipped": true}']
    result = await graphflow.run(desk(server, output_schema=Status, output_key="status"), "Hi")
    assert result.state["status"] == {"shipped": True}


async def test_the_model_sees_its_plan(server):
    server.script += ["1. Consult the ledger.", "Done."]
    assert (await graphflow.run(desk(server, planning=True), "Hi")).text == "Done."
    assert "Consult the ledger" in str(server.body)


async def test_an_agent_that_follows_its_own_answer_keeps_the_thoughts_of_each_reply_apart(server):
    server.script += [Say("A draft.", thought="First"), CALLS, "Better."]
    loop = Agent(name="again", flow="loop", max_iterations=2, children=[desk(server)])
    assert (await graphflow.run(loop, "Hi")).text == "Better."
