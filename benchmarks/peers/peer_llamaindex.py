"""LlamaIndex Workflows. Steps are wired by event type: one event class per edge."""

import asyncio
from pathlib import Path
from typing import Any

import workloads as w
from workflows import Workflow, step
from workflows.events import Event, StartEvent, StopEvent


class Value(Event):
    value: int


class Doubled(Event):
    value: int


def link(name: str, source: type, target: type, sleep: float) -> Any:
    async def node(self: Workflow, event: source) -> target:
        if sleep:
            await asyncio.sleep(sleep)
        if target is StopEvent:
            return StopEvent(result=event.value + 1)
        return target(value=event.value + 1)

    node.__name__, node.__qualname__ = name, f"Linear.{name}"
    return step(node)


def linear(length: int, sleep: float = 0) -> Workflow:
    between = [type(f"Value{i}", (Value,), {}) for i in range(length - 1)]
    events = [StartEvent, *between, StopEvent]
    steps = {f"n{i}": link(f"n{i}", *events[i : i + 2], sleep) for i in range(length)}
    return validated(type("Linear", (Workflow,), steps))


def validated(workflow_class: type[Workflow]) -> Workflow:
    workflow = workflow_class(timeout=None)
    workflow.validate()
    return workflow


def runner(workflow: Workflow) -> w.Run:
    async def run() -> int:
        return await workflow.run(value=0)

    return run


async def loop(n: int, tmp_dir: Path) -> w.Run:
    class Loop(Workflow):
        @step
        async def tick(self, event: StartEvent | Value) -> Value | StopEvent:
            value = event.value + 1
            return Value(value=value) if value < n else StopEvent(result=value)

    return runner(validated(Loop))


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(runner(linear(w.CHAIN_NODES)), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    class Fanout(Workflow):
        @step
        async def emit(self, event: StartEvent) -> list[Value]:
            return [Value(value=item) for item in range(n)]

        @step(num_workers=4)
        async def double(self, event: Value) -> Doubled:
            return Doubled(value=2 * event.value)

        @step
        async def join(self, events: list[Doubled]) -> StopEvent:
            return StopEvent(result=sum(event.value for event in events))

    return runner(validated(Fanout))


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    return w.simultaneously(runner(linear(w.CONCURRENT_NODES, w.CONCURRENT_SLEEP)), n)


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n).events) - 1

    return run


async def cold(n: int, tmp_dir: Path) -> w.Run:
    return runner(linear(n))


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "chain": chain,
            "fanout": fanout,
            "concurrent": concurrent,
            "build": build,
            "cold": cold,
        }
    )
