"""Hypothesis's `assume`, `note` and `event` work wherever a story runs a user's code."""

import pytest
from hypothesis import assume, event, note, reject

from graphflow import ExceptionEvent, InputRequest, StopEvent
from graphflow.testing import CheckError, FlowViolation, ScriptedModel, check, replay
from tests.testing.planted import Decision, Number, agent, graph

pytestmark = pytest.mark.filterwarnings("error")
FEW = {"max_examples": 30}


async def echo(start: Number) -> StopEvent:
    return StopEvent(result=start.n)


def number_of(trace):
    return trace.events[0].n


def test_a_story_that_an_invariant_rules_out_is_not_counted_or_judged_further():
    seen = []

    def odd(trace):
        assume(number_of(trace) % 2 and trace.status == "completed")

    report = check(graph(echo), invariants=[odd, lambda trace: seen.append(number_of(trace))], **FEW)
    assert report.statuses == {"completed": 30}
    assert all(each % 2 for each in seen)


def test_a_failure_shrinks_only_to_stories_that_are_assumed():
    def small(trace):
        note("a note")
        event("an event")
        assume(number_of(trace) > 4 and trace.status == "completed")
        assert number_of(trace) < 0, "it is large"

    with pytest.raises(FlowViolation, match="it is large") as found:
        check(graph(echo), invariants=[small])
    assert found.value.trace.output.result == 5


def test_a_step_or_its_fake_discards_the_story_even_with_a_retry_and_a_handler():
    async def picky(start: Number) -> StopEvent:
        assume(start.n)
        return StopEvent(result=1 // start.n)

    async def recover(error: ExceptionEvent) -> StopEvent:
        return StopEvent()

    flow = graph((picky, {"retry": 2}), recover)
    for fakes in ({}, {"picky": picky}):
        report = check(flow, invariants=[number_of], fakes=fakes, faults=False, **FEW)
        assert (report.examples, report.handled_errors) == (30, [])


def test_a_guard_or_a_faked_answer_discards_the_story():
    async def ask(start: Number) -> InputRequest[Decision]:
        return InputRequest[Decision](prompt=str(start.n))

    async def finish(answer: Decision) -> StopEvent:
        return StopEvent(result=answer.approved)

    guarded = graph(ask, finish).add_edge("ask.input", "finish", when=lambda answer: assume(answer.approved))
    check(guarded, invariants=[lambda trace: trace.output.result], faults=False, **FEW)
    fakes = {"ask.input": lambda request: Decision(approved=assume(request.prompt != "0"))}
    check(graph(ask, finish), invariants=[number_of], fakes=fakes, faults=False, **FEW)


def test_a_callback_or_a_script_discards_the_story():
    def only_b(context):
        assume(context.user_message.text == "b")

    def reply(request):
        assume(request.contents[-1].parts[0].text == "b")
        return "Hello."

    options = {"inputs": ["a", "b"], "faults": False, "invariants": [lambda trace: trace.events[0].text == "b"]}
    check(agent("desk", before_agent_callback=only_b), **options, **FEW)
    check(agent("desk"), model=ScriptedModel([reply]), **options, **FEW)


def test_ruling_out_every_story_is_no_pass():
    with pytest.raises(CheckError, match=r"no story could be generated: assume\(\)"):
        check(graph(echo), invariants=[lambda trace: reject()], inputs=[{"n": 1}], faults=False, **FEW)
    with pytest.raises(CheckError, match="rules this story out"):
        replay(graph(echo), {}, invariants=[lambda trace: reject()])
