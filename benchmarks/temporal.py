"""Runs on Temporal: the rate with one and two workers, the latency of a run, and the time that a take-over needs.

    python benchmarks/temporal.py

It starts its own Temporal development server, PostgreSQL (with fsync) and worker processes: run .ci/services and
.ci/temporal first. Each figure is the median of three, or of twenty for a latency.
"""

import asyncio
import os
import signal
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from graphflow import Runner
from graphflow.engine.records import Finished, Resumed
from tests.distributed.cluster import Temporal, worker_process
from tests.distributed.flows import Count, counting
from tests.services import Postgres, with_options

REPEATS = 3
WORKLOADS = {
    "200 runs of 1 step": (200, Count(), 100),
    "40 runs of 500 steps": (40, Count(steps=500), 20),
    "60 runs of 4 waits of 0.5 s, `--max-runs 10`": (60, Count(steps=4, seconds=0.5), 10),
}


@asynccontextmanager
async def cluster(temporal, postgres, workers, max_runs=100):
    store = with_options(postgres.url, schema=f"bench_{uuid.uuid4().hex}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        target, limit = "tests.distributed.flows:counting", f"--max-runs={max_runs}"
        processes = [
            stack.enter_context(worker_process(target, temporal.address, store, folder / f"{n}.log", limit))
            for n in range(workers)
        ]
        async with Runner(counting, store=store, temporal=temporal.address) as runner:
            await asyncio.gather(*(runner.run(Count()) for _ in range(10)))
            yield runner, processes


async def batch_seconds(runner, runs, order):
    """From the first start to the last end."""
    began = time.time()
    await asyncio.gather(*(runner.start(order) for _ in range(runs)))
    while await runner.store.runs(runner.app, status=["running"]):
        await asyncio.sleep(0.1)
    ended = [run for run in await runner.store.runs(runner.app) if run.updated >= began]
    assert [run.status for run in ended] == ["completed"] * runs
    return max(run.updated for run in ended) - began


async def latency(runner):
    began = time.perf_counter()
    await runner.run(Count())
    return time.perf_counter() - began


async def take_over_seconds(temporal, postgres, sent):
    """From the signal until another worker has committed that it has the run."""
    async with cluster(temporal, postgres, 2) as (runner, _):
        signalled = None
        async for _, record in runner.follow(await runner.start(Count(steps=1000, seconds=0.1))):
            if isinstance(record, Finished) and record.key[2] == 15 and signalled is None:
                signalled = time.time()
                os.kill(record.sent[0][1].pid, sent)
            elif isinstance(record, Resumed):
                return record.at - signalled
    raise AssertionError("the run was not taken over")


async def main(temporal, postgres):
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| workload | workers | runs/s | steps/s |\n| --- | ---: | ---: | ---: |")
    for name, (runs, order, max_runs) in WORKLOADS.items():
        for workers in (1, 2):
            async with cluster(temporal, postgres, workers, max_runs) as (runner, _):
                rate = runs / statistics.median([await batch_seconds(runner, runs, order) for _ in range(REPEATS)])
            print(f"| {name} | {workers} | {rate:.1f} | {rate * order.steps:,.0f} |", flush=True)
    async with cluster(temporal, postgres, 1) as (runner, _):
        print(f"\nOne run of one step: {statistics.median([await latency(runner) for _ in range(20)]) * 1000:.0f} ms")
    for sent in (signal.SIGKILL, signal.SIGSTOP):
        times = sorted([await take_over_seconds(temporal, postgres, sent) for _ in range(REPEATS)])
        print(f"Take-over after {sent.name}: {statistics.median(times):.1f} s ({times[0]:.1f} to {times[-1]:.1f})")
    print(f"\nload {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with Temporal() as temporal_server, Postgres(fsync="on") as postgres_server:
        asyncio.run(main(temporal_server, postgres_server))
