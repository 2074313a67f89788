"""The command line and HTTP."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx

from benchmarks.scale import flows
from benchmarks.scale.harness import Meter, workload
from graphflow.server import create_app

ROOT = str(Path(__file__).parents[2])


def command(flow: str, meter: Meter, name: str, *arguments: str) -> str:
    """Python's start is counted too, so the smaller size costs more for each unit."""
    Path("flow.py").write_text(f"from benchmarks.scale import flows\nroot_agent = flows.{flow}\n")
    with meter:
        return subprocess.run(
            [sys.executable, "-m", "graphflow", name, "flow.py", *arguments],
            check=True,
            text=True,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": ROOT},
        ).stdout


@workload("cli.run", 30_000, "items")
async def run(n: int, meter: Meter) -> None:
    assert json.loads(command("fanout()", meter, "run", json.dumps({"n": n}), "--json"))["status"] == "completed"


@workload("cli", 10_000, "nodes", check="check", draw="draw")
async def look(name: str, n: int, meter: Meter) -> None:
    assert command(f"chain({n})", meter, name)


async def over_http(flow: object, meter: Meter, calls: int, n: int, **request: object) -> str:
    """Through the whole application, with no socket. `benchmarks/server.py` has real ones."""
    app = create_app(flow, token="bench")
    transport, headers = httpx.ASGITransport(app), {"Authorization": "Bearer bench"}
    async with (
        app.lifespan(),
        httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as http,
    ):
        with meter:
            for _ in range(calls):
                reply = await http.post("/api/runs", json={"input": {"n": n}, "session": "s"}, **request)
                assert '"status":"completed"' in reply.text
    return reply.text


@workload("http.turns", 1000, "turns")
async def turns(n: int, meter: Meter) -> None:
    await over_http(flows.chain(3), meter, n, 0, params={"wait": True})


@workload("http.stream", 30_000, "items")
async def stream(n: int, meter: Meter) -> None:
    text = await over_http(flows.fanout(), meter, 1, n, headers={"Accept": "text/event-stream"})
    assert text.count("event: finished") == n + 2
