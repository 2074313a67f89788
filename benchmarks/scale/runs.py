"""Large runs and many runs: fan-outs, loops, resuming, and what a long-lived runner keeps."""

import asyncio
import gc
import time
from contextlib import suppress

from benchmarks.scale import flows
from benchmarks.scale.harness import Meter, traced_memory, workload
from benchmarks.stores import database
from graphflow import GraphBuilder, Rate, RunError, Runner, StopEvent, ThreadContext

SQLITE = "sqlite:///runs.db"
STORES = {kind: kind for kind in ("sqlite", "postgresql", "valkey")}


async def waiting(item: flows.Item) -> flows.Doubled:
    await asyncio.sleep(0)
    return flows.Doubled(value=item.value)


async def counting(item: flows.Item, thread: ThreadContext) -> flows.Doubled:
    await thread.set(f"item{item.value}", True)
    await thread.update("count", lambda count: count + 1, 0)
    return flows.Doubled(value=item.value)


def blocking(item: flows.Item) -> flows.Doubled:
    return flows.Doubled(value=item.value)


@workload("fanout", 100_000, "items", plain=flows.fanout, steps=lambda: flows.FanOut)
@workload("fanout", 100_000, "items", waiting=lambda: flows.fanout(waiting))
@workload("fanout", 100_000, "items", concurrency=lambda: flows.fanout(waiting, concurrency=8))
@workload("fanout", 100_000, "items", max_in_flight=lambda: flows.fanout(waiting, max_in_flight=20))
@workload("fanout", 100_000, "items", handler=flows.fanout_with_a_handler)
@workload("fanout", 100_000, "items", subgraph=flows.fanout_of_subgraphs)
@workload("fanout", 30_000, "items", rate=lambda: flows.fanout(waiting, rate=Rate(1000, per=0.01)))
@workload("fanout", 30_000, "items", timeout=lambda: flows.fanout(waiting, timeout=600))
@workload("fanout", 30_000, "items", state=lambda: flows.fanout(counting))
@workload("fanout", 20_000, "items", threads=lambda: flows.fanout(blocking))
@workload("loop", 1_000_000, "steps", plain=flows.loop, join=flows.loop_with_a_join)
async def one_run(make, n: int, meter: Meter, store: str | None = None) -> None:
    async with Runner(make(), max_steps=None, store=store) as runner:
        await runner.pending()
        with meter:
            assert (await runner.run(flows.Size(n=n))).output.result == n


@workload("fanout.durable", 100_000, "items")
async def durable_fanout(n: int, meter: Meter) -> None:
    await one_run(flows.fanout, n, meter, SQLITE)


@workload("fanout.stream", 100_000, "items")
async def streamed_fanout(n: int, meter: Meter) -> None:
    async with Runner(flows.fanout()) as runner:
        with meter:
            assert sum([isinstance(event, flows.Doubled) async for event in runner.stream(flows.Size(n=n))]) == n


@workload("resume", 100_000, "records", memory=None, sqlite=SQLITE)
async def resume(store: str | None, n: int, meter: Meter) -> None:
    attempts = []

    async def collect(results: list[flows.Doubled]) -> StopEvent:
        attempts.append(len(results))
        return StopEvent(result=attempts[1])

    async with Runner(
        GraphBuilder("batch").add_node(flows.emit).add_node(flows.double).add_node(collect), store=store
    ) as runner:
        with suppress(RunError):
            await runner.run(flows.Size(n=n), run_id="batch")
        with meter:
            assert (await runner.resume("batch")).output.result == n


@workload("concurrent.memory", 10_000, "runs")
async def concurrent(n: int, meter: Meter) -> None:
    """Every run waits in its first node until all have got there."""

    async def all_at_once(runs: int, look=lambda: 0, is_bare: bool = False) -> int:
        arrived, everyone, go = 0, asyncio.Event(), asyncio.Event()

        async def wait(count: flows.Count) -> flows.Count:
            nonlocal arrived
            if (arrived := arrived + 1) == runs:
                everyone.set()
            await go.wait()
            return flows.Count(value=count.value + 1)

        async with Runner(flows.chain(3, wait)) as runner:

            async def call(start: flows.Size) -> int:
                """A bare call has the same task, events and node, without graphflow."""
                if is_bare:
                    return (await wait(await flows.begin(start))).value + 2
                return (await runner.run(start)).output.result

            results = asyncio.gather(*(call(flows.Size(n=0)) for _ in range(runs)))
            await everyone.wait()
            seen = look()
            go.set()
            assert await results == [3] * runs
        return seen

    with meter:
        await all_at_once(n)
    few = max(n // 10, 1)
    with traced_memory() as used:
        whole = await all_at_once(few, used)
    with traced_memory() as used:
        bare = await all_at_once(few, used, is_bare=True)
    meter.note = f"{whole / few / 1000:.1f} KB a live run, of which the caller's own are {bare / few / 1000:.1f}"


@workload("cancel", 5000, "runs", concurrency={"concurrency": 1}, rate={"rate": Rate(1, per=600)})
async def cancel(options: dict[str, object], n: int, meter: Meter) -> None:
    """They all wait in line for one node."""

    async def wait(item: flows.Item) -> StopEvent:
        return await asyncio.Future()

    async with Runner(GraphBuilder("line").add_node(wait, **options)) as runner:
        runs = [await runner.start(flows.Item(value=0)) for _ in range(n)]
        with meter:
            for run in reversed(runs):
                await runner.cancel(run)
        assert not await runner.unfinished()


@workload("concurrent", 100, "runs", **STORES)
async def durable_runs(kind: str, n: int, meter: Meter, steps: int = 100) -> None:
    with database(kind) as url:
        async with Runner(flows.loop(), store=url) as runner:
            await runner.run(flows.Size(n=1))
            with meter:
                late, work = 0.0, asyncio.gather(*(runner.run(flows.Size(n=steps)) for _ in range(n)))
                while not work.done():
                    asleep = time.perf_counter()
                    await asyncio.sleep(0.001)
                    late = max(late, time.perf_counter() - asleep - 0.001)
            assert [result.output.result for result in await work] == [steps] * n
    meter.note = f"{n * steps / meter.wall:,.0f} steps a second; longest stall {late * 1000:.0f} ms"


@workload("long_lived", 5000, "runs", memory=None)
@workload("long_lived", 1000, "runs", sqlite=SQLITE)
async def long_lived(store: str | None, n: int, meter: Meter) -> None:
    """Runs finish, fail, are cancelled and lose their caller, in turn."""
    inside = asyncio.Event()

    async def work(item: flows.Item) -> StopEvent:
        if item.value == 1:
            raise ValueError("it fails")
        if item.value > 1:
            inside.set()
            await asyncio.Future()
        return StopEvent()

    async def serve(runs: int) -> None:
        for index in range(runs):
            inside.clear()
            stream = runner.stream(flows.Item(value=index % 4))
            with suppress(RunError):
                async for _ in stream:
                    if index % 4 > 1:
                        await inside.wait()
                    if index % 4 == 2:
                        await runner.cancel(stream.run_id)
                    if index % 4 == 3:
                        break
            await stream.aclose()

    async with Runner(GraphBuilder("server").add_node(work, concurrency=4), store=store) as runner:
        with meter:
            await serve(n)
        with traced_memory() as used:
            await serve(n // 10)
            gc.collect()
            before = used()
            await serve(n // 10)
            gc.collect()
            meter.note = f"grows by {(used() - before) / max(n // 10, 1):,.0f} bytes a run"
