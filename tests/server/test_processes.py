"""`graphflow serve` as a real process: its link, signals, and schemathesis against it."""

import asyncio
import os
import re
import signal
import socket
import sys
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.server.conftest import client_for

SERVED = Path(__file__).with_name("served.py")
PIPES = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}


@pytest.fixture
async def launch(tmp_path):
    async with AsyncExitStack() as stack:

        async def start(flow, *arguments, **variables):
            env = {name: value for name, value in os.environ.items() if not name.startswith("GRAPHFLOW_")}
            env |= {"BEGUN": str(tmp_path / "begun"), **variables}
            command = sys.executable, "-m", "graphflow", "serve", f"{SERVED}:{flow}", "--port", "0", *arguments
            process = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, env=env, **PIPES)

            async def end():
                with suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()

            stack.push_async_callback(end)
            process.line = (await process.stdout.readline()).decode()
            if found := re.search(r"(http://127\.0\.0\.1:\d+)/(?:#token=(\S+))?", process.line):
                process.token = found[2] or variables.get("GRAPHFLOW_TOKEN", "none")
                process.client = await stack.enter_async_context(client_for(found[1], process.token))
            return process

        yield start


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
async def test_after_a_signal_the_next_server_finishes_every_run(launch, tmp_path, ending):
    first = await launch("lingering", LINGER="1")
    names, last_ids = [f"r{number}" for number in range(10)], {}
    async with AsyncExitStack() as streams:
        for name in names:
            await first.client.ok("POST", "/api/runs", {"input": name, "run_id": name})
            messages = await streams.enter_async_context(aclosing(first.client.messages(f"/api/runs/{name}/events")))
            while (message := await anext(messages))["type"] != "chunk":
                pass
            last_ids[name] = message["sse_id"]
        first.send_signal(ending)
        _, errors = await first.communicate()
    assert (first.returncode, errors) == (0 if ending == signal.SIGTERM else -ending, b"")

    second = await launch("lingering", GRAPHFLOW_TOKEN="chosen")
    assert "chosen" not in second.line
    for name in names:
        rest = await second.client.events({"run_id": name}, headers={"Last-Event-ID": last_ids[name]})
        assert [each["type"] for each in rest] == ["resumed", "chunk", "finished", "ended", "result"]
        assert rest[-1]["text"] == name
    assert (tmp_path / "begun").read_text().split() == names


async def test_a_running_server_takes_over_from_one_that_died(launch):
    first, second = await launch("lingering", LINGER="1"), await launch("lingering", "--user", "ada")
    await first.client.ok("POST", "/api/runs", {"input": "r", "run_id": "r", "user": "ada"})
    seen = []
    async for message in second.client.messages("/api/runs/r/events"):
        if message["type"] == "finished" and message["node"] == "begin":
            first.kill()
        seen.append(message["type"])
    assert seen == ["started", "finished", "resumed", "chunk", "finished", "ended", "result"]


async def test_the_page_carries_on_across_a_restart(launch, page):
    first = await launch("lingering", LINGER="1")
    await page.goto(first.line.split()[-1])
    await page.get_by_label("Message").fill("still here")
    await page.keyboard.press("Enter")
    await expect(page.locator(".bubble.agent")).to_have_text(["waiting"], timeout=20_000)
    first.kill()
    await first.wait()
    await launch("lingering", "--port", str(first.client.base_url.port), GRAPHFLOW_TOKEN=first.token)
    await expect(page.locator(".bubble")).to_have_text(["still here", "waiting", "still here"], timeout=30_000)
    await expect(page.locator(".gf-outcome")).to_have_text("completed", timeout=20_000)
    page.errors[:] = [each for each in page.errors if "net::ERR_" not in each]


async def test_a_port_that_is_taken_is_a_plain_error(launch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process = await launch("review", "--port", str(taken.getsockname()[1]))
        _, errors = await process.communicate()
    assert process.returncode == 1 and b"Address already in use" in errors and b"Traceback" not in errors


async def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(launch, tmp_path):
    (tmp_path / "hook.py").write_text(
        "from graphflow.server import User\n\n"
        "async def who(request):\n    return User('ada', may_edit_profiles=True, may_set_state=True)\n"
    )
    server = await launch("Greeter", "--auth", "hook:who")
    await server.client.run("file", session="0", run_id="0")
    await server.client.ok("PUT", "/api/profiles/0", {})
    assert [each["user"] for each in await server.client.ok("GET", "/api/sessions")] == ["ada"]
    options = (
        "--checks not_a_server_error,response_schema_conformance,status_code_conformance "
        f"--max-examples {os.environ.get('FUZZ_EXAMPLES', 15)} --seed 1 --suppress-health-check all"
    )
    command = Path(sys.executable).with_name("schemathesis"), "run", str(server.client.base_url.join("/openapi.json"))
    fuzzer = await asyncio.create_subprocess_exec(*command, *options.split(), cwd=tmp_path, **PIPES)
    report, errors = await fuzzer.communicate()
    assert fuzzer.returncode == 0, (report + errors).decode()
