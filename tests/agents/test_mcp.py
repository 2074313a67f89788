"""`McpToolset`, against a real MCP server."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from graphflow import (
    Agent,
    AgentTool,
    Confirmation,
    McpError,
    McpToolset,
    RunError,
    Runner,
    StdioConnectionParams,
    StreamableHTTPConnectionParams,
    run,
)
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import declarations, results

SERVER = str(Path(__file__).with_name("mcp_server.py"))


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen([sys.executable, SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    process.kill()
    process.wait()


async def test_the_tools_of_a_stdio_server_are_nodes_and_it_ends_with_the_runner(monkeypatch):
    monkeypatch.setenv("PRIVATE", "secret")
    calls = [call("add", a=1, b=2), call("add", a="x", b=2), call("shop_order"), call("picture"), call("about")]
    model = ScriptedModel([calls, "ok"])
    toolset = McpToolset(command=sys.executable, args=[SERVER], env={"GIVEN": "yes"})
    async with Runner(Agent("a", model=model, tools=[toolset])) as runner:
        await runner.run("hi", session="s")
        artifacts = dict((await runner.session("s")).artifacts)
    added, invalid, failed, picture, about = results(model.requests[1])
    assert added == {"result": 3} and "not of type" in invalid["error"] and "Sold out." in failed["error"]
    assert artifacts == {picture["artifacts"][0]: b"\x89PNG"} and (about["GIVEN"], about["PRIVATE"]) == ("yes", None)
    assert runner.graph.nodes["add"].kind == "tool" and declarations(model.requests[0])["add"].description
    with pytest.raises(ProcessLookupError):
        os.kill(about["pid"], 0)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_server_that_dies_fails_the_call_and_is_started_again():
    from mcp import StdioServerParameters

    params = StdioConnectionParams(StdioServerParameters(command=sys.executable, args=[SERVER]))
    model = ScriptedModel([call("die"), call("add", a=1, b=1), "ok"])
    async with Runner(Agent("a", model=model, tools=[McpToolset(connection_params=params)])) as runner:
        with pytest.raises(RunError, match="does not answer"):
            await runner.run("hi")
        await runner.run("hi")
    assert results(model.requests[2]) == [{"result": 2}]


async def test_http_with_headers_a_filter_and_a_prefix_inside_an_agent_tool(url):
    params = StreamableHTTPConnectionParams(url=url, headers={"x-token": "t"})
    helper = Agent("helper", tools=[McpToolset(params, tool_filter=["about"], tool_name_prefix="shop")])
    model = ScriptedModel([call("helper", request="x"), call("shop_about"), "in", "out"])
    await run(Agent("a", model=model, tools=[AgentTool(helper)]), "hi")
    assert list(declarations(model.requests[1])) == ["shop_about"] and results(model.requests[2])[0]["token"] == "t"


async def test_a_confirmed_call_is_resumed_by_a_new_runner(url, sqlite_url):
    def agent():
        return Agent("a", tools=[McpToolset(url=url, require_confirmation=["add"])])

    model = ScriptedModel([call("add", a=1, b=2), "ok"])
    paused = await run(agent(), "hi", model=model, store=sqlite_url)
    async with Runner(agent(), model=model, store=sqlite_url) as runner:
        await runner.resume(paused.run_id, Confirmation(True))
    assert results(model.requests[1]) == [{"result": 3}]


async def test_runners_share_a_toolset_and_close_independently(url):
    agent = Agent("a", model=ScriptedModel([call("add", a=1, b=2), "ok"]), tools=[McpToolset(url=url)])
    async with Runner(agent) as staying:
        async with Runner(agent):
            pass
        assert (await staying.run("hi")).text == "ok"


async def test_a_misspelt_tool_name_is_refused(url):
    with pytest.raises(McpError, match="Did you mean 'add'"):
        await run(Agent("a", tools=[McpToolset(url=url, require_confirmation=["ad"])]), "hi")


async def test_a_server_that_cannot_be_reached_is_named_without_its_secrets(url, tmp_path):
    for toolset in (McpToolset(command=str(tmp_path / "none"), args=["hush"]), McpToolset(url=f"{url}/no?key=hush")):
        with pytest.raises(McpError, match="the MCP server") as caught:
            await run(Agent("a", tools=[toolset]), "hi")
        assert "hush" not in str(caught.value)


async def test_a_result_loses_nothing_and_repeats_nothing(url):
    model = ScriptedModel([[call("names"), call("rows")], "ok"])
    await run(Agent("a", model=model, tools=[McpToolset(url=url)]), "hi")
    names, rows = results(model.requests[1])
    assert names == {"result": [["ann", "7"], [5.0]]} and len(rows.pop("artifacts_")) == 1
    assert rows == {"rows": [1], "artifacts": ["build.zip"], "text": "Only the first row."}


async def test_an_error_keeps_its_structured_details():
    model = ScriptedModel([call("reserve"), "ok"])
    await run(Agent("a", model=model, tools=[McpToolset(command=sys.executable, args=[SERVER])]), "hi")
    assert results(model.requests[1]) == [{"error": 'Not now.\n{"retry_in":5}'}]
