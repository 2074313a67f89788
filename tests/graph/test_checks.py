"""What compiling refuses, and how it says so."""

from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, SecretStr

import graphflow
from graphflow import (
    START,
    ChunkEvent,
    CompileError,
    ControlEvent,
    ExceptionEvent,
    GraphBuilder,
    InputRequest,
    StopEvent,
)
from tests.flows import A, B, C, Go, flow, problems


async def begin(go: Go) -> A: ...


async def end(a: A) -> StopEvent: ...


def only(builder):
    (problem,) = problems(builder)
    return f"{problem.message} {problem.fix}"


def test_every_problem_is_listed_with_its_line_and_a_fix():
    async def stray(go: Go) -> B: ...

    async def hungry(c: C) -> StopEvent: ...

    with pytest.raises(CompileError) as caught:
        flow(begin, end, stray, hungry, name="Digest").build()
    lines = str(caught.value).splitlines()
    assert lines[0] == "2 problems in Digest"
    assert f"test_checks.py:{stray.__code__.co_firstlineno}  stray sends B, which nothing receives." in lines[1]
    assert lines[2].strip() == "Add a node that takes B, or stop sending it."
    assert f"test_checks.py:{hungry.__code__.co_firstlineno}  hungry takes c: C, which nothing sends" in lines[3]


def test_no_start():
    assert "flow has no start" in problems(flow(end))[0].message
    assert "has no start" in only(flow())


def test_a_node_that_cannot_be_reached():
    async def ping(b: B) -> C | None: ...

    async def pong(c: C) -> B: ...

    assert [p.message for p in problems(flow(begin, end, ping, pong))] == [
        "ping cannot be reached from the start.",
        "pong cannot be reached from the start.",
    ]


async def spin(a: A) -> B: ...


async def back(b: B) -> A: ...


def test_a_loop_with_no_way_out():
    assert "loop with no way out (spin, back)" in only(flow(begin, spin, back))


def test_a_loop_may_end_by_none_by_a_side_branch_or_by_a_handled_limit():
    async def maybe(b: B) -> A | None: ...

    async def watch(b: B) -> StopEvent | None: ...

    async def give_up(error: ExceptionEvent) -> StopEvent: ...

    for nodes in [(spin, maybe), (spin, back, watch), ((spin, {"max_executions": 3}), back, give_up)]:
        assert "spin" in flow(begin, *nodes).build().nodes


def test_a_duplicate_name():
    assert "begin is a duplicate name" in only(flow(begin, end, (end, {"name": "begin"})))


def test_an_unknown_name_suggests_the_nearest():
    async def rescue(error: ExceptionEvent) -> StopEvent: ...

    assert "Did you mean 'begin'?" in only(flow(begin, end).add_edge("begn", "end"))
    assert "Did you mean 'end'?" in only(flow(begin, end, (rescue, {"handles": ["ned"]})))
    assert "Did you mean 'timeout'?" in only(flow(begin, (end, {"timeuot": 3})))
    assert "not a field of A" in only(flow(begin, end).add_edge("begin", "end", when={"m": 1}))


def test_a_stated_edge_must_fit_and_be_clear():
    async def both(go: Go) -> A | B: ...

    async def either(event: A | B) -> StopEvent: ...

    assert "on=A" in only(flow(both, either).add_edge("both", "either"))
    assert "cannot carry" in only(flow(begin, end).add_edge("end", "begin"))


def test_with_autowire_off_a_missing_edge_is_named():
    builder = GraphBuilder("table", autowire=False).add_node(begin).add_node(end).add_edge(START, "begin")
    assert all("add_edge('begin', 'end')" in problem.fix for problem in problems(builder))


async def unannotated(a) -> StopEvent: ...


async def takes_text(a: A, text: str) -> StopEvent: ...


async def takes_optional_list(a: list[A] | None) -> StopEvent: ...


async def returns_text(a: A) -> str: ...


async def returns_chunk(a: A) -> ChunkEvent: ...


async def misspelt(a: "Aa") -> StopEvent: ...  # noqa: F821


async def generates(a: A) -> StopEvent:
    yield


async def asks_nothing(a: A) -> InputRequest: ...


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (unannotated, "no annotation on its parameter 'a'"),
        (takes_text, "takes text: str"),
        (takes_optional_list, "list[A] | None"),
        (returns_text, "returns str"),
        (returns_chunk, "EventDisplayer"),
        (misspelt, "'Aa' is not defined"),
        (generates, "is a generator"),
        (asks_nothing, "InputRequest[Approval]"),
    ],
)
def test_a_wrong_annotation_is_one_problem_at_its_function(node, words):
    assert words in only(flow(begin, node))
    assert problems(flow(begin, node))[0].source.line == node.__code__.co_firstlineno


@pytest.mark.parametrize(
    "options",
    [{"retry": 0}, {"timeout": -1}, {"concurrency": 1.5}, {"max_failures": 2}, {"rate": 5}, {"stop_on_error": "no"}],
)
def test_a_bad_option(options):
    assert "bad option" in only(flow(begin, (end, options)))


def test_retry_on_a_subgraph_is_refused():
    assert "side effects" in only(flow((flow(begin, end, name="inner"), {"retry": 2})))


def test_a_subgraphs_problems_are_listed_with_the_outer_ones():
    found = problems(flow(flow(begin, name="inner"), returns_text))
    assert {problem.node for problem in found} == {"begin", "returns_text"}


def test_an_adapter_must_fit_its_subgraph():
    def wrong_input(go: Go) -> B: ...

    def wrong_output(done: StopEvent, c: C) -> StopEvent: ...

    inner = flow(begin, end, name="inner")
    assert "Return Go" in only(flow((inner, {"input": wrong_input})))
    assert "takes C, which the node is not given" in only(flow((inner, {"output": wrong_output})))


def test_a_secret_in_an_event_is_refused():
    class Login(BaseModel):
        password: SecretStr | None

    class Leak(ControlEvent):
        logins: list[Login]

    async def send(go: Go) -> Leak: ...

    async def take(leak: Leak) -> StopEvent: ...

    assert "Leak.logins.password" in only(flow(send, take))


def test_a_flow_that_contains_itself_or_nests_too_deep_is_refused():
    builder = flow()
    assert "contains itself" in only(builder.add_node(builder))
    graph = flow(begin, end).build()
    with pytest.raises(CompileError, match="more than 64 deep"):
        for _ in range(70):
            graph = flow(graph).build()


def test_only_flows_compile():
    with pytest.raises(TypeError, match="not a flow"):
        graphflow.compile(begin)


class Team(Enum):
    BILLING = "billing"


class Case(ControlEvent):
    team: Team = Team.BILLING
    level: Literal["low", "high"] | None = None
    topic: str = ""
    size: float = 0
    urgent: bool = False


def guarded_by(when):
    async def triage(go: Go) -> Case: ...

    async def answer(case: Case) -> StopEvent: ...

    return flow(triage, answer).add_edge("triage", "answer", when=when)


@pytest.mark.parametrize(
    "when", [{"team": "billing"}, {"level": "hihg"}, {"topic": ["a", "b"]}, {"size": "1"}, {"urgent": "true"}]
)
def test_a_field_guard_that_can_never_pass_is_refused(when):
    (problem,) = problems(guarded_by(when))
    assert "can never pass" in problem.message


def test_a_field_guard_may_have_any_value_that_the_field_can_equal():
    graphflow.compile(guarded_by({"team": Team.BILLING, "level": None, "topic": "a", "size": 1, "urgent": True}))


def test_an_edge_cannot_be_given_a_function_that_is_two_nodes():
    async def end(a: A) -> StopEvent: ...

    builder = flow(begin, (end, {"name": "one"}), (end, {"name": "two"})).add_edge(begin, end).add_edge(begin, "two")
    (problem,) = problems(builder)
    assert "added as one and two" in problem.message


def test_two_parameters_that_types_alone_cannot_tell_apart_are_refused():
    async def pro(go: Go) -> A: ...

    async def con(go: Go) -> A: ...

    async def judge(first: A, second: A | None) -> StopEvent: ...

    (problem,) = problems(flow(pro, con, judge))
    assert problem.message == "judge would get the same A for first and for second." and "into=" in problem.fix
    flow(pro, con, judge).add_edge("pro", "judge", into="first").add_edge("con", "judge", into="second").build()


async def test_a_guard_that_cannot_decide_is_refused():
    async def send(go: Go) -> A:
        return A()

    async def take(a: A) -> StopEvent: ...

    (problem,) = problems(flow(send, take).add_edge("send", "take", when=lambda: True))
    assert "cannot be called with the event" in problem.message
    with pytest.raises(graphflow.RunError, match="returned a coroutine"):
        await graphflow.run(flow(send, take).add_edge("send", "take", when=lambda a: take(a)), Go())
