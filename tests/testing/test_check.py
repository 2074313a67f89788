"""What `check` does and does not do, beside finding the planted bugs."""

import asyncio
import itertools
import random
import socket
import sys
import time
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings, target
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from pydantic import ConfigDict, field_validator

from graphflow import (
    ControlEvent,
    ExceptionEvent,
    Expired,
    InputRequest,
    Retry,
    StartEvent,
    StopEvent,
    ThreadContext,
)
from graphflow.engine.scheduler import Scheduler
from graphflow.testing import (
    CannotGenerate,
    CheckError,
    FlowViolation,
    NotExercised,
    approved,
    at_most,
    before,
    check,
    never,
    replay,
)
from graphflow.visualize import to_mermaid
from tests.testing.planted import BUGS, A, B, Decision, Number, Numbers, graph

FEW = {"max_examples": 40}


def one_step(compute, **options):
    async def work(start: Number) -> StopEvent:
        return StopEvent(result=compute(start.n))

    return graph((work, options))


def violation(flow, *arguments, **options):
    with pytest.raises(FlowViolation) as found:
        check(flow, *arguments, **options)
    return found.value


def test_a_failure_is_a_numbered_story_with_its_cause():
    found = violation(one_step(lambda n: 1 // (n - 7)))
    assert "  1. A run starts with Number(n=7).\n  2. work fails on Number(n=7) with ZeroDivisionError" in str(found)
    assert isinstance(found.__cause__, ZeroDivisionError)
    assert isinstance(found, AssertionError)


def test_a_story_for_another_flow_is_refused():
    with pytest.raises(CheckError, match="where the flow now takes Number"):
        replay(one_step(abs), {"1:start": {"Claim": {}}})


def test_a_failing_story_opens_in_the_viewer(tmp_path):
    violation(one_step(lambda n: 1 // n)).trace.to_html(tmp_path / "story.html")
    assert "ZeroDivisionError" in (tmp_path / "story.html").read_text(encoding="utf-8")


async def test_it_works_from_an_async_test():
    assert check(one_step(abs), **FEW).edge_coverage == 1.0
    assert violation(one_step(lambda n: 1 // n)).kind == "exception"


@settings(max_examples=3, deadline=None)
@given(st.integers(1, 5))
def test_it_works_inside_a_hypothesis_test(factor):
    assert check(one_step(lambda n: n * factor), max_examples=12).examples == 12


def test_answers_that_are_open_together_come_in_either_order():
    async def spread(start: Number) -> list[A]:
        return [A(n=1), A(n=2)]

    async def ask(item: A) -> InputRequest[B]:
        return InputRequest[B](prompt=str(item.n))

    async def finish(answers: list[B]) -> StopEvent:
        return StopEvent(result=[each.n for each in answers])

    orders = set()

    def note(trace):
        orders.add(tuple(each.args["request"].prompt for each in trace.calls("ask.input")))
        return trace.output.result == [1, 2]

    fakes = {"ask.input": lambda request: {"n": int(request.prompt)}}
    check(graph(spread, ask, finish), invariants=[note], fakes=fakes, faults=False, **FEW)
    assert orders == {("1", "2"), ("2", "1")}


def test_a_seed_gives_the_same_stories_and_another_seed_others():
    def stories(seed):
        seen = []
        check(one_step(abs), invariants=[lambda trace: seen.append(trace.steps)], seed=seed, **FEW)
        return seen

    assert stories(1) == stories(1) != stories(2)


def test_a_failure_is_remembered_and_tried_first():
    remembering = settings(derandomize=False, database=InMemoryExampleDatabase(), max_examples=2000)
    tried = []

    def fail_on_nine(n):
        tried.append(n)
        return 1 // (n - 9)

    for _ in range(2):
        tried.clear()
        violation(one_step(fail_on_nine), settings=remembering)
    assert set(tried) == {9}


def test_the_number_of_stories_follows_the_settings():
    assert check(one_step(abs), settings=settings(max_examples=13)).examples == 13


def test_settings_that_give_no_number_leave_the_default():
    assert check(one_step(abs), settings=settings(deadline=None), crashes=False).examples == 200


def test_a_number_given_to_the_default_profile_is_followed():
    original = settings.get_profile("default")
    settings.register_profile("default", original, max_examples=13)
    settings.load_profile("default")
    try:
        assert check(one_step(abs), seed=0).examples == 13
    finally:
        settings.register_profile("default", original)


def test_sleeps_backoff_and_deadlines_take_no_real_time():
    def blocking(start: Number) -> A:
        time.sleep(3600)
        return A(n=asyncio.run(asyncio.sleep(0, 1)))

    async def ask(a: A) -> InputRequest[Decision | Expired]:
        await asyncio.sleep(86400)
        return InputRequest[Decision | Expired](deadline=timedelta(days=90))

    async def finish(answer: Decision | Expired) -> StopEvent:
        return StopEvent()

    report = check(graph((blocking, {"retry": Retry(3, wait=3600)}), ask, finish), **FEW)
    assert report.edge_coverage == 1.0
    assert report.with_faults and report.with_crashes


def test_without_faults_and_crashes_there_are_none():
    report = check(one_step(abs), faults=False, crashes=False, **FEW)
    assert (report.with_faults, report.with_crashes, report.statuses) == (0, 0, {"completed": 40})


def test_a_step_stays_off_the_network_unless_that_is_allowed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)

        def fetch(n):
            try:
                socket.create_connection(server.getsockname()).close()
            except Exception:
                return "offline"
            return "online"

        with pytest.raises(CheckError, match=r"work tried to reach 127\.0\.0\.1.*fakes="):
            check(one_step(fetch))
        with pytest.raises(BlockingIOError):
            server.accept()
        check(one_step(fetch), allow_network=True, max_examples=1)
        server.accept()[0].close()


@pytest.mark.parametrize(
    "compute",
    [
        lambda n: uuid.uuid4().hex,
        lambda n: time.time_ns(),
        lambda n, counter=itertools.count(): next(counter),  # noqa: B008
        lambda n: random.choice("ab"),
    ],
)
def test_a_result_that_varies_by_itself_is_no_race(compute):
    assert check(one_step(compute), **FEW).with_crashes


def test_the_rest_of_such_a_result_is_still_compared():
    class Log(list):
        pass

    async def work(start: Number, log: Log) -> StopEvent:
        log.append(1)
        return StopEvent(result={"id": uuid.uuid4().hex, "count": len(log)})

    found = violation(graph(work), resources=lambda: {Log: Log()})
    assert str(found).startswith("output.result.count is 2, but 1 without the crash")
    assert found.expected.output.result["count"] == 1


def test_updates_from_parallel_branches_may_land_in_any_order():
    async def spread(start: Numbers) -> list[A]:
        return [A(n=n) for n in start.items]

    async def note(item: A, context: ThreadContext) -> B:
        await context.update("seen", lambda seen: [*seen, item.n], [])
        await context.update("sum", lambda total: total + item.n / 10, 0.0)
        return B()

    async def finish(done: list[B]) -> StopEvent:
        return StopEvent()

    assert check(graph(spread, note, finish), max_examples=80).reordered > 10


def test_the_last_of_two_parallel_writes_is_a_race():
    async def left(start: Number, context: ThreadContext) -> A:
        await context.set("winner", "left")
        return A()

    async def right(start: Number, context: ThreadContext) -> B:
        await context.set("winner", "right")
        return B()

    async def finish(a: A, b: B) -> StopEvent:
        return StopEvent()

    assert str(violation(graph(left, right, finish))).startswith("state.winner is ")


def test_a_race_may_be_allowed():
    flow, _ = BUGS["two_stops_that_race_behind_sleeps"].make(fixed=False)
    assert check(flow, allow_races=True, **FEW).edge_coverage == 1.0


def test_an_exception_that_is_handled_or_allowed_is_an_outcome():
    async def rescue(error: ExceptionEvent) -> StopEvent:
        return StopEvent()

    assert check(one_step(lambda n: 1 // n).add_node(rescue), **FEW).handled_errors == ["work: ZeroDivisionError"]
    assert check(one_step(lambda n: 1 // n), allow=ArithmeticError, faults=False, **FEW).statuses["failed"]


def test_a_limit_that_answers_drive_a_loop_into_is_an_outcome():
    async def ask(event: Number | A) -> InputRequest[Decision]:
        return InputRequest[Decision]()

    async def decide(decision: Decision) -> A | StopEvent:
        return StopEvent() if decision.approved else A()

    assert check(graph((ask, {"max_executions": 2}), decide), faults=False, **FEW).statuses["failed"]


def test_an_injected_failure_is_still_an_outcome_after_a_crash():
    async def observe(error: ExceptionEvent) -> None:
        pass

    story = {"1:start": {"Number": {"n": 0}}, "1:work fails": ["error"], "crashes": ["1:observe"]}
    trace = replay(one_step(abs).add_node(observe), story)
    assert (trace.status, trace.crashes) == ("failed", 1)


def test_a_child_process_is_not_overtaken_by_a_virtual_timeout():
    async def work(start: Number) -> StopEvent:
        child = await asyncio.create_subprocess_exec(sys.executable, "-S", "-c", "")
        return StopEvent(result=await child.wait())

    assert check(graph((work, {"timeout": 20})), faults=False, max_examples=2).statuses == {"completed": 2}


def test_inputs_lean_on_what_is_compared_and_not_on_other_large_numbers():
    class Order(StartEvent):
        coupon: str | None = None
        country: str = "CH"
        count: int

    async def price(order: Order) -> StopEvent:
        return StopEvent(result=86400 // (order.coupon != "WELCOME" or order.country != "DE"))

    async def wait(order: Order) -> StopEvent:
        await asyncio.sleep(86400)
        return StopEvent(result=len(range(order.count)))

    found = violation(graph(price))
    assert "Order(coupon='WELCOME', country='DE', count=0)" in str(found)
    check(graph(wait), invariants=[lambda trace: trace.events[0].count.bit_length() < 10], **FEW)


def test_an_answer_that_is_not_plainly_a_yes_or_a_no_must_be_explained():
    class Verdict(ControlEvent):
        rejected: bool

    async def ask(start: Number) -> InputRequest[Verdict]:
        return InputRequest[Verdict]()

    async def pay(verdict: Verdict) -> StopEvent:
        return StopEvent()

    with pytest.raises(CheckError, match="which Verdict is a yes"):
        check(graph(ask, pay), invariants=[approved("pay")])
    assert "rejected=True" in str(violation(graph(ask, pay), invariants=[approved("pay", by=lambda v: not v.rejected)]))


def test_a_finished_node_that_runs_again_is_noticed(monkeypatch):
    start = Scheduler.start

    async def forgetful(self, ready, timed=0.0):
        await start(self, ready, timed)
        for each in ready:
            each.active = True
        await start(Scheduler(self.run, self.machine, self.journal), ready, timed)

    monkeypatch.setattr(Scheduler, "start", forgetful)
    assert violation(one_step(abs)).kind == "repeated"


@pytest.mark.parametrize(
    ("fake", "results"),
    [
        (lambda start: StopEvent(result=start.n * 0), {0}),
        (lambda anything: StopEvent(result=anything.n * 0), {0}),
        (StopEvent(result=1), {1}),
        (st.sampled_from([StopEvent(result=1), StopEvent(result=2)]), {1, 2}),
    ],
)
def test_a_fake_stands_in_for_a_step(fake, results):
    seen = set()
    report = check(
        one_step(lambda n: 1 // 0),
        fakes={"work": fake},
        invariants=[lambda trace: seen.add(trace.output.result)],
        faults=False,
        **FEW,
    )
    assert (seen, report.faked, report.real) == (results, ["work"], [])


def test_an_ellipsis_generates_what_a_step_may_return():
    async def fetch(start: Number) -> list[A] | StopEvent:
        raise AssertionError

    async def first(items: list[A]) -> StopEvent:
        return StopEvent(result=items[0].n)

    assert violation(graph(fetch, first), fakes={"fetch": ...}).trace.steps[1] == "fetch returns []."


def branching():
    async def sort(start: Number) -> A | B:
        return A(n=start.n) if start.n else B()

    async def usual(a: A) -> StopEvent:
        return StopEvent()

    async def rare(b: B) -> StopEvent:
        return StopEvent()

    return graph(sort, usual, rare)


def test_what_was_missed_is_reported_and_can_be_drawn():
    report = check(branching(), inputs=[{"n": 1}, {"n": 2}], **FEW)
    assert report.missed_nodes == ["rare"]
    assert report.missed_edges == [("sort", "rare", "B"), ("rare", "__end__", "StopEvent")]
    assert report.edge_coverage == 0.6
    assert "Missed edges: sort -B-> rare, rare -StopEvent-> END" in str(report)
    assert to_mermaid(report.graph, coverage=report).count("linkStyle 2,4 stroke:#dc2626") == 1


def test_the_search_is_steered_to_the_end_of_a_long_chain_of_right_answers():
    async def ask(event: Number | A) -> InputRequest[Decision]:
        return InputRequest[Decision]()

    builder = graph()
    for number in range(12):
        builder.add_node(ask, f"ask{number}")

    async def passed(decision: Decision) -> A | StopEvent:
        return A() if decision.approved else StopEvent()

    builder.add_edge("__start__", "ask0")
    for number in range(12):
        builder.add_node(passed, f"gate{number}").add_edge(f"ask{number}.input", f"gate{number}")
        builder.add_edge(f"gate{number}", f"ask{number + 1}" if number < 11 else "ask0", on=A)
    assert check(builder, faults=False, crashes=False).edge_coverage == 1.0


def test_an_invariant_that_was_never_exercised_is_reported():
    def rare_is_zero(trace):
        assert all(each.args["b"].n == 0 for each in trace.calls("rare"))

    with pytest.warns(NotExercised) as warned:
        report = check(branching(), Number(n=1), [before("sort", "rare"), rare_is_zero, at_most("usual", 1)], **FEW)
    assert report.unexercised == ["before('sort', 'rare')", "rare_is_zero"]
    assert len(warned) == 2


def test_a_call_has_its_arguments_outcome_and_idempotency_key():
    story = {"1:start": {"Number": {"n": 3}}, "1:sort fails": ["error"], "1:resumed after failure": True}
    trace = replay(branching(), story | {"2:start": {"Number": {"n": 0}}, "2:rare fails": ["error"]})
    first, second = trace.calls("sort")
    assert (first.args, first.result, first.attempts, first.turn) == ({"start": Number(n=3)}, A(n=3), 2, 1)
    assert first.idempotency_key != second.idempotency_key
    assert trace.calls("rare") == []
    assert [each.outcome for each in trace.calls("rare", unfinished=True)] == ["failed"]
    assert (trace.path, trace.status, trace.faults) == (["sort", "usual", "sort"], "failed", ["sort", "rare"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"invariants": [never("usul")]}, "no node 'usul'. Did you mean 'usual'"),
        ({"invariants": [at_most("usual", 1, per="m")]}, "no argument or field 'm'"),
        ({"invariants": ["usual"]}, "a function of the trace"),
        ({"fakes": {"srot": None}}, "Did you mean 'sort'"),
        ({"real_tools": ["sort"]}, "steps always run"),
        ({"inputs": [{"m": 1}]}, "cannot start a run"),
        ({"strategies": {"Number.n": 3}}, "not a Hypothesis strategy"),
        ({"store": "sqlite:///runs.db"}, "takes no store="),
        ({"turns": 0}, "above 0"),
        ({"inputs": [never("usual")]}, "pass the rules as invariants="),
        ({"allow": "KeyError"}, "takes exception classes"),
        ({"model": ["Hello."]}, "as in model=ScriptedModel"),
        ({"invariants": [lambda trace: target(1) and target(1)]}, "uses Hypothesis in a way"),
        ({"settings": {"max_examples": 5}}, "must be Hypothesis's"),
    ],
)
def test_a_test_that_cannot_be_run_says_why(options, message):
    with pytest.raises(CheckError, match=message):
        check(branching(), **options)


def test_a_misspelt_option_or_strategy_is_pointed_out():
    with pytest.raises(TypeError, match="Did you mean 'allow_races'"):
        check(branching(), allow_race=True)
    with pytest.warns(NotExercised, match="'Number.m' was never used"):
        check(branching(), strategies={"Number.m": st.just(1)}, **FEW)


class Handle:
    pass


class WithHandle(StartEvent):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    handle: Handle


class WithPath(StartEvent):
    folder: Path


class Account(ControlEvent):
    iban: str

    @field_validator("iban")
    @classmethod
    def _is_swiss(cls, iban):
        if len(iban) != 21 or not iban.startswith("CH"):
            raise ValueError("not an IBAN")
        return iban


class WithAccount(StartEvent):
    account: Account


def taking(kind):
    async def work(start: kind) -> StopEvent:
        return StopEvent()

    return graph(work)


@pytest.mark.parametrize(
    ("kind", "field"), [(WithHandle, "WithHandle.handle"), (WithPath, "WithPath.folder"), (WithAccount, "Account.iban")]
)
def test_a_field_that_cannot_be_generated_is_named_with_the_way_to_supply_it(kind, field):
    with pytest.raises(CannotGenerate) as refusal:
        check(taking(kind))
    assert f"cannot generate {field}:" in str(refusal.value)
    assert f'strategies={{"{field}": ' in str(refusal.value)


def test_a_supplied_strategy_fills_the_field_or_the_class():
    iban = "CH9300762011623852957"
    for strategies in ({"Account.iban": st.just(iban)}, {Account: st.just(Account(iban=iban))}):
        assert check(taking(WithAccount), strategies=strategies, **FEW).edge_coverage == 1.0


def test_inputs_may_be_any_iterable():
    report = check(branching(), (Number(n=n) for n in range(5)), None, real_tools=None, allow=None, **FEW)
    assert report.examples >= 5


def test_a_rule_names_a_node_by_its_function():
    async def work(start: Number) -> StopEvent:
        return StopEvent()

    found = violation(graph(work), invariants=[at_most(work, 1), never(work)])
    assert str(found).startswith("never('work') does not hold: work ran") and found.trace.calls(work)


def test_a_slip_in_a_predicate_keeps_its_traceback():
    found = violation(one_step(abs), invariants=[never("work", where=lambda call: call.args["m"])])
    assert isinstance(found.__cause__, KeyError)


def test_a_wait_cannot_be_faked_with_an_exception():
    async def ask(start: Number) -> InputRequest[Decision]:
        return InputRequest[Decision]()

    async def finish(answer: Decision) -> StopEvent:
        return StopEvent()

    with pytest.raises(CheckError, match="a wait cannot fail"):
        check(graph(ask, finish), fakes={"ask.input": KeyError})


def test_a_pass_that_tried_nothing_says_so_and_why():
    with pytest.warns(NotExercised, match="no story of flow was played"):
        check(one_step(abs), settings=settings(phases=[Phase.explicit]))
    with pytest.warns(NotExercised, match="came to its end. The usual failure: work: no key"):
        check(one_step(abs), fakes={"work": PermissionError("no key")}, **FEW)


def test_a_story_about_a_node_that_is_gone_is_pointed_out():
    story = {"1:start": {"Number": {"n": 0}}, "1:rare#2 fails": ["error"], "1:sorting fails": ["error"]}
    with pytest.warns(NotExercised, match="no node for '1:sorting fails'$"):
        replay(branching(), story)
