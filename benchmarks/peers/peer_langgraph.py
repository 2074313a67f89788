"""LangGraph. Imports that `cold` does not need are made inside the workloads."""

import asyncio
import operator
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

import workloads as w
from langgraph.channels import DeltaChannel
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
CONFIG = {"recursion_limit": 10**9}


def extend(history: list[str], writes: Sequence[list[str]]) -> list[str]:
    return history + [text for write in writes for text in write]


class Counter(TypedDict):
    value: int


class Total(TypedDict):
    total: Annotated[int, operator.add]
    value: int


class DeltaChat(Counter):
    history: Annotated[list[str], DeltaChannel(extend)]


class PlainChat(Counter):
    history: Annotated[list[str], operator.add]


async def increment(state: Counter) -> Counter:
    return {"value": state["value"] + 1}


async def sleep_and_increment(state: Counter) -> Counter:
    await asyncio.sleep(w.CONCURRENT_SLEEP)
    return {"value": state["value"] + 1}


def linear(length: int, node: Callable[[Counter], Awaitable[Counter]]) -> Any:
    builder = StateGraph(Counter).add_sequence([(f"n{i}", node) for i in range(length)])
    return builder.add_edge(START, "n0").compile()


def runner(graph: Any) -> w.Run:
    async def run() -> int:
        return (await graph.ainvoke({"value": 0}, CONFIG))["value"]

    return run


async def loop(n: int, tmp_dir: Path) -> w.Run:
    async def tick(state: Counter) -> Command:
        value = state["value"] + 1
        return Command(update={"value": value}, goto="tick" if value < n else END)

    return runner(StateGraph(Counter).add_node(tick).add_edge(START, "tick").compile())


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(runner(linear(w.CHAIN_NODES, increment)), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    async def emit(state: Total) -> Command:
        return Command(goto=[Send("double", item) for item in range(n)])

    async def double(item: int) -> dict[str, int]:
        return {"total": 2 * item}

    async def join(state: Total) -> Counter:
        return {"value": state["total"]}

    builder = StateGraph(Total).add_node(emit).add_node(double).add_node(join)
    return runner(builder.add_edge(START, "emit").add_edge("double", "join").compile())


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    return w.simultaneously(runner(linear(w.CONCURRENT_NODES, sleep_and_increment)), n)


async def agent(n: int, tmp_dir: Path) -> w.Run:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langgraph.prebuilt import ToolNode

    async def add_one(value: int) -> int:
        """Add one to a number."""
        return value + 1

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "scripted"

        def _generate(self, messages: list[BaseMessage], **_: Any) -> ChatResult:
            done = len(messages) // 2
            if done < n:
                call = {"name": "add_one", "args": {"value": done}, "id": f"c{done}"}
                reply = AIMessage("", tool_calls=[call])
            else:
                reply = AIMessage(messages[-1].content)
            return ChatResult(generations=[ChatGeneration(message=reply)])

        async def _agenerate(self, messages: list[BaseMessage], **_: Any) -> ChatResult:
            return self._generate(messages)

    scripted = Scripted()

    async def model(state: MessagesState) -> Command:
        reply = await scripted.ainvoke(state["messages"])
        goto = "tools" if reply.tool_calls else END
        return Command(update={"messages": [reply]}, goto=goto)

    builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([add_one]))
    graph = builder.add_edge(START, "model").add_edge("tools", "model").compile()

    async def run() -> int:
        state = await graph.ainvoke({"messages": [("user", "count")]}, CONFIG)
        return int(state["messages"][-1].content)

    return run


async def durable(n: int, tmp_dir: Path, *, schema: type = Counter, blocking: bool = False) -> w.Run:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    chat = schema is not Counter
    path = str(tmp_dir / "checkpoints.db")
    config = CONFIG | {"configurable": {"thread_id": "run"}}

    def tick(state: Any) -> Command:
        value = state["value"] + 1
        update = {"value": value} | ({"history": [w.message(value)]} if chat else {})
        return Command(update=update, goto="tick" if value < n else END)

    async def async_tick(state: Any) -> Command:
        return tick(state)

    if blocking:
        saver = w.RESOURCES.enter_context(SqliteSaver.from_conn_string(path))
        saver.setup()
    else:
        opening = AsyncSqliteSaver.from_conn_string(path)
        saver = await w.RESOURCES.enter_async_context(opening)
        await saver.setup()
    builder = StateGraph(schema).add_node("tick", tick if blocking else async_tick)
    graph = builder.add_edge(START, "tick").compile(checkpointer=saver)

    async def run() -> int:
        if blocking:
            state = graph.invoke({"value": 0}, config, durability="sync")
        else:
            state = await graph.ainvoke({"value": 0}, config, durability="sync")
        return len(state["history"]) if chat else state["value"]

    return run


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n, increment).builder.nodes)

    return run


async def cold(n: int, tmp_dir: Path) -> w.Run:
    return runner(linear(n, increment))


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "chain": chain,
            "fanout": fanout,
            "concurrent": concurrent,
            "agent": agent,
            "durable": partial(durable, blocking=True),
            "durable:async": durable,
            "durable_chat": partial(durable, schema=DeltaChat, blocking=True),
            "durable_chat:async": partial(durable, schema=DeltaChat),
            "durable_chat:plain": partial(durable, schema=PlainChat, blocking=True),
            "build": build,
            "cold": cold,
        }
    )
