"""What the invariant helpers accept and refuse, and how an invariant may fail."""

import sys
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from graphflow import ControlEvent, InputRequest, StopEvent
from graphflow.testing import CheckError, approved, at_most, check, never, prove, replay
from tests.testing.planted import A, B, Decision, Number, Numbers, agent, graph
from tests.testing.test_check import FEW, one_step, violation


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


@dataclass
class AsDataclass:
    order: int


class AsDict(TypedDict):
    order: int


class TwoDeep(BaseModel):
    inner: AsDataclass


@pytest.mark.parametrize(
    ("kind", "spell"),
    [
        (AsDataclass, lambda order: {"order": order}),
        (AsDict, lambda order: {"order": order}),
        (TwoDeep, lambda order: {"inner": {"order": order}}),
        (list[AsDict], lambda order: [{"order": order}]),
    ],
)
def test_per_finds_a_field_inside_an_argument(kind, spell):
    def refund(request: kind) -> str:
        return "paid"

    def refunds(*orders):
        story = {"1:model reply": {"calls": [["refund", {"request": spell(each)}] for each in orders]}}
        return replay(agent("desk", tools=[refund]), story, invariants=[at_most("refund", 1, per="order")])

    assert len(refunds(1, 2).calls("refund")) == 2
    with pytest.raises(AssertionError, match="ran 2 times"):
        refunds(1, 1)


@pytest.mark.parametrize(
    "invariant", [approved, lambda trace: never("work"), lambda trace: (False for _ in trace.calls("work"))]
)
def test_an_invariant_that_could_never_fail_is_refused(invariant):
    with pytest.raises(CheckError, match="neither true nor false"):
        check(one_step(abs), invariants=[invariant])


def test_at_most_takes_a_number():
    with pytest.raises(CheckError, match="whole number"):
        at_most("work", "1")


@pytest.mark.parametrize("fail", [pytest.fail, sys.exit])
def test_a_failure_that_is_no_exception_gets_its_story_too(fail):
    in_step = violation(one_step(lambda n: n > 4 and fail("too large")))
    assert (in_step.kind, in_step.trace.steps[0]) == ("exception", "A run starts with Number(n=5).")
    in_invariant = violation(one_step(abs), invariants=[lambda trace: fail("no good")])
    assert "does not hold: no good" in str(in_invariant)


def test_nothing_is_proved_for_want_of_turns():
    with pytest.raises(CheckError, match="above 0"):
        prove(one_step(abs), at_most("work", 0), turns=0)
