"""Fakes for whole sub-graphs and agents, and for an agent's model."""

import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import strategies as st
from pydantic import BaseModel

from graphflow import (
    Agent,
    AgentTool,
    ControlEvent,
    EscalationEvent,
    McpToolset,
    StartEvent,
    StopEvent,
    TransferEvent,
    UserMessageEvent,
    Workflow,
    exit_loop,
    step,
)
from graphflow.testing import CheckError, FlowViolation, ScriptedModel, call, check, never, replay
from tests.testing.planted import A, B, Number, Numbers, agent, graph

FEW = {"max_examples": 20}
CALM = {"faults": False, **FEW}


def stories(flow, **options):
    traces = []
    report = check(flow, invariants=[traces.append], **CALM | options)
    return traces, report


class Priced(StopEvent):
    price: int


class Database:
    def __init__(self, address):
        pass


class Pricing(Workflow):
    @step
    async def look_up(self, start: Number, database: Database) -> Priced | EscalationEvent:
        pytest.fail("it ran")


def shop():
    async def spread(start: Numbers) -> list[A]:
        return [A(n=1), A(n=2)]

    async def other(item: A) -> B:
        return B(n=10)

    def enter(item: A, extra: B) -> Number:
        return Number(n=item.n + extra.n)

    async def total(prices: list[Priced]) -> StopEvent:
        return StopEvent(result=100 // sum(each.price for each in prices))

    return graph(spread, other, (Pricing, {"input": enter}), total)


@pytest.mark.parametrize(
    ("fake", "result"),
    [
        (lambda number: Priced(price=number.n), 4),
        (Priced(price=5), 10),
        ({"price": 25}, 2),
        (st.just(Priced(price=1)), 50),
    ],
)
def test_a_sub_graph_is_replaced_and_its_adapter_and_joins_stay(fake, result):
    traces, report = stories(shop(), fakes={Pricing: fake})
    assert {trace.output.result for trace in traces} == {result}
    assert all(len(trace.calls("Pricing")) == 2 for trace in traces)
    assert (report.faked, report.missed_nodes) == (["Pricing"], [])


def test_a_generated_ending_finds_a_bug_after_the_sub_graph_and_replays():
    with pytest.raises(FlowViolation, match="ZeroDivisionError") as found:
        check(shop(), fakes={"Pricing": ...})
    assert "Pricing/fake returns Priced(price=0)." in found.value.trace.steps
    with pytest.raises(FlowViolation, match="ZeroDivisionError"):
        replay(shop(), found.value.trace.choices, fakes={"Pricing": ...})


def test_a_faked_sub_graph_can_fail_or_escalate():
    assert stories(shop(), fakes={"Pricing": KeyError}, max_examples=10)[1].statuses == {"failed": 10}
    assert stories(shop(), fakes={"Pricing": EscalationEvent(reason="no")})[1].statuses == {"escalated": 20}


def test_a_graph_that_is_used_twice_is_faked_only_where_it_is_named():
    async def double(start: Number) -> StopEvent:
        return StopEvent(result=start.n * 2)

    def again(stop: StopEvent) -> Number:
        return Number(n=stop.result)

    inner = graph(double).build()
    twice = graph((inner, {"name": "first"}), (inner, {"name": "second", "input": again}))
    twice.add_edge("first", "second")
    traces, report = stories(graph((twice, {"name": "both"})), fakes={"first": 21})
    assert {trace.output.result for trace in traces} == {42}
    assert (report.faked, report.real) == (["both/first"], ["both/second/double"])


def delete_all() -> str:
    pytest.fail("it ran")


def test_a_faked_agent_writes_its_output_key_and_is_heard_by_the_next():
    inner = agent("notes", output_key="notes")
    research = Agent(name="research", flow="sequential", children=[inner], output_key="facts")
    writer = agent("writer", instruction="Use {facts} and {notes}.")

    def echo(request):
        assert "Use about cats and " in request.config.system_instruction
        assert "about cats" in str(request.contents)
        return "Written."

    flow = Agent(name="paper", flow="sequential", children=[research, writer])
    fakes = {"research": lambda message: f"about {message.text}", "writer/model": echo}
    traces, report = stories(flow, inputs="cats", fakes=fakes)
    assert {trace.text for trace in traces} == {"Written."}
    assert (report.faked, report.edge_coverage) == (["research", "writer/model"], 1.0)


def test_a_generated_agent_answers_transfers_and_escalates():
    desk = agent("desk", children=[agent("billing", tools=[delete_all], children=[agent("refunds")])])
    assert check(desk, fakes={"billing": ...}, turns=2, max_examples=150).missed_nodes == []
    loop = Agent(name="drafts", flow="loop", children=[agent("writer"), agent("critic", tools=[exit_loop])])
    traces, report = stories(loop, fakes={"critic": ...})
    assert len({len(trace.calls("writer")) for trace in traces}) > 1 and "completed" in report.statuses


def test_a_fake_can_transfer():
    desk = agent("desk", children=[agent("billing")])
    fakes = {"desk": TransferEvent(agent="desk", to="billing"), "billing": "Paid."}
    assert {trace.text for trace in stories(desk, fakes=fakes)[0]} == {"Paid."}


class Verdict(ControlEvent):
    score: int


class Score(BaseModel):
    score: int


@pytest.mark.parametrize("fake", [Verdict(score=3), {"score": 3}, '{"score": 3}', Score(score=3)])
def test_an_agent_in_a_graph_gives_its_typed_output(fake):
    async def finish(verdict: Verdict) -> StopEvent:
        return StopEvent(result=verdict.score)

    traces, _ = stories(graph(agent("judge", output_schema=Verdict), finish), fakes={"judge": fake}, max_examples=5)
    assert {trace.output.result for trace in traces} == {3}


def test_an_agent_tool_is_faked_like_any_tool():
    desk = agent("desk", tools=[AgentTool(agent("expert", description="Knows.")), AgentTool(Pricing)])
    script = [[call("expert", request="why"), call("Pricing", n=4)], "Done."]
    fakes = {"expert": lambda request: {"asked": request}, "Pricing": lambda n: Priced(price=n), "model": script}
    for trace in stories(desk, fakes=fakes)[0]:
        assert trace.calls("expert")[0].result == {"asked": "why"}
        assert trace.calls("Pricing")[0].result == {"price": 4}


def test_a_workflow_among_agents_is_faked():
    class Audit(Workflow):
        @step
        async def look(self, message: UserMessageEvent) -> StopEvent:
            pytest.fail("it ran")

    def audit(state):
        state["audited"] = True
        return "Fine."

    traces, _ = stories(Agent(name="all", flow="sequential", children=[agent("first"), Audit]), fakes={"Audit": audit})
    assert {(trace.text, trace.state["audited"]) for trace in traces} == {("Fine.", True)}


def test_only_the_mcp_servers_of_real_agents_are_opened():
    real = McpToolset(command=sys.executable, args=[str(Path(__file__).parents[1] / "agents" / "mcp_server.py")])
    broken = McpToolset(command=sys.executable, args=["-c", "raise SystemExit(1)"])
    desk = agent("desk", tools=[real], children=[agent("remote", tools=[broken])])
    report = check(desk, fakes={"remote": "Hello.", "add": 3}, **FEW)
    assert sorted(report.faked) == ["desk/add", "remote"]


def look(order: int) -> str:
    return "late"


def test_one_model_follows_a_script_under_faults_and_crashes_while_the_others_are_generated():
    desk = agent("desk", children=[agent("billing", tools=[look])])
    fakes = {"billing/model": [ConnectionError, call("look", order=7), "It is late."]}
    traces, report = stories(desk, fakes=fakes, faults=True, turns=2, max_examples=60)
    looks = [each.args for trace in traces for each in trace.calls("look")]
    assert looks and all(each == {"order": 7} for each in looks)
    assert "It is late." in {trace.text for trace in traces}
    assert report.faked == ["billing/model"] and "desk/model" in report.generated


def test_a_faked_model_goes_before_the_model_of_the_test():
    pair = Agent(name="pair", flow="sequential", children=[agent("a", output_key="a"), agent("b", output_key="b")])
    traces, _ = stories(pair, fakes={"a/model": st.sampled_from(["x", "y"])}, model=ScriptedModel(["z"]))
    assert {(trace.state["a"], trace.state["b"]) for trace in traces} == {("x", "z"), ("y", "z")}


def test_a_slip_in_the_fake_of_a_model_is_not_taken_for_a_fault():
    with pytest.raises(FlowViolation, match="KeyError"):
        check(agent("desk"), fakes={"model": lambda request: {}["reply"]}, **FEW)


@pytest.mark.parametrize(
    ("flow", "options", "message"),
    [
        (shop(), {"fakes": {"Pricing": StartEvent()}}, "fake of Pricing gave StartEvent.*expected Priced"),
        (shop(), {"fakes": {"Pricing": ..., "look_up": None}}, "look_up is inside Pricing, which is faked"),
        (shop(), {"fakes": {"Pricing": ...}, "invariants": [never("Pricing/look_up")]}, "is inside Pricing"),
        (shop(), {"fakes": {"Pricing": ..., "other": "ten"}}, "fake of other gave 'ten', which its annotation"),
        (shop(), {"fakes": ["Pricing"]}, "fakes maps each node"),
        (graph(agent("judge", output_schema=Score)), {"fakes": {"judge": "Good."}}, "fake of judge .* does not fit"),
        (graph(agent("judge")), {"fakes": {"judge": EscalationEvent(reason="no")}}, "cannot escalate"),
        (graph(agent("judge")), {"fakes": {"judge": None}}, "answers with a text"),
        (agent("desk"), {"fakes": {"model": 3}}, "fake of model gave no reply"),
        (agent("desk"), {"fakes": {"gather": None}}, "fake the agent, its model or a tool"),
    ],
)
def test_a_fake_that_cannot_work_says_why(flow, options, message):
    with pytest.raises(CheckError, match=message):
        check(flow, **options | CALM)


def test_a_mock_gets_each_argument_once():
    fake = Mock(wraps=look)
    stories(agent("desk", tools=[look]), fakes={look: fake, "model": [call("look", order=7), "Done."]})
    fake.assert_called_with(order=7)


def test_a_flow_function_calls_a_faked_child_and_can_be_faked_itself():
    writer = agent("writer", output_key="draft")

    async def shout(context):
        return (await context.run(writer)).final_message.upper()

    flow = graph(Agent(name="loud", flow=shout, children=[writer]))
    assert {trace.text for trace in stories(flow, fakes={writer: "tea"})[0]} == {"TEA"}
    assert {trace.text for trace in stories(flow, fakes={"loud": "tea"})[0]} == {"tea"}
