"""Apache Burr. The graph is shared; an Application is one run, so it is timed."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import workloads as w
from burr.core import ApplicationBuilder, Condition, State, action
from burr.core.graph import Graph, GraphBuilder
from burr.core.persistence import SQLitePersister


@action(reads=["value"], writes=["value"])
async def increment(state: State) -> State:
    return state.update(value=state["value"] + 1)


@action(reads=["value"], writes=["value"])
async def sleep_and_increment(state: State) -> State:
    await asyncio.sleep(w.CONCURRENT_SLEEP)
    return state.update(value=state["value"] + 1)


@action(reads=["value", "history"], writes=["value", "history"])
async def say(state: State) -> State:
    value = state["value"] + 1
    return state.update(value=value).append(history=w.message(value))


@action(reads=["value"], writes=["value"])
async def double(state: State) -> State:
    return state.update(value=2 * state["value"])


@action(reads=[], writes=[])
async def done(state: State) -> State:
    return state


def linear(length: int, node: Callable[..., Any]) -> Graph:
    actions = {f"n{i}": node for i in range(length)}
    builder = GraphBuilder().with_actions(**actions)
    return builder.with_transitions(*pairwise(actions)).build()


def cycle(n: int, node: Callable[..., Any]) -> Graph:
    again = Condition.lmda(lambda state: state["value"] < n, ["value"])
    builder = GraphBuilder().with_actions(tick=node, done=done)
    return builder.with_transitions(("tick", "tick", again), ("tick", "done")).build()


def runner(graph: Graph, persister: SQLitePersister | None = None, *, chat: bool = False) -> w.Run:
    first, last = graph.actions[0].name, graph.actions[-1].name
    initial = {"value": 0, "history": []} if chat else {"value": 0}

    async def run() -> int:
        builder = ApplicationBuilder().with_graph(graph).with_entrypoint(first)
        if persister:
            builder = builder.with_state_persister(persister)
        app = builder.with_state(**initial).build()
        *_, state = await app.arun(halt_after=[last])
        return len(state["history"]) if chat else state["value"]

    return run


async def loop(n: int, tmp_dir: Path) -> w.Run:
    return runner(cycle(n, increment))


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(runner(linear(w.CHAIN_NODES, increment)), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    from burr.core.parallelism import MapStates

    class Fanout(MapStates):
        reads = writes = ("value",)

        def is_async(self) -> bool:
            return True

        def action(self, state: State, inputs: dict[str, Any]) -> Callable[..., Any]:
            return double

        async def states(self, state: State, context: Any, inputs: dict[str, Any]) -> AsyncIterator[State]:
            for item in range(n):
                yield state.update(value=item)

        async def reduce(self, state: State, results: AsyncIterator[State]) -> State:
            return state.update(value=sum([item["value"] async for item in results]))

    builder = GraphBuilder().with_actions(fanout=Fanout(), done=done)
    return runner(builder.with_transitions(("fanout", "done")).build())


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    return w.simultaneously(runner(linear(w.CONCURRENT_NODES, sleep_and_increment)), n)


async def durable(n: int, tmp_dir: Path, *, chat: bool = False, wal: str | None = None) -> w.Run:
    persister = SQLitePersister.from_values(str(tmp_dir / "state.db"))
    w.RESOURCES.callback(persister.cleanup)
    if wal:
        persister.connection.execute("PRAGMA journal_mode=WAL")
        persister.connection.execute(f"PRAGMA synchronous={wal}")
    persister.initialize()
    return runner(cycle(n, say if chat else increment), persister, chat=chat)


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n, increment).actions)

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
            "durable": durable,
            "durable:wal_full": partial(durable, wal="FULL"),
            "durable:wal_normal": partial(durable, wal="NORMAL"),
            "durable_chat": partial(durable, chat=True),
            "durable_chat:wal_normal": partial(durable, chat=True, wal="NORMAL"),
            "build": build,
            "cold": cold,
        }
    )
