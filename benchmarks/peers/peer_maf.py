"""Microsoft Agent Framework."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import workloads as w
from agent_framework import (
    Executor,
    FileCheckpointStorage,
    Workflow,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    handler,
)
from agent_framework.observability import disable_instrumentation

disable_instrumentation()
logging.getLogger("agent_framework").setLevel(logging.ERROR)  # self-loop warnings


class Increment(Executor):
    def __init__(self, name: str, sleep: float, *, last: bool) -> None:
        super().__init__(id=name)
        self.sleep, self.last = sleep, last

    @handler
    async def handle(self, value: int, ctx: WorkflowContext[int, int]) -> None:
        if self.sleep:
            await asyncio.sleep(self.sleep)
        await (ctx.yield_output if self.last else ctx.send_message)(value + 1)


def new_builder(first: Executor, last: Executor, **options: Any) -> WorkflowBuilder:
    return WorkflowBuilder(max_iterations=10**9, start_executor=first, output_from=[last], **options)


def linear(length: int, sleep: float = 0) -> Workflow:
    nodes = [Increment(f"n{i}", sleep, last=i == length - 1) for i in range(length)]
    return new_builder(nodes[0], nodes[-1]).add_chain(nodes).build()


def cycle(n: int, *, chat: bool = False, **options: Any) -> Workflow:
    @executor
    async def tick(value: int, ctx: WorkflowContext[int, int]) -> None:
        value += 1
        if chat:
            history = [*ctx.get_state("history", []), w.message(value)]
            ctx.set_state("history", history)
            value = len(history)
        await (ctx.send_message if value < n else ctx.yield_output)(value)

    return new_builder(tick, tick, **options).add_edge(tick, tick).build()


async def output(workflow: Workflow) -> int:
    return (await workflow.run(0)).get_outputs()[0]


async def loop(n: int, tmp_dir: Path) -> w.Run:
    return partial(output, cycle(n))


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(partial(output, linear(w.CHAIN_NODES)), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    """One message per item to one worker; fan-out edges would need n workers."""
    results: list[int] = []

    @executor
    async def emit(value: int, ctx: WorkflowContext[int]) -> None:
        results.clear()
        for item in range(n):
            await ctx.send_message(item)

    @executor
    async def double(item: int, ctx: WorkflowContext[int]) -> None:
        await ctx.send_message(2 * item)

    @executor
    async def join(item: int, ctx: WorkflowContext[int, int]) -> None:
        results.append(item)
        if len(results) == n:
            await ctx.yield_output(sum(results))

    builder = new_builder(emit, join).add_chain([emit, double, join])
    return partial(output, builder.build())


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    """A Workflow allows one run at a time, so n are built here, untimed."""
    workflows = [linear(w.CONCURRENT_NODES, w.CONCURRENT_SLEEP) for _ in range(n)]

    async def run() -> int:
        return sum(await asyncio.gather(*map(output, workflows)))

    return run


async def agent(n: int, tmp_dir: Path) -> w.Run:
    from agent_framework import (
        Agent,
        BaseChatClient,
        ChatResponse,
        Content,
        FunctionInvocationLayer,
        Message,
        tool,
    )

    @tool
    async def add_one(value: int) -> int:
        """Add one to a number."""
        return value + 1

    class Scripted(FunctionInvocationLayer, BaseChatClient):
        async def _inner_get_response(self, *, messages: Sequence[Message], **_: Any) -> ChatResponse:
            done = len(messages) // 2
            if done < n:
                content = Content.from_function_call(f"c{done}", "add_one", arguments={"value": done})
            else:
                content = Content.from_text(str(messages[-1].contents[0].result))
            return ChatResponse(messages=[Message("assistant", [content])])

    client = Scripted(function_invocation_configuration={"max_iterations": n + 1})
    counter = Agent(client, tools=[add_one])

    async def run() -> int:
        return int((await counter.run("count")).text)

    return run


async def durable(n: int, tmp_dir: Path, *, chat: bool = False) -> w.Run:
    storage = FileCheckpointStorage(tmp_dir)
    return partial(output, cycle(n, chat=chat, checkpoint_storage=storage))


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n).get_executors_list())

    return run


async def cold(n: int, tmp_dir: Path) -> w.Run:
    return partial(output, linear(n))


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "chain": chain,
            "fanout": fanout,
            "concurrent": concurrent,
            "agent": agent,
            "durable": durable,
            "durable_chat": partial(durable, chat=True),
            "build": build,
            "cold": cold,
        }
    )
