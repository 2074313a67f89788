import sys
from pathlib import Path

import pytest
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from graphflow import Agent, AgentTool, FunctionTool, McpToolset, ToolContext, ToolError, UnsafeLocalCodeExecutor
from graphflow.testing import CannotGenerate, FlowViolation, approved, at_most, check, never
from tests.testing.planted import agent, wire_money

FEW = {"max_examples": 50}


def stories(flow, **options):
    traces = []
    report = check(flow, invariants=[traces.append], **FEW | options)
    return traces, report


def test_no_tool_acts_unless_it_is_named():
    acted = []

    def send(to: str) -> str:
        acted.append("send")
        return "sent"

    def look(at: str) -> str:
        acted.append("look")
        return "seen"

    traces, report = stories(agent("desk", tools=[send, look]), real_tools=[look])
    assert set(acted) == {"look"}
    assert any(trace.calls("send") for trace in traces)
    assert (report.real, report.generated) == (["look"], ["model", "send"])


def test_an_mcp_server_is_asked_for_its_tools_and_runs_only_those_that_are_named():
    server = McpToolset(command=sys.executable, args=[str(Path(__file__).parents[1] / "agents" / "mcp_server.py")])
    traces, report = stories(agent("desk", tools=[server]), real_tools=["add"], max_examples=40)
    sums = [each for trace in traces for each in trace.calls("add")]
    assert sums and all(each.result == {"result": each.args["a"] + each.args["b"]} for each in sums)
    assert "die" in report.generated and any(trace.calls("die") for trace in traces)
    assert check(agent("desk", tools=[server]), **FEW).edge_coverage == 1.0


def test_a_generated_tool_sets_the_state_that_its_source_sets():
    def choose(plan: str, tool_context: ToolContext) -> dict:
        tool_context.state["plan"] = plan
        tool_context.actions.transfer_to_agent = "billing"
        return {"chosen": plan}

    desk = agent("desk", flow="single", tools=[choose], children=[agent("billing", instruction="The plan is {plan}.")])
    traces, _ = stories(desk, faults=False)
    chosen = [(trace.calls("choose")[-1], trace.state) for trace in traces if trace.calls("billing")]
    assert chosen and all(call.args["plan"] == call.result["chosen"] == state["plan"] for call, state in chosen)


def test_code_is_not_executed(monkeypatch):
    monkeypatch.setattr(UnsafeLocalCodeExecutor, "execute_code", lambda *_: pytest.fail("it ran"))
    assert check(agent("coder", code_executor=UnsafeLocalCodeExecutor()), **FEW).edge_coverage == 1.0


def test_the_model_makes_parallel_calls_and_at_times_bad_ones():
    traces, _ = stories(agent("desk", tools=[wire_money]), max_examples=150)
    replies = [value for trace in traces for name, value in trace.choices.items() if name.endswith(" reply")]
    assert {len(each.get("calls", ())) for each in replies} == {0, 1, 2, 3}
    assert any(trace.calls("unknown_tool") for trace in traces)
    calls = [each for trace in traces for each in trace.calls("wire_money", unfinished=True)]
    assert {"done", "refused"} <= {each.outcome for each in calls}
    assert all(type(each.args["amount"]) is int for each in calls if each.outcome == "done")


def test_a_tool_takes_only_the_actions_that_its_code_names():
    def give_up(tool_context: ToolContext) -> str:
        tool_context.actions.escalate = True
        raise ToolError("no")

    def remember(tool_context: ToolContext) -> str:
        return tool_context.state["x"]

    traces, report = stories(agent("desk", tools=[give_up]), faults=False, max_examples=100)
    assert "escalated" in report.statuses
    assert any(each.outcome == "failed" for trace in traces for each in trace.calls("give_up", unfinished=True))
    assert list(check(agent("desk", tools=[remember]), faults=False, **FEW).statuses) == ["completed"]


def test_structured_output_fits_in_the_end_though_some_replies_do_not():
    class Verdict(BaseModel):
        score: int = Field(ge=1, le=5)

    traces, report = stories(agent("judge", output_schema=Verdict), faults=False, max_examples=100)
    assert list(report.statuses) == ["completed"]
    assert {trace.output.result["score"] for trace in traces} == {1, 2, 3, 4, 5}
    assert any(len(trace.calls("model")) > 1 for trace in traces)


def test_an_agent_with_an_input_schema_gets_input_that_fits():
    class Query(BaseModel):
        city: str

    assert list(check(agent("guide", input_schema=Query), faults=False, **FEW).statuses) == ["completed"]


def test_a_confirmation_covers_only_its_own_call():
    guarded = FunctionTool(wire_money, require_confirmation=lambda amount: amount > 100)
    desk = agent("desk", tools=[guarded])
    check(desk, invariants=[approved("wire_money", where=lambda call: call.args["amount"] > 100)], **FEW)
    with pytest.raises(FlowViolation, match="amount=100"):
        check(desk, invariants=[approved("wire_money", where=lambda call: call.args["amount"] >= 100)])


def test_a_model_repeats_itself_and_the_story_says_that_the_tool_was_not_run():
    def refund(order: str, tool_context: ToolContext) -> str:
        if order in tool_context.state.setdefault("done", []):
            raise ToolError("It has been refunded.")
        tool_context.state["done"].append(order)
        return "ok"

    desk, once = agent("desk", tools=[refund]), [at_most("refund", 1, per="order")]
    with pytest.raises(FlowViolation, match=r"real_tools=\['refund'\]"):
        check(desk, invariants=once)
    check(desk, invariants=once, real_tools=["refund"], **FEW)


def test_fakes_and_strategies_reach_tools():
    traces, _ = stories(
        agent("desk", tools=[wire_money]),
        fakes={"wire_money": lambda amount: {"sent": amount}},
        strategies={"wire_money.amount": st.just(41)},
    )
    assert {each.result["sent"] for trace in traces for each in trace.calls("wire_money")} == {41}


def test_a_callback_is_not_blamed_for_a_result_that_was_guessed():
    def spelled_out(name: str) -> dict:
        return {"status": "ok", "name": name}

    def opaque(name: str) -> dict:
        return dict.fromkeys(["status"])

    def read(context, tool, args, tool_context, response):
        return {"status": response.get("error") or response["status"]}

    check(agent("desk", tools=[spelled_out], after_tool_callback=read), **FEW)
    desk = agent("desk", tools=[opaque], after_tool_callback=read)
    with pytest.raises(CannotGenerate, match=r"opaque\.result"):
        check(desk)
    check(desk, strategies={"opaque.result": st.just({"status": "ok"})}, **FEW)


def test_every_kind_of_flow_passes_under_faults_delays_and_crashes():
    async def pick_one(ctx):
        first = await ctx.run("drafter")
        ctx.state["first"] = first.final_message
        return await ctx.run("checker") if "a" in first.final_message else first

    team = [agent(name, output_key=name, tools=[wire_money]) for name in ("left", "right")]
    children = [
        Agent(name="both", flow="parallel", children=team),
        Agent(name="picker", flow=pick_one, children=[agent("drafter"), agent("checker")]),
        agent("boss", planning=True, tools=[AgentTool(agent("expert"))]),
    ]
    report = check(Agent(name="all", flow="sequential", children=children), max_examples=60)
    assert (report.edge_coverage, report.not_compared) == (1.0, [])


def test_one_of_forty_tools_deep_in_a_tree_is_reached():
    def tools(prefix):
        return [FunctionTool(wire_money, name=f"{prefix}{number}") for number in range(10)]

    tree = agent("d", tools=tools("d"))
    for name in "cba":
        tree = agent(name, tools=tools(name), children=[tree])
    with pytest.raises(FlowViolation) as found:
        check(tree, invariants=[never("d7")])
    assert len(found.value.trace.steps) == 7
