"""Which failures are the flow's fault, which are the story's doing, and which are the test's own mistake."""

import json

import pytest

from graphflow import Llm, StopEvent, ToolContext, UserMessageEvent
from graphflow.testing import CheckError, ScriptedModel, call, check
from tests.testing.planted import A, Number, agent, graph
from tests.testing.test_check import FEW, one_step, violation


class Unavailable(Exception):
    pass


def give_up():
    raise Unavailable


def with_fallback(fallback):
    async def ask(message: UserMessageEvent, llm: Llm) -> StopEvent:
        try:
            return StopEvent(result=await llm.complete(message.text))
        except Exception:
            if fallback is None:
                raise LookupError("no answer")  # noqa: B904
            return StopEvent(result=fallback())

    return graph(ask)


@pytest.mark.parametrize("fallback", [lambda: int("n/a"), lambda: 1 // len(""), lambda: json.loads("")])
def test_a_bug_in_the_code_that_handles_a_models_failure_is_found(fallback):
    assert violation(with_fallback(fallback), seed=0).kind == "exception"


@pytest.mark.parametrize("fallback", [None, give_up])
def test_an_error_that_only_passes_that_failure_on_is_an_outcome(fallback):
    assert check(with_fallback(fallback), seed=0, max_examples=100).statuses["failed"]


@pytest.mark.parametrize("fake", [ConnectionError, ValueError("down")])
def test_an_exception_given_as_a_fake_is_an_injected_failure(fake):
    def look(order: int) -> str:
        return "found"

    assert check(one_step(abs), fakes={"work": fake}, max_examples=10).statuses == {"failed": 10}
    assert check(agent("desk", tools=[look]), fakes={"look": fake}, faults=False, **FEW).statuses["failed"]


def test_a_fake_that_takes_too_much_is_the_tests_mistake():
    with pytest.raises(CheckError, match=r"a fake takes \(start, more\), but there is only start"):
        check(one_step(abs), fakes={"work": lambda start, more: StopEvent()})


def test_a_callback_that_forgets_one_of_the_dicts_that_a_tool_returns_is_to_blame():
    def balance(account: str) -> dict:
        if account == "closed":
            return {"error": "There is no such account."}
        return {"balance": len(account)}

    def note(context, tool, args, tool_context, response):
        tool_context.state["balance"] = response["balance"]

    assert "KeyError: 'balance'" in str(violation(agent("desk", tools=[balance], after_tool_callback=note)))


def test_allowing_races_does_not_allow_what_a_crash_changes():
    class Tickets(list):
        pass

    async def take(start: Number, tickets: Tickets) -> A:
        return A(n=tickets.pop())

    async def log(start: Number) -> None:
        return None

    async def finish(ticket: A) -> StopEvent:
        return StopEvent(result=ticket.n)

    found = violation(graph(take, log, finish), resources=lambda: {Tickets: Tickets(range(9))}, allow_races=True)
    assert found.kind == "crash"


def test_a_script_starts_anew_in_each_story_and_outlasts_faults_and_crashes():
    def look(order: int) -> str:
        return "found"

    def ends_as_scripted(trace):
        assert trace.status != "completed" or (trace.text, len(trace.calls("look"))) == ("Found.", 1)

    desk = agent("desk", tools=[look])
    model = ScriptedModel([ConnectionError(), call("look", order=7), "Found."])
    report = check(desk, model=model, invariants=[ends_as_scripted], **FEW)
    assert report.edge_coverage == 1.0 and report.with_crashes and report.with_faults
    with pytest.raises(CheckError, match="ran out"):
        check(desk, model=ScriptedModel([call("look", order=7)]))


def test_a_key_that_only_the_real_tool_sets_is_not_the_readers_fault():
    def add(item: str, tool_context: ToolContext) -> str:
        tool_context.state.setdefault("cart", []).append(item)
        return "added"

    def count(context, tool, args, tool_context, response):
        return response if "error" in response else {"items": len(tool_context.state["cart"])}

    shop = agent("shop", tools=[add], after_tool_callback=count)
    with pytest.raises(CheckError, match=r'real_tools=\["add"\]'):
        check(shop)
    check(shop, real_tools=["add"], **FEW)
