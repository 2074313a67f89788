"""Stories come out as short as they can be."""

import pytest

from graphflow import RunContext, StopEvent, ToolContext, ToolError
from graphflow.testing import at_most
from tests.testing.planted import A, B, Numbers, agent, graph
from tests.testing.test_check import violation


@pytest.mark.parametrize("seed", range(3))
def test_a_race_keeps_only_the_two_items_that_it_needs(seed):
    async def split(start: Numbers) -> list[A]:
        return [A(n=n) for n in start.items]

    async def note(item: A, context: RunContext) -> B:
        await context.update("seen", lambda seen: [*seen, item.n], [])
        return B()

    async def finish(done: list[B], context: RunContext) -> StopEvent:
        return StopEvent(result=await context.get("seen", []))

    assert len(violation(graph(split, note, finish), seed=seed).trace.steps) == 5


def test_a_bug_that_fits_in_one_turn_is_told_in_one():
    def refund(order: int, tool_context: ToolContext) -> dict:
        if tool_context.state.get("last") == order:
            raise ToolError("Already refunded.")
        tool_context.state["last"] = order
        return {}

    desk = agent("desk", children=[agent("billing", tools=[refund])])
    found = violation(desk, invariants=[at_most("refund", 1, per="order")], turns=2, real_tools=["refund"], seed=0)
    assert len(found.trace.runs) == 1 and len(found.trace.steps) <= 10
