"""pydantic-graph, and pydantic-ai (imported only there) for `agent`."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import workloads as w
from pydantic_graph import (
    BaseNode,
    End,
    Graph,
    GraphBuilder,
    GraphRunContext,
    StepContext,
    reduce_sum,
)

os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
Context = StepContext[None, None, int]


def new_builder(input_type: type = int) -> GraphBuilder:
    return GraphBuilder(name="bench", input_type=input_type, output_type=int, auto_instrument=False)


async def increment(ctx: Context) -> int:
    return ctx.inputs + 1


async def sleep_and_increment(ctx: Context) -> int:
    await asyncio.sleep(w.CONCURRENT_SLEEP)
    return ctx.inputs + 1


def linear(length: int, node: Callable[[Context], Awaitable[int]]) -> Graph:
    g = new_builder()
    steps = [g.step(node, node_id=f"n{i}") for i in range(length)]
    for source, target in pairwise([g.start_node, *steps, g.end_node]):
        g.add_edge(source, target)
    return g.build()


@dataclass
class Tick(BaseNode[None, int, int]):
    value: int

    async def run(self, ctx: GraphRunContext[None, int]) -> "Tick | End[int]":
        value = self.value + 1
        return Tick(value) if value < ctx.deps else End(value)


async def loop(n: int, tmp_dir: Path) -> w.Run:
    g = new_builder(Tick)
    g.add(g.node(Tick), g.edge_from(g.start_node).to(Tick))
    return partial(g.build().run, inputs=Tick(0), deps=n)


async def loop_decision(n: int, tmp_dir: Path) -> w.Run:
    g = new_builder()
    tick = g.step(increment)
    again = g.match(int, matches=lambda value: value < n).to(tick)
    decision = g.decision().branch(again).branch(g.match(int).to(g.end_node))
    g.add(g.edge_from(g.start_node).to(tick), g.edge_from(tick).to(decision))
    return partial(g.build().run, inputs=0)


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(partial(linear(w.CHAIN_NODES, increment).run, inputs=0), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    g = new_builder()

    @g.step
    async def emit(ctx: Context) -> list[int]:
        return list(range(ctx.inputs))

    @g.step
    async def double(ctx: Context) -> int:
        return 2 * ctx.inputs

    join = g.join(reduce_sum, initial=0)
    g.add_edge(g.start_node, emit)
    g.add_mapping_edge(emit, double)
    g.add_edge(double, join)
    g.add_edge(join, g.end_node)
    return partial(g.build().run, inputs=n)


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    graph = linear(w.CONCURRENT_NODES, sleep_and_increment)
    return w.simultaneously(partial(graph.run, inputs=0), n)


async def agent(n: int, tmp_dir: Path) -> w.Run:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import AgentInfo, FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def add_one(value: int) -> int:
        """Add one to a number."""
        return value + 1

    async def model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        done = len(messages) // 2
        if done < n:
            part = ToolCallPart("add_one", {"value": done}, f"c{done}")
        else:
            part = TextPart(str(messages[-1].parts[0].content))
        # Without usage, FunctionModel would estimate it from the whole history.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1))

    counter = Agent(FunctionModel(model), name="counter", tools=[add_one])
    limits = UsageLimits(request_limit=None)

    async def run() -> int:
        return int((await counter.run("count", usage_limits=limits)).output)

    return run


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n, increment).nodes) - 2  # less the start and end nodes

    return run


async def cold(n: int, tmp_dir: Path) -> w.Run:
    return partial(linear(n, increment).run, inputs=0)


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "loop:decision": loop_decision,
            "chain": chain,
            "fanout": fanout,
            "concurrent": concurrent,
            "agent": agent,
            "build": build,
            "cold": cold,
        }
    )
