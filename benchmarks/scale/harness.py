"""What a workload is, and how one is measured: in CPU time, in a process of its own, with the garbage collector on."""

import asyncio
import gc
import multiprocessing
import os
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple


class Meter:
    """`with meter:` goes around the timed part. The CPU time is that of all threads, and of commands that it ran."""

    seconds = wall = 0.0
    note = ""

    def __enter__(self) -> None:
        gc.collect()
        self._began = _cpu_time(), time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds, self.wall = _cpu_time() - self._began[0], time.perf_counter() - self._began[1]


class Workload(NamedTuple):
    run: Callable[[int, Meter], Awaitable[None]]
    size: int
    """The larger of the two."""
    unit: str


WORKLOADS: dict[str, Workload] = {}


def workload(name: str, size: int, unit: str, **variants: object) -> Callable:
    """Register `run(n, meter)`, or for each variant `run(variant, n, meter)`. It must check what it computed."""

    def register(run: Callable) -> Callable:
        for suffix, variant in variants.items():
            WORKLOADS[f"{name}.{suffix}"] = Workload(partial(run, variant), size, unit)
        if not variants:
            WORKLOADS[name] = Workload(run, size, unit)
        return run

    return register


def measure(name: str) -> tuple[float, float, str]:
    """Seconds for each unit at the smaller size and at the larger, and the larger one's note."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_measure, name).result()


def _measure(name: str) -> tuple[float, float, str]:
    run, large, _ = WORKLOADS[name]
    small = large // 10

    def once(size: int) -> Meter:
        meter = Meter()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            asyncio.run(run(size, meter))
        return meter

    def repeated(size: int, budget: float) -> tuple[float, str]:
        began, meters = time.perf_counter(), [once(size)]
        while len(meters) < 5 and time.perf_counter() - began < budget:
            meters.append(once(size))
        return statistics.median(meter.seconds for meter in meters) / size, meters[0].note

    once(max(small // 20, 2))  # imports are not counted
    gc.collect()
    gc.freeze()  # nor is a scan of all that the other workloads import, which only a long run would be charged for
    return repeated(small, 0.4)[0], *repeated(large, 0.6)


def _cpu_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@contextmanager
def traced_memory() -> Iterator[Callable[[], int]]:
    """Gives a function for the bytes that have been allocated since, and not freed."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
