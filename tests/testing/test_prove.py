import pytest

from examples.order_machine.agent import root_agent as orders
from graphflow import ExceptionEvent, FunctionTool, StopEvent, ToolContext
from graphflow.testing import CheckError, approved, at_most, before, eventually, never, prove
from tests.testing.planted import A, B, C, Number, Numbers, agent, graph, wire_money


async def verify(start: Number) -> A:
    return A()


async def refund(verified: A) -> StopEvent:
    return StopEvent()


def test_a_node_on_every_way_is_proved_to_come_first():
    proof = prove(graph(verify, refund), before("verify", "refund"))
    assert proof
    assert repr(proof) == "before('verify', 'refund') is proved: every way to refund goes through verify"


def test_a_way_round_is_a_counter_example():
    async def triage(start: Number) -> A | B:
        return A()

    async def verify(doubtful: B) -> A:
        return A()

    proof = prove(graph(triage, verify, refund), before("verify", "refund"))
    assert (bool(proof), proof.verdict, proof.path) == (False, "counterexample", ("triage", "refund"))


def test_a_handler_that_can_stand_in_spoils_the_proof():
    async def assume(error: ExceptionEvent) -> A:
        return A()

    assert prove(graph(verify, refund, assume), before("verify", "refund")).verdict == "unknown"


def test_a_join_waits_for_a_required_input_but_perhaps_not_for_an_optional_one():
    async def price(start: Number) -> B:
        return B()

    async def strict(verified: A, price: B) -> StopEvent:
        return StopEvent()

    async def lax(verified: A | None, price: B) -> StopEvent:
        return StopEvent()

    assert prove(graph(verify, price, strict), before("verify", "strict"))
    assert prove(graph((verify, {"stop_on_error": False}), price, lax), before("verify", "lax")).verdict == "unknown"


def test_a_collector_may_run_with_an_empty_list():
    async def spread(start: Numbers) -> list[A]:
        return []

    async def work(item: A) -> B:
        return B()

    async def collect(done: list[B]) -> StopEvent:
        return StopEvent()

    flow = graph(spread, work, collect)
    assert prove(flow, before("spread", "collect"))
    assert not prove(flow, before("work", "collect"))
    assert not prove(flow, eventually("work"))
    assert not prove(flow, at_most("work", 5))


def test_a_side_node_that_is_always_sent_to_runs_eventually():
    async def log(verified: A) -> None:
        pass

    async def maybe(start: Number) -> C | None:
        return None

    async def note(event: C) -> None:
        pass

    flow = graph(verify, refund, log, maybe, note)
    assert prove(flow, eventually("log"))
    assert not prove(flow, eventually("note"))


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        (before("awaiting_shipment", "refunded"), "proved"),
        (before("awaiting_shipment", "cancelled"), "counterexample"),
        (never("shipped", after="refunded"), "proved"),
        (never("refunded", after="awaiting_payment"), "counterexample"),
        (never("expired"), "counterexample"),
        (eventually("awaiting_payment"), "proved"),
        (eventually("shipped", after="awaiting_shipment"), "counterexample"),
        (eventually("awaiting_shipment.input", after="awaiting_shipment"), "proved"),
        (at_most("refunded", 1), "proved"),
        (at_most("awaiting_payment", 3), "unknown"),
        (never("expired", where=lambda call: False), "unknown"),
        (approved("shipped"), "unknown"),
    ],
    ids=str,
)
def test_a_state_machine(rule, verdict):
    assert prove(orders, rule).verdict == verdict


def test_what_holds_within_a_run_is_not_proved_for_several_turns():
    assert not prove(orders, never("shipped", after="refunded"), turns=2)
    assert not prove(orders, at_most("refunded", 1), turns=2)


def test_a_confirmation_is_proved_to_come_first_but_a_model_may_skip_a_tool():
    def look(account: str) -> str:
        return ""

    desk = agent("desk", tools=[look, FunctionTool(wire_money, require_confirmation=True)])
    assert prove(desk, before("wire_money.confirm.input", "wire_money"))
    assert prove(desk, before("look", "wire_money")).verdict == "counterexample"


def test_so_it_is_for_tools_that_share_a_queue():
    def look(tool_context: ToolContext) -> str:
        return ""

    desk = agent("desk", tools=[look, FunctionTool(wire_money, require_confirmation=True, parallel=False)])
    assert prove(desk, before("wire_money.confirm.input", "wire_money"))
    assert prove(desk, before("wire_money.confirm.input", "look")).verdict == "counterexample"
    waived = agent(
        "desk", tools=[FunctionTool(wire_money, require_confirmation=lambda amount: amount > 9, parallel=False)]
    )
    assert not prove(waived, before("wire_money.confirm.input", "wire_money"))


def test_an_unknown_name_or_a_function_is_refused():
    with pytest.raises(CheckError, match="Did you mean 'refund'"):
        prove(graph(verify, refund), never("refnd"))
    with pytest.raises(CheckError, match="give a function to check"):
        prove(graph(verify, refund), lambda trace: True)
