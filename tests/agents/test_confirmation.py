"""A tool with `require_confirmation` runs only once a person has approved that very call."""

import itertools
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, computed_field

from graphflow import (
    Agent,
    AgentTool,
    Confirmation,
    ConfirmationRequest,
    FunctionTool,
    GraphflowError,
    Runner,
    compile,
    run,
    tool_uses,
)
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import results

YES = Confirmation(approved=True)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(order: int):
        paid.append(order)
        return "paid"

    return refund


def clerk(tool, rule=True):
    return Agent("clerk", tools=[FunctionTool(tool, require_confirmation=rule)])


async def test_an_approval_in_another_process_runs_the_tool_once(sqlite_url, refund, paid):
    paused = await run(clerk(refund), "go", model=ScriptedModel([call("refund", order=7)]), store=sqlite_url)
    request = paused.requests[0].event
    assert (paused.status, request.tool, request.args, paid) == ("paused", "refund", {"order": 7}, [])
    model = ScriptedModel(["Done."])
    async with Runner(clerk(refund), model=model, store=sqlite_url) as runner:
        assert (await runner.resume(paused.run_id, Confirmation(True, by="ann"))).text == "Done."
        with pytest.raises(GraphflowError):
            await runner.resume(paused.run_id, YES)
    assert paid == [7] and results(model.requests[0]) == [{"result": "paid"}]


async def test_a_refusal_goes_back_to_the_model(store, refund, paid):
    model = ScriptedModel([call("refund", order=7), "Sorry."])
    async with Runner(clerk(refund), model=model, store=store) as runner:
        paused = await runner.run("go")
        result = await runner.resume(paused.run_id, {"approved": False, "reason": "Too late."})
    assert paid == [] and "Too late." in results(model.requests[1])[0]["error"]
    assert tool_uses(result.events)[0].result.outcome == "refused"


@pytest.mark.parametrize(("order", "takes_context"), list(itertools.product([(0, 1), (1, 0)], [False, True])))
async def test_two_requests_of_one_reply_are_answered_in_either_order(store, order, takes_context, refund, paid):
    def with_context(order: int, tool_context):
        return refund(order)

    tool = with_context if takes_context else refund
    model = ScriptedModel([[call(tool.__name__, order=0), call(tool.__name__, order=1)], "Done."])
    async with Runner(clerk(tool), model=model, store=store) as runner:
        result = await runner.run("go")
        ids = {each.event.args["order"]: each.id for each in result.requests}
        assert len(set(ids.values())) == len({each.event.call_id for each in result.requests}) == 2
        for number in order:
            result = await runner.resume(result.run_id, Confirmation(number == 1), request=ids[number])
    assert paid == [1] and [list(each) for each in results(model.requests[1])] == [["error"], ["result"]]


@pytest.mark.parametrize(
    "rule", [lambda order: order > 5, lambda args: args["order"] > 5, lambda **args: args["order"] > 5]
)
async def test_a_rule_picks_the_calls_to_ask_about_and_invalid_ones_ask_nobody(rule, refund, paid):
    model = ScriptedModel([[call("refund", order=1), call("refund", order="9"), call("refund", order="x")]])
    result = await run(clerk(refund, rule), "go", model=model)
    assert paid == [1] and [each.event.args for each in result.requests] == [{"order": 9}]


async def test_leaving_a_stream_at_the_request_and_resuming_completes(refund):
    async with Runner(clerk(refund), model=ScriptedModel([call("refund", order=7), "Done."])) as runner:
        stream = runner.stream("go")
        async for event in stream:
            if isinstance(event, ConfirmationRequest):
                break
        assert (await runner.resume(stream.run_id, YES)).text == "Done."


async def test_an_agent_tool_can_pause_and_can_itself_need_confirmation(store, refund, paid):
    model = ScriptedModel([call("clerk", request="7"), call("refund", order=7), "Paid.", "Done."])
    agent = Agent("a", model=model, tools=[AgentTool(clerk(refund), require_confirmation=True)])
    async with Runner(agent, store=store) as runner:
        result, asked = await runner.run("go"), []
        while result.requests:
            asked.append(result.requests[0].event.tool)
            result = await runner.resume(result.run_id, YES)
    assert (asked, paid, result.text) == (["clerk", "refund"], [7], "Done.")


def test_every_way_to_the_tool_passes_the_human_node(refund):
    import networkx as nx

    graph = compile(clerk(refund))
    assert graph.nodes["refund.confirm.input"].kind == "human"
    edges = nx.DiGraph((each.source, each.target) for each in graph.edges)
    assert list(edges.predecessors("refund")) == ["refund.decide"]
    assert edges.has_edge("refund.confirm.input", "refund.decide") and graph.nodes["refund.decide"].is_join


async def test_a_default_that_is_made_afresh_is_the_one_that_was_approved(store, paid):
    class Payment(BaseModel):
        amount: int
        note: str = ""
        reference: int = Field(default_factory=itertools.count().__next__)

    def pay(payments: list[Payment]):
        paid.extend(each.model_dump(exclude_unset=True) for each in payments)

    model = ScriptedModel([call("pay", payments=[{"amount": 5}]), "ok"])
    async with Runner(clerk(pay), model=model, store=store) as runner:
        paused = await runner.run("hi")
        await runner.resume(paused.run_id, YES)
    assert paid == [{"amount": 5, "reference": paused.requests[0].event.args["payments"][0]["reference"]}]


async def test_a_default_that_a_deploy_changes_is_the_one_that_was_approved(sqlite_url, paid):
    def version(default):
        def refund(order: int, amount: int = default):
            paid.append(amount)

        return Runner(clerk(refund), model=model, store=sqlite_url)

    model = ScriptedModel([call("refund", order=7), "ok"])
    async with version(5) as runner:
        paused = await runner.run("hi")
    async with version(500) as runner:
        await runner.resume(paused.run_id, YES)
    assert paid == [5]


async def test_a_shown_default_that_its_field_would_refuse_or_change_is_not_passed_back(paid):
    numbers = itertools.count()

    class Payment(BaseModel, extra="forbid", validate_default=True):
        number: int = Field(default_factory=numbers.__next__)
        spelled: Annotated[int, PlainSerializer(lambda n: f"#{n}")] = Field(default_factory=numbers.__next__)
        prefixed: Annotated[str, AfterValidator(lambda text: f"P-{text}")] = Field(
            default_factory=lambda: str(next(numbers))
        )

        @computed_field
        @property
        def reference(self) -> str:
            return f"R{self.number}"

    def pay(payment: Payment):
        paid.append(payment)

    async with Runner(clerk(pay), model=ScriptedModel([call("pay", payment={}), "ok"])) as runner:
        paused = await runner.run("hi")
        await runner.resume(paused.run_id, YES)
    assert paid[0].reference == paused.requests[0].event.args["payment"]["reference"]
    assert paid[0].prefixed.count("P-") == 1


async def test_approving_a_long_list_does_not_validate_it_once_for_each_item(paid):
    made = itertools.count()

    class Payment(BaseModel):
        reference: int = Field(default_factory=made.__next__)

    def pay(payments: list[Payment]):
        paid.extend(each.reference for each in payments)

    model = ScriptedModel([call("pay", payments=[{}] * 100), "ok"])
    async with Runner(clerk(pay), model=model) as runner:
        await runner.resume((await runner.run("hi")).run_id, YES)
    assert paid == list(range(100)) and next(made) <= 300


async def test_a_default_that_cannot_be_kept_does_not_spoil_its_namesake(paid):
    class Payment(BaseModel):
        id: int = Field(default_factory=itertools.count().__next__)

    class Note(BaseModel):
        id: Annotated[int, PlainSerializer(lambda value: f"#{value}")] = Field(
            default_factory=itertools.count().__next__
        )

    def pay(payment: Payment, note: Note):
        paid.append(payment.id)

    async with Runner(clerk(pay), model=ScriptedModel([call("pay", payment={}, note={}), "ok"])) as runner:
        paused = await runner.run("hi")
        await runner.resume(paused.run_id, YES)
    assert paid == [paused.requests[0].event.args["payment"]["id"]]
