"""graphflow, through its public API, with the journal and every check on.

Only the limits that would cut a workload short are lifted, as they are for the peers.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import workloads as w

import graphflow
from graphflow import START, ControlEvent, Graph, GraphBuilder, Runner, StopEvent, ThreadContext, Workflow, step


class Count(ControlEvent):
    value: int


class Size(graphflow.StartEvent):
    n: int


class Item(ControlEvent):
    value: int


class Doubled(ControlEvent):
    value: int


class Done(StopEvent):
    value: int


async def increment(count: Count) -> Count:
    return Count(value=count.value + 1)


async def finish(count: Count) -> Done:
    return Done(value=count.value + 1)


async def sleep_and_increment(count: Count) -> Count:
    await asyncio.sleep(w.CONCURRENT_SLEEP)
    return Count(value=count.value + 1)


async def sleep_and_finish(count: Count) -> Done:
    await asyncio.sleep(w.CONCURRENT_SLEEP)
    return Done(value=count.value + 1)


def linear(length: int, node: Callable[..., Any] = increment, last: Callable[..., Any] = finish) -> Graph:
    builder = GraphBuilder("linear")
    names = [f"n{index}" for index in range(length)]
    for name in names:
        builder.add_node(last if name is names[-1] else node, name)
    for source, target in pairwise([START, *names]):
        builder.add_edge(source, target)
    return builder.build()


def cycle(tick: Callable[..., Any]) -> Graph:
    return GraphBuilder("cycle").add_node(tick, "tick").add_edge(START, "tick").add_edge("tick", "tick").build()


async def runner(flow: Any, start: Callable[[], Any] = lambda: Count(value=0), **options: Any) -> w.Run:
    opened = await w.RESOURCES.enter_async_context(Runner(flow, max_steps=None, **options))
    await opened.pending()  # connects to the store, which the peers also do untimed

    async def run() -> int:
        return (await opened.run(start())).output.value

    return run


def counter(n: int) -> Callable[[Count], Awaitable[Count | Done]]:
    async def tick(count: Count) -> Count | Done:
        value = count.value + 1
        return Count(value=value) if value < n else Done(value=value)

    return tick


async def loop(n: int, tmp_dir: Path) -> w.Run:
    return await runner(cycle(counter(n)))


async def loop_of_steps(n: int, tmp_dir: Path) -> w.Run:
    class Loop(Workflow):
        @step
        async def tick(self, event: Size | Count) -> Count | Done:
            value = event.value + 1 if type(event) is Count else 1
            return Count(value=value) if value < n else Done(value=value)

    return await runner(Loop, lambda: Size(n=n))


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(await runner(linear(w.CHAIN_NODES)), n)


async def chain_without_a_runner(n: int, tmp_dir: Path) -> w.Run:
    graph = linear(w.CHAIN_NODES)

    async def once() -> int:
        return (await graphflow.run(graph, Count(value=0))).output.value

    return w.sequentially(once, n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    async def emit(size: Size) -> list[Item]:
        return [Item(value=value) for value in range(size.n)]

    async def double(item: Item) -> Doubled:
        return Doubled(value=2 * item.value)

    async def join(results: list[Doubled]) -> Done:
        return Done(value=sum(result.value for result in results))

    return await runner(GraphBuilder("fanout").add_node(emit).add_node(double).add_node(join), lambda: Size(n=n))


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    return w.simultaneously(await runner(linear(w.CONCURRENT_NODES, sleep_and_increment, sleep_and_finish)), n)


async def agent(n: int, tmp_dir: Path) -> w.Run:
    from graphflow import Agent, LlmRequest
    from graphflow.testing import ScriptedModel, call

    async def add_one(value: int) -> int:
        """Add one to a number."""
        return value + 1

    def reply(request: LlmRequest) -> Any:
        done = len(request.contents) // 2
        if done < n:
            return call("add_one", value=done)
        return str(request.contents[-1].parts[0].function_response.response["result"])

    model = ScriptedModel([reply] * (n + 1))
    flow = Agent(name="counter", model=model, instruction="Count.", tools=[add_one])
    opened = await w.RESOURCES.enter_async_context(Runner(flow, max_steps=None, max_model_calls=None))

    async def run() -> int:
        model.requests.clear()
        return int((await opened.run("count")).text)

    return run


async def durable(n: int, tmp_dir: Path, *, chat: bool = False) -> w.Run:
    async def say(count: Count, thread: ThreadContext) -> Count | Done:
        value = count.value + 1
        await thread.update("history", lambda history: [*history, w.message(value)], [])
        return Count(value=value) if value < n else Done(value=len(await thread.get("history")))

    return await runner(cycle(say if chat else counter(n)), store=f"sqlite:///{tmp_dir / 'runs.db'}")


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n).nodes)

    return run


async def cold(n: int, tmp_dir: Path) -> w.Run:
    return await runner(linear(n))


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "loop:steps": loop_of_steps,
            "chain": chain,
            "chain:no_runner": chain_without_a_runner,
            "fanout": fanout,
            "concurrent": concurrent,
            "agent": agent,
            "durable": durable,
            "durable_chat": partial(durable, chat=True),
            "build": build,
            "cold": cold,
        }
    )
