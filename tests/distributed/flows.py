"""Flows that worker processes load."""

import asyncio
import os
import signal
import time
from pathlib import Path

from graphflow import ControlEvent, GraphBuilder, StartEvent, StopEvent


class Count(StartEvent):
    """`steps` steps of `seconds` each. With a `folder`, every call of a step leaves a line in its file `calls`."""

    name: str = ""
    steps: int = 1
    seconds: float = 0
    folder: str | None = None


class Counted(ControlEvent):
    count: Count
    step: int
    pid: int


async def count(event: Count | Counted) -> Counted | StopEvent:
    began = time.time()
    order, step = (event, 0) if isinstance(event, Count) else (event.count, event.step + 1)
    if order.folder:
        with Path(order.folder, "calls").open("a") as calls:
            calls.write(f"{order.name} {step} {os.getpid()} {began}\n")
        # Sent from here, so that it never falls between the start of a call and the reading of the clock.
        # A longer run is frozen only after a step that this process committed, so that there is work to take over.
        may_freeze = order.steps == 1 or (step and event.pid == os.getpid())
        if may_freeze and (freeze := Path(order.folder, f"freeze-{os.getpid()}")).exists():
            freeze.unlink()
            os.kill(os.getpid(), signal.SIGSTOP)
    if order.seconds:
        await asyncio.sleep(order.seconds)
    if step + 1 < order.steps:
        return Counted(count=order, step=step, pid=os.getpid())
    return StopEvent(result=os.getpid())


counting = GraphBuilder("counting")
counting.add_node(count)


async def first(order: Count) -> None:
    await count(order.model_copy(update={"name": "first"}))


async def second(order: Count) -> StopEvent:
    return await count(order.model_copy(update={"name": "second"}))


side_by_side = GraphBuilder("side_by_side")
side_by_side.add_node(first)
side_by_side.add_node(second)
