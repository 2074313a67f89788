"""An agent writes its `output_key` once a turn, whatever its tools. Only keys that can really race are refused."""

import itertools

import pytest
from pydantic import BaseModel

from graphflow import Agent, AgentTool, Confirmation, FunctionTool, Runner, ToolContext, compile, exit_loop
from graphflow.agents.code.base import BaseCodeExecutor
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import problems, results


class Verdict(BaseModel):
    paid: bool


class Idle(BaseCodeExecutor):
    async def execute_code(self, *args, **kwargs):
        raise AssertionError("only compiled")


def look(order: int):
    return order


def note(order: int, tool_context: ToolContext):
    tool_context.state.setdefault("orders", []).append(order)
    return order


TOOLS = {
    "plain": FunctionTool(look),
    "context": FunctionTool(note),
    "exit": exit_loop,
    "confirmed": FunctionTool(look, name="peek", require_confirmation=True),
    "confirmed context": FunctionTool(note, name="refund", require_confirmation=True),
    "ruled context": FunctionTool(note, name="credit", require_confirmation=lambda order: order > 9),
    "agent": AgentTool(Agent("helper")),
    "agent with the same key": AgentTool(Agent("scribe", output_key="answer")),
    "confirmed agent with a key": AgentTool(Agent("lawyer", output_key="advice"), require_confirmation=True),
}


def clerk(name="clerk", **options):
    tools = [TOOLS[each] for each in ("plain", "context", "confirmed context", "ruled context")]
    return Agent(name, tools=tools, output_key="answer", **options)


def written(flow):
    return {key for node in compile(flow).nodes.values() for key in node.writes}


@pytest.mark.parametrize("options", [{}, {"before_tool_callback": lambda tool, args, tool_context: None}])
@pytest.mark.parametrize("kinds", list(itertools.combinations(TOOLS, 2)), ids=" and ".join)
def test_any_two_tools_go_with_an_output_key(kinds, options):
    assert "answer" in written(Agent("clerk", tools=[TOOLS[each] for each in kinds], output_key="answer", **options))


@pytest.mark.parametrize(
    ("planning", "schema", "executor"), list(itertools.product([False, True], [None, Verdict], [None, Idle()]))
)
def test_all_tools_go_with_planning_a_schema_and_code(planning, schema, executor):
    options = {"planning": planning, "output_schema": schema, "code_executor": executor}
    assert "answer" in written(Agent("clerk", tools=list(TOOLS.values()), output_key="answer", **options))


@pytest.mark.parametrize("flow", ["auto", "sequential", "loop"])
def test_agents_that_take_turns_may_share_a_key(flow):
    assert written(Agent("desk", flow=flow, children=[clerk("one"), clerk("two")], output_key="answer")) == {"answer"}


def test_a_parallel_child_and_its_parent_may_share_a_key():
    desk = Agent("desk", flow="parallel", children=[clerk(), Agent("other", output_key="aside")], output_key="answer")
    assert written(desk) == {"answer", "aside"}


def test_parallel_children_that_share_a_key_are_refused():
    (problem,) = problems(Agent("desk", flow="parallel", children=[clerk("one"), clerk("two")])).problems
    assert "two and one both write the output_key 'answer'" in problem.message


def test_a_key_in_calls_that_run_at_once_is_refused():
    (problem,) = problems(Agent("desk", tools=[AgentTool(clerk(), parallel=True)])).problems
    assert "clerk writes the output_key 'answer' under a fan-out" in problem.message


@pytest.mark.parametrize("refused", [(), (1,), (1, 3, 10)])
@pytest.mark.parametrize("order", list(itertools.permutations([1, 3, 10])), ids=str)
async def test_results_are_gathered_once_per_reply_in_any_order_of_answers(order, refused, store):
    names = {1: "refund", 2: "note", 3: "refund", 4: "credit", 5: "look", 10: "credit"}
    reply = [call(name, order=number) for number, name in names.items()]
    model = ScriptedModel([reply, reply, "Done."])
    async with Runner(clerk(), model=model, store=store) as runner:
        result = await runner.run("go")
        for replies, answers in enumerate([order, order[::-1]], start=1):
            for number in answers:
                assert (result.status, len(model.requests)) == ("paused", replies)
                assert "answer" not in result.state
                (request,) = (each for each in result.requests if each.event.args == {"order": number})
                result = await runner.resume(result.run_id, Confirmation(number not in refused), request=request.id)
    assert [result.path.count(name) for name in ("model", "gather", "queue", "finish")] == [3, 2, 2, 1]
    for request in model.requests[1:]:
        assert [each.get("result") for each in results(request)] == [None if n in refused else n for n in names]
    assert result.state == {"answer": "Done.", "orders": [n for n in (1, 2, 3, 4, 10) if n not in refused] * 2}
