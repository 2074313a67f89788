"""How edges follow from annotations, stated edges and guards."""

from functools import partial
from typing import Annotated, Optional

import pytest

import graphflow
from graphflow import END, START, ControlEvent, GraphBuilder, InputRequest, StopEvent, UserMessageEvent
from tests.flows import A, B, C, Go, failure, flow


def edges(builder):
    return {(edge.source, edge.event, edge.target) for edge in builder.build().edges}


async def to_a(go: Go) -> A:
    return A(n=go.n)


async def add_one(a: A) -> A:
    return A(n=a.n + 1)


async def stop(a: A) -> StopEvent:
    return StopEvent(result=a.n)


def test_edges_follow_from_the_annotations():
    assert edges(flow(to_a, stop)) == {(START, Go, "to_a"), ("to_a", A, "stop")}


def test_a_graph_cannot_be_changed():
    graph = flow(to_a, stop).build()
    with pytest.raises(TypeError):
        graph.nodes["other"] = graph.nodes["stop"]
    with pytest.raises(AttributeError):
        graph.nodes["stop"].name = "other"


async def test_an_output_or_input_with_stated_edges_uses_only_those():
    builder = flow(to_a, (add_one, {"name": "one"}), (add_one, {"name": "two"}), stop)
    builder.add_edge(to_a, "one").add_edge("one", "two").add_edge("two", stop)
    result = await graphflow.run(builder, Go())
    assert (result.path, result.output.result) == (["to_a", "one", "two", "stop"], 2)


async def test_without_autowire_only_stated_edges_exist_and_any_event_may_start():
    builder = GraphBuilder("table", autowire=False).add_node(add_one).add_node(stop)
    builder.add_edge(START, "add_one").add_edge("add_one", "stop")
    assert (await graphflow.run(builder, A(n=4))).output.result == 5


class Animal(ControlEvent): ...


class Cat(Animal): ...


class Kitten(Cat): ...


@pytest.mark.parametrize(("sent", "path"), [(Animal(), {"any"}), (Cat(), {"any", "cats"}), (Kitten(), {"any", "cats"})])
async def test_an_edge_to_a_subclass_is_taken_when_the_event_is_one(sent, path):
    async def send(go: Go) -> Animal:
        return sent

    async def cats(cat: Cat) -> None: ...

    async def any(animal: Animal) -> StopEvent:
        return StopEvent()

    assert set((await graphflow.run(flow(send, cats, any), Go())).path) == {"send", *path}


async def test_an_event_that_no_edge_takes_fails_its_node():
    async def send(go: Go) -> Animal:
        return Animal()

    async def cats(cat: Cat) -> StopEvent: ...

    assert "no edge takes" in str(await failure(graphflow.run(flow(send, cats), Go())))


def guarded(otherwise=True):
    async def note(a: A) -> None: ...

    builder = flow(to_a, (stop, {"name": "zero"}), (note, {"name": "small"}), (stop, {"name": "rest"}))
    builder.add_edge("to_a", "zero", when={"n": 0}).add_edge("to_a", "small", when=lambda a: a.n < 1)
    return builder.add_edge("to_a", "rest", **({"otherwise": True} if otherwise else {"when": {"n": 1}}))


@pytest.mark.parametrize(("n", "path"), [(0, {"zero", "small"}), (5, {"rest"})])
async def test_every_matching_guard_is_taken_and_otherwise_only_if_none_was(n, path):
    assert set((await graphflow.run(guarded(), Go(n=n))).path) == {"to_a", *path}


async def test_an_event_that_passes_no_guard_fails_its_node():
    error = await failure(graphflow.run(guarded(otherwise=False), Go(n=7)))
    assert error.node == "to_a"
    assert "none of its guards" in str(error)


async def test_two_matching_edges_to_one_node_deliver_once():
    seen = []

    async def note(a: A) -> None:
        seen.append(a)

    builder = flow(to_a, note, stop).add_edge("to_a", "stop")
    builder.add_edge("to_a", "note", when={"n": 0}).add_edge("to_a", "note", when=lambda a: True)
    await graphflow.run(builder, Go())
    assert len(seen) == 1


async def test_into_picks_between_parameters_of_one_type():
    async def minus(left: A, right: A) -> StopEvent:
        return StopEvent(result=left.n - right.n)

    builder = flow(to_a, add_one, minus).add_edge("to_a", "add_one")
    builder.add_edge("add_one", "minus", into="left").add_edge("to_a", "minus", into="right")
    assert (await graphflow.run(builder, Go(n=9))).output.result == 1


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (None, "None"),
        ("text", "str"),
        (C(), "C"),
        (A, "the class A"),
        ([A(), C()], "list[A | C]"),
        ((A(), A()), "tuple[A, A]"),
        (B(), "B"),
    ],
)
async def test_returning_what_the_annotation_does_not_allow_fails_the_node(value, named):
    async def wrong(go: Go) -> A | list[A] | tuple[A, B]:
        return value

    async def sink(b: B) -> None: ...

    error = await failure(graphflow.run(flow(wrong, stop, sink), Go()))
    assert f"it returned {named}" in str(error)
    assert "allows only A | list[A] | tuple[A, B]" in str(error)
    assert "test_wiring.py:" in str(error)


async def test_a_tuple_may_hold_lists_and_optional_events():
    async def send(go: Go) -> tuple[list[A], B | None]:
        return [A(n=1), A(n=2)], None

    async def gather(items: list[A], b: B | None) -> StopEvent:
        return StopEvent(result=[[a.n for a in items], b])

    assert (await graphflow.run(flow(send, gather), Go())).output.result == [[1, 2], None]


async def test_annotations_may_be_postponed_local_annotated_and_optional():
    class Local(ControlEvent): ...

    async def first(go: "Annotated[Go, 'note']") -> "Local":
        return Local()

    async def second(local: "Optional[Local]", go: Go) -> "StopEvent":  # noqa: UP045
        return StopEvent(result=local is not None)

    assert (await graphflow.run(flow(first, second), Go())).output.result is True


async def test_partials_methods_callable_objects_and_positional_parameters_are_nodes():
    async def scale(factor: int, go: Go) -> A:
        return A(n=go.n * factor)

    class Steps:
        async def shift(self, a: A, /) -> B:
            return B(n=a.n + 1)

        def __call__(self, b: B) -> StopEvent:
            return StopEvent(result=b.n)

    result = await graphflow.run(flow(partial(scale, 3), Steps().shift, Steps()), Go(n=2))
    assert (result.path, result.output.result) == (["scale", "shift", "Steps"], 7)


def test_a_request_is_followed_by_its_own_human_node():
    class Ask(InputRequest[A]): ...

    async def ask(go: Go) -> Ask: ...

    builder = flow(ask, stop)
    assert builder.build().nodes["ask.input"].kind == "human"
    assert edges(builder) == {(START, Go, "ask"), ("ask", Ask, "ask.input"), ("ask.input", A, "stop")}


def inner():
    async def echo(message: UserMessageEvent) -> StopEvent:
        return StopEvent(final_message=message.text.upper())

    return flow(echo, name="inner")


async def test_a_subgraphs_stop_ends_the_outer_graph_only_if_no_node_takes_it():
    async def after(done: StopEvent) -> StopEvent:
        return StopEvent(final_message=f"{done.final_message}!")

    assert (await graphflow.run(flow(inner()), "hi")).text == "HI"
    result = await graphflow.run(flow(inner(), after), "hi")
    assert (result.text, result.path) == ("HI!", ["inner/echo", "inner", "after"])


async def test_a_guard_may_send_a_subgraphs_stop_onward_or_to_the_end():
    async def again(done: StopEvent) -> StopEvent:
        return StopEvent(final_message="again")

    builder = flow(inner(), again).add_edge("inner", "again", when={"final_message": "X"})
    builder.add_edge("inner", END, otherwise=True)
    assert [(await graphflow.run(builder, text)).text for text in "xy"] == ["again", "Y"]


async def test_adapters_let_one_subgraph_serve_each_item():
    async def items(go: Go) -> list[A]:
        return [A(n=n) for n in range(3)]

    def ask(a: A) -> str:
        return "x" * a.n

    async def read(done: StopEvent, a: A) -> B:
        return B(n=a.n * 10 + len(done.final_message))

    async def gather(results: list[B]) -> StopEvent:
        return StopEvent(result=[b.n for b in results])

    builder = flow(items, (inner(), {"input": ask, "output": read}), gather)
    assert (await graphflow.run(builder, Go())).output.result == [0, 11, 22]


def test_to_networkx_expands_subgraphs():
    async def after(done: StopEvent) -> StopEvent: ...

    graph = flow(inner(), after).build().to_networkx()
    assert dict(graph.nodes(data="kind")) == {
        START: "control",
        "inner": "subgraph",
        "inner/echo": "step",
        "after": "step",
    }
    assert set(graph.edges(data="event")) == {
        (START, "inner", UserMessageEvent),
        ("inner", "inner/echo", UserMessageEvent),
        ("inner/echo", "after", StopEvent),
    }


async def test_what_a_partial_binds_is_neither_injected_nor_an_input():
    class Database: ...

    replica = Database()

    async def query(go: Go, database: Database, fallback: A) -> StopEvent:
        return StopEvent(result=[database is replica, fallback.n])

    bound = flow(partial(query, database=replica, fallback=A(n=7)))
    assert (await graphflow.run(bound, Go(), resources={Database: Database()})).output.result == [True, 7]


async def test_an_event_parameter_whose_default_is_none_is_optional():
    async def route(go: Go) -> tuple[A, B | None]:
        return A(), None

    async def join(a: A, b: B = None) -> StopEvent:
        return StopEvent(result=b is None)

    assert (await graphflow.run(flow(route, join), Go())).output.result is True
