"""What the invariant helpers accept and refuse, and how an invariant may fail."""

import pytest

from graphflow import ControlEvent, InputRequest, StopEvent
from graphflow.testing import approved, check
from tests.testing.planted import A, B, Decision, Number, Numbers, graph
from tests.testing.test_check import FEW, violation


class Pay(ControlEvent):
    pass


async def two_items(start: Numbers) -> list[A]:
    return [A(n=1), A(n=0)]


async def pay(order: Pay) -> B:
    return B()


async def finish(paid: list[B], start: Numbers) -> StopEvent:
    return StopEvent()


def test_a_no_for_one_item_does_not_take_back_the_yes_for_another():
    async def ask(item: A) -> InputRequest[Decision]:
        return InputRequest(prompt="Pay?")

    async def choose(answers: list[Decision]) -> list[Pay]:
        return [Pay() for each in answers if each.approved]

    assert not check(graph(two_items, ask, choose, pay, finish), invariants=[approved("pay")], **FEW).unexercised


def test_a_later_round_does_take_a_yes_back():
    async def ask(start: Number, again: A | None) -> InputRequest[Decision]:
        return InputRequest(prompt="Sure?" if again else "Pay?")

    async def decide(answer: Decision) -> A | Pay:
        return A() if answer.approved else Pay()

    async def pay(order: Pay) -> StopEvent:
        return StopEvent()

    fakes = {"ask.input": lambda request: Decision(approved=request.prompt == "Pay?")}
    with pytest.raises(AssertionError, match="without approval"):
        check(graph(ask, decide, pay), invariants=[approved("pay")], fakes=fakes)


def test_an_item_cannot_borrow_the_yes_of_the_one_that_made_room_for_it():
    async def ask(item: A) -> InputRequest[Decision] | Pay:
        return InputRequest(prompt="Pay?") if item.n else Pay()

    async def decide(answer: Decision) -> Pay:
        return Pay()

    flow = graph((two_items, {"max_in_flight": 1}), ask, decide, pay, finish)
    found = violation(flow, invariants=[approved("pay")], fakes={"ask.input": Decision(approved=True)}, faults=False)
    assert "without approval" in str(found)
