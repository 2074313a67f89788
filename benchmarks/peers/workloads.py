"""Shared benchmark harness. Standard library only.

A library plugs in by passing `main` one function per workload::

    async def loop(n: int, tmp_dir: Path) -> Run:
        graph = ...                      # not timed

        async def run() -> int:          # timed; must be repeatable
            return await graph.run(...)  # checked against Workload.expected(n)

        return run

    main({"loop": loop})

A key such as ``"durable:full"`` is a variant: the same workload, configured
differently. Register anything that needs closing on `RESOURCES`.
"""

import argparse
import asyncio
import gc
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

Run = Callable[[], Awaitable[int]]
Setup = Callable[[int, Path], Awaitable[Run]]

CHAIN_NODES = 10
CONCURRENT_NODES = 5
CONCURRENT_SLEEP = 0.01
MESSAGE_BYTES = 1024

WARM_UP_SIZE = 5
REPEATS = 3
REPEAT_BUDGET_SECONDS = 10.0

FREEZE = "BENCHMARK_FREEZE"
"""With this variable set, the collection before each run does not walk, and so load, all that was imported."""

RESOURCES = AsyncExitStack()
"""Closed after timing and before the bytes on disk are counted."""


class Workload(NamedTuple):
    size: int
    unit: str
    expected: Callable[[int], int] = lambda n: n
    durable: bool = False


WORKLOADS = {
    "loop": Workload(2000, "step"),
    "chain": Workload(200, "run", lambda n: n * CHAIN_NODES),
    "fanout": Workload(1000, "item", lambda n: 2 * sum(range(n))),
    "concurrent": Workload(1000, "run", lambda n: n * CONCURRENT_NODES),
    "agent": Workload(10, "round"),
    "durable": Workload(1000, "step", durable=True),
    "durable_chat": Workload(300, "step", durable=True),
    "build": Workload(1000, "node"),
    "cold": Workload(2, "process"),
}


def message(index: int) -> str:
    """Return a distinct 1 KB message for `durable_chat`."""
    return str(index).ljust(MESSAGE_BYTES, "x")


def sequentially(once: Run, n: int) -> Run:
    """Return a run that awaits `once` n times in turn and sums the results."""

    async def run() -> int:
        return sum([await once() for _ in range(n)])

    return run


def simultaneously(once: Run, n: int) -> Run:
    """Return a run that awaits `once` n times at once and sums the results."""

    async def run() -> int:
        return sum(await asyncio.gather(*(once() for _ in range(n))))

    return run


def _check(workload: Workload, n: int, result: int) -> None:
    if result != workload.expected(n):
        raise RuntimeError(f"expected {workload.expected(n)}, got {result!r}")


def _keep_going(times: list[float], repeats: int) -> bool:
    return len(times) < repeats and sum(times) < REPEAT_BUDGET_SECONDS


async def _trial(workload: Workload, setup: Setup, n: int, repeats: int) -> tuple[list[float], int]:
    """Set up once in an empty directory; return run times and bytes on disk."""
    times: list[float] = []
    with tempfile.TemporaryDirectory() as name:
        async with RESOURCES:
            run = await setup(n, Path(name))
            while _keep_going(times, repeats):
                gc.collect()
                start = time.perf_counter()
                result = await run()
                times.append(time.perf_counter() - start)
                _check(workload, n, result)
        files = (path for path in Path(name).rglob("*") if path.is_file())
        return times, sum(path.stat().st_size for path in files)


async def _measure(workload: Workload, setup: Setup, n: int) -> dict[str, float]:
    await _trial(workload, setup, min(n, WARM_UP_SIZE), 1)
    if os.environ.get(FREEZE):
        gc.freeze()
    times: list[float] = []
    disk_bytes = 0
    while _keep_going(times, REPEATS):
        repeats = 1 if workload.durable else REPEATS  # durable: a new store each time
        more, disk_bytes = await _trial(workload, setup, n, repeats)
        times += more
    figures = _figures(min(times), n) | {"repeats": len(times)}
    return figures | {"disk_bytes": disk_bytes} if workload.durable else figures


async def _run_once(workload: Workload, setup: Setup, n: int) -> dict[str, float]:
    """Build and run with no warm-up; `compare.py` times the whole process."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as name:
        async with RESOURCES:
            run = await setup(n, Path(name))
            _check(workload, n, await run())
    return _figures(time.perf_counter() - start, 1)


def _figures(seconds: float, units: int) -> dict[str, float]:
    rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "seconds": round(seconds, 6),
        "us_per_unit": round(seconds / units * 1e6, 2),
        "peak_rss_mb": round(rss / (2**20 if sys.platform == "darwin" else 2**10), 1),
    }


def main(implementations: dict[str, Setup]) -> None:
    """Run the workload named on the command line and print one JSON line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=list(WORKLOADS | implementations))
    parser.add_argument("n", nargs="?", type=int)
    args = parser.parse_args()
    if args.n is not None and args.n < 1:
        parser.error("n must be at least 1")
    setup = implementations.get(args.workload)
    if setup is None:
        print(json.dumps({"workload": args.workload, "unsupported": True}))
        return
    name = args.workload.partition(":")[0]
    n = args.n or WORKLOADS[name].size
    measure = _run_once if name == "cold" else _measure
    figures = asyncio.run(measure(WORKLOADS[name], setup, n))
    print(json.dumps({"workload": args.workload, "n": n, **figures}))
