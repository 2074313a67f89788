"""A value that passes through a schema means what was written, and is the same for all who read it."""

import itertools
from datetime import datetime, time
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from graphflow import (
    Agent,
    AgentTool,
    Confirmation,
    GraphBuilder,
    Llm,
    RunError,
    Runner,
    StartEvent,
    StopEvent,
    UserMessageEvent,
    run,
)
from graphflow.resources.json_text import read_json
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import results, texts

LONG = "1234567890.123456789"
MISREAD = ['{"at": 18.30}', '{"day": "20240201"}', '{"pieces": 1.000}', '{"amount": 1, "amount": 2}']


class Order(StartEvent):
    amount: Decimal = Decimal(0)
    pieces: int = 1
    at: time | None = None
    day: datetime | None = None
    number: int = Field(default_factory=itertools.count().__next__)


async def file(order: Order) -> StopEvent:
    return StopEvent(result=[str(order.amount), order.number])


FILING = GraphBuilder("filing").add_node(file).build()


def as_child(drafter):
    return Agent("both", flow="sequential", children=[drafter, FILING])


def as_step(drafter):
    return GraphBuilder("both").add_node(drafter).add_node(file)


@pytest.mark.parametrize("around", [as_child, as_step])
async def test_what_follows_an_agent_gets_the_digits_and_the_defaults_that_the_state_has(around, store):
    drafter = Agent("draft", model=ScriptedModel([f'{{"amount": {LONG}}}']), output_schema=Order, output_key="order")
    result = await run(around(drafter), "hi", store=store)
    assert result.state["order"]["amount"] == LONG
    assert result.output.result == [LONG, result.state["order"]["number"]]


async def test_a_child_with_another_schema_keeps_its_own_defaults():
    class Draft(BaseModel):
        amount: Decimal = Decimal(7)
        pieces: int

    drafter = Agent("draft", model=ScriptedModel(['{"pieces": 2}']), output_schema=Draft)
    assert (await run(as_child(drafter), "hi")).output.result[0] == "0"


async def test_an_object_for_an_input_schema_keeps_its_digits():
    model = ScriptedModel(["ok"])
    await run(Agent("a", model=model, input_schema=Order), read_json(f'{{"amount": {LONG}, "at": null}}'))
    assert texts(model.requests[0])[0][1] == f'{{"amount":{LONG},"at":null}}'


async def test_an_llms_answer_keeps_its_digits():
    async def ask(message: UserMessageEvent, llm: Llm) -> StopEvent:
        return StopEvent(result=str(*await llm.complete("Price?", schema=list[Decimal])))

    result = await run(GraphBuilder("g").add_node(ask), "hi", model=ScriptedModel([f"[{LONG}]"]))
    assert result.output.result == LONG


@pytest.mark.parametrize("reply", MISREAD)
async def test_a_reply_that_would_be_misread_goes_back_to_the_model(reply):
    model = ScriptedModel([reply, '{"pieces": 2}'])
    result = await run(Agent("a", model=model, output_schema=Order), "hi")
    assert result.output.result["pieces"] == 2 and "does not fit" in texts(model.requests[1])[-1][1]


@pytest.mark.parametrize("given", [*MISREAD, '{"pieces": "many"}', '{"pieces": 2,}'])
async def test_a_child_does_not_start_from_its_defaults_when_its_input_is_wrong(given):
    with pytest.raises(RunError, match="the input of filing must be JSON that fits Order"):
        await run(Agent("a", flow="sequential", children=[FILING]), given)


@pytest.mark.parametrize("given", ["hi", '{"other": 1}'])
async def test_a_child_starts_from_its_defaults_when_nothing_is_meant_for_it(given):
    assert (await run(Agent("a", flow="sequential", children=[FILING]), given)).output.result[0] == "0"


async def test_a_number_for_a_tools_time_goes_back_to_the_model():
    def book(at: time):
        return str(at)

    model = ScriptedModel([[call("book", at=1830), call("filing", at=1830), call("book", at="18:30")], "ok"])
    await run(Agent("a", model=model, tools=[book, AgentTool(FILING)]), "hi")
    *refused, booked = results(model.requests[1])
    assert all('write it as in "18:30"' in each["error"] for each in refused) and booked == {"result": "18:30:00"}


async def test_a_confirmed_agent_tool_shows_its_defaults_and_gets_them(store):
    model = ScriptedModel([call("filing", amount="5"), "ok"])
    agent = Agent("a", model=model, tools=[AgentTool(FILING, require_confirmation=True)])
    async with Runner(agent, store=store) as runner:
        paused = await runner.run("hi")
        await runner.resume(paused.run_id, Confirmation(approved=True))
    assert results(model.requests[1]) == [{"result": ["5", paused.requests[0].event.args["number"]]}]
