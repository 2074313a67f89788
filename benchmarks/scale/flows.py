"""The flows that the workloads run. Their nodes do next to nothing, so that what is timed is graphflow."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from graphflow import (
    START,
    ControlEvent,
    ExceptionEvent,
    GraphBuilder,
    InputRequest,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)


class Size(StartEvent):
    n: int


class Count(ControlEvent):
    value: int
    n: int = 0


class Left(ControlEvent):
    value: int
    n: int


class Right(ControlEvent):
    value: int


class Item(StartEvent):
    value: int


class Doubled(ControlEvent):
    value: int


class Done(StopEvent):
    value: int


class Answer(ControlEvent):
    value: int


def events(prefix: str, n: int) -> list[type[ControlEvent]]:
    return [type(f"{prefix}{index}", (Count,), {"__module__": __name__}) for index in range(n)]


async def begin(size: Size) -> Count:
    return Count(value=0, n=size.n)


async def increment(count: Count) -> Count:
    return Count(value=count.value + 1)


async def finish(count: Count) -> StopEvent:
    return StopEvent(result=count.value)


def chain(n: int, node: Callable[..., Any] = increment) -> GraphBuilder:
    builder = GraphBuilder("chain").add_node(begin).add_node(finish)
    names = [f"n{index}" for index in range(n)]
    for name in names:
        builder.add_node(node, name)
    for source, target in pairwise([START, "begin", *names, "finish"]):
        builder.add_edge(source, target)
    return builder


def chain_of_steps(types: list[type[ControlEvent]]) -> type[Workflow]:
    """Wired by type alone, so each step has an event class of its own."""

    def link(taken: type[ControlEvent], sent: type[ControlEvent]) -> Any:
        async def method(self: Workflow, event: taken) -> sent:
            return sent() if sent is StopEvent else sent(value=1)

        return step(method)

    links = enumerate(pairwise([Size, *types, StopEvent]))
    return type("Chain", (Workflow,), {f"n{index}": link(*ends) for index, ends in links})


async def left(count: Count) -> Left:
    return Left(value=count.value, n=count.n)


async def right(count: Count) -> Right:
    return Right(value=1)


def diamonds(n: int) -> GraphBuilder:
    async def merge(left: Left, right: Right) -> Count:
        return Count(value=left.value + right.value)

    builder, last = GraphBuilder("diamonds", autowire=False).add_node(begin).add_edge(START, "begin"), "begin"
    for index in range(n):
        builder.add_node(merge, f"merge{index}")
        for side in (left, right):
            name = f"{side.__name__}{index}"
            builder.add_node(side, name).add_edge(last, name).add_edge(name, f"merge{index}")
        last = f"merge{index}"
    return builder.add_node(finish).add_edge(last, "finish")


def loop() -> GraphBuilder:
    async def tick(count: Count) -> Count | StopEvent:
        value = count.value + 1
        return Count(value=value, n=count.n) if value < count.n else StopEvent(result=value)

    return GraphBuilder("loop").add_node(begin).add_node(tick).add_edge("begin", "tick").add_edge("tick", "tick")


def loop_with_a_join() -> GraphBuilder:
    """Three steps a round."""

    async def merge(left: Left, right: Right) -> Count | StopEvent:
        value = left.value + 3 * right.value
        return Count(value=value, n=left.n) if value < left.n else StopEvent(result=left.n)

    builder = GraphBuilder("joined", autowire=False).add_node(begin).add_node(merge).add_edge(START, "begin")
    for side in (left, right):
        builder.add_node(side).add_edge("begin", side).add_edge(side, merge).add_edge(merge, side)
    return builder


async def emit(size: Size) -> list[Item]:
    return [Item(value=value) for value in range(size.n)]


async def double(item: Item) -> Doubled:
    return Doubled(value=2 * item.value)


async def collect(results: list[Doubled]) -> StopEvent:
    return StopEvent(result=len(results))


def fanout(worker: Any = double, max_in_flight: int | None = None, **options: Any) -> GraphBuilder:
    builder = GraphBuilder("fanout").add_node(emit, max_in_flight=max_in_flight)
    return builder.add_node(worker, "work", **options).add_node(collect)


def fanout_with_a_handler() -> GraphBuilder:
    async def fragile(item: Item) -> Doubled:
        if item.value % 2:
            raise ValueError("odd")
        return Doubled(value=item.value)

    async def replace(failure: ExceptionEvent) -> Doubled:
        return Doubled(value=0)

    return fanout(fragile).add_node(replace, handles=["work"])


def fanout_of_subgraphs() -> GraphBuilder:
    async def count(results: list[Done]) -> StopEvent:
        return StopEvent(result=len(results))

    return GraphBuilder("fanout").add_node(emit).add_node(nested(0)).add_node(count)


def fanout_of_questions() -> GraphBuilder:
    async def ask(item: Item) -> InputRequest[Answer]:
        return InputRequest(prompt=f"Item {item.value}?")

    async def count(answers: list[Answer]) -> StopEvent:
        return StopEvent(result=len(answers))

    return GraphBuilder("questions").add_node(emit).add_node(ask).add_node(count)


def nested(depth: int) -> GraphBuilder:
    async def end(item: Item) -> Done:
        return Done(value=2 * item.value)

    flow = GraphBuilder("inner").add_node(end)
    for level in range(depth):
        flow = GraphBuilder(f"level{level}").add_node(flow, "down")
    return flow


class FanOut(Workflow):
    @step
    async def emit(self, size: Size) -> list[Item]:
        return await emit(size)

    @step
    async def work(self, item: Item) -> Doubled:
        return Doubled(value=2 * item.value)

    @step
    async def collect(self, results: list[Doubled]) -> StopEvent:
        return StopEvent(result=len(results))
