"""Streams many runs at once from one `graphflow serve` process on loopback, and counts what arrives.

Usage: python benchmarks/server.py [--runs 500] [--chunks 50] [--pause 0.1] [--store URL]
"""

import argparse
import asyncio
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from graphflow import EventDisplayer, GraphBuilder, StartEvent, StopEvent


class Order(StartEvent):
    chunks: int
    pause: float


async def speak(order: Order, displayer: EventDisplayer) -> StopEvent:
    """Stands for a model. Each chunk is the time at which it was made."""
    for _ in range(order.chunks):
        await displayer.display_chunk(repr(time.time()))
        await asyncio.sleep(order.pause)
    return StopEvent()


flow = GraphBuilder("speaker").add_node(speak)


async def stream(port: int, body: str) -> tuple[float, float, list[float], bool]:
    """When its first chunk came, when it ended, each chunk's delay, and whether the run completed."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        "POST /api/runs HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer bench\r\nAccept: text/event-stream\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    first, delays, is_completed = 0.0, [], False
    async for line in reader:
        if line.startswith(b"data: "):
            message = json.loads(line[6:])
            if message["type"] == "chunk":
                first = first or time.time()
                delays.append(time.time() - float(message["text"]))
            is_completed = message["type"] == "result" and message["status"] == "completed"
    writer.close()
    return first, time.time(), delays, is_completed


async def measure(port: int, runs: int, chunks: int, pause: float) -> bool:
    await stream(port, json.dumps({"input": {"chunks": 1, "pause": 0}}))
    body, began = json.dumps({"input": {"chunks": chunks, "pause": pause}}), time.time()
    firsts, ends, delays, completed = zip(
        *await asyncio.gather(*(stream(port, body) for _ in range(runs))), strict=True
    )
    every = [delay for each in delays for delay in each]
    cuts = statistics.quantiles(every, n=100)
    print(f"completed      {sum(completed)} of {runs} runs, {sum(first < min(ends) for first in firsts)} at once")
    print(f"chunks         {len(every):,} of {runs * chunks:,}")
    print(f"all streaming  after {max(firsts) - began:.2f} s")
    print(f"all ended      after {max(ends) - began:.2f} s, of which {chunks * pause:g} s are the flow's pauses")
    print(f"chunk delay    median {cuts[49] * 1000:.1f} ms, 99th percentile {cuts[98] * 1000:.0f} ms")
    return all(completed) and len(every) == runs * chunks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--chunks", type=int, default=50)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between a run's chunks")
    parser.add_argument("--store", help="by default a new SQLite file")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = given.store or f"sqlite:///{folder}/runs.db"
        command = [sys.executable, "-m", "graphflow", "serve", f"{__file__}:flow", "--port", "0", "--store", store]
        env = os.environ | {"GRAPHFLOW_TOKEN": "bench"}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])
                is_whole = asyncio.run(measure(port, given.runs, given.chunks, given.pause))
            finally:
                server.terminate()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"server         {usage.ru_utime + usage.ru_stime:.1f} s of CPU with its start, at most {megabytes:.0f} MiB")
    sys.exit(0 if is_whole else "Something was lost.")


if __name__ == "__main__":
    main()
