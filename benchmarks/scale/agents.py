"""Agents with many tools, many calls, many children and long chats, and `check`."""

from collections.abc import AsyncGenerator, Callable

from google.genai import types

import graphflow
from benchmarks.scale import flows
from benchmarks.scale.harness import Meter, workload
from benchmarks.scale.sessions import STORES
from graphflow import Agent, BaseLlm, LlmRequest, LlmResponse, Runner
from graphflow.testing import ScriptedModel, call, check


class Brief(BaseLlm):
    """Unlike `ScriptedModel`, it keeps no requests."""

    async def generate_content_async(self, request: LlmRequest, stream: bool = False) -> AsyncGenerator[LlmResponse]:
        yield LlmResponse(types.Content(role="model", parts=[types.Part(text=str(len(request.contents)))]))


def tools(n: int) -> list[Callable]:
    def make(index: int) -> Callable:
        async def tool(value: int) -> int:
            """Add one to a number."""
            return value + 1

        tool.__name__ = f"tool{index}"
        return tool

    return [make(index) for index in range(n)]


@workload("tools.compile", 100, "tools")
async def compile_tools(n: int, meter: Meter) -> None:
    with meter:
        assert len(graphflow.compile(Agent(name="a", model=Brief(), tools=tools(n))).to_networkx()) > n


@workload("tools", 100, "calls", in_turn=False, at_once=True)
async def call_tools(at_once: bool, n: int, meter: Meter) -> None:
    """The agent has as many tools as it makes calls."""
    calls = [call(f"tool{index}", value=index) for index in range(n)]
    model = ScriptedModel([*([calls] if at_once else calls), "Done."])
    async with Runner(Agent(name="a", model=model, tools=tools(n))) as runner:
        with meter:
            assert (await runner.run("Go.")).text == "Done."


@workload("tools.rounds", 1000, "rounds")
async def rounds(n: int, meter: Meter) -> None:
    model = ScriptedModel([*(call("tool0", value=index) for index in range(n)), "Done."])
    async with Runner(Agent(name="a", model=model, tools=tools(1)), max_model_calls=None) as runner:
        with meter:
            assert (await runner.run("Go.")).text == "Done."


@workload("agents", 100, "children", sequential="sequential", parallel="parallel", auto="auto")
async def children(flow: str, n: int, meter: Meter) -> None:
    """Compiled and run."""
    with meter:
        team = [Agent(name=f"child{index}", model=Brief()) for index in range(n)]
        root = Agent(name="root", flow=flow, children=team, **({"model": Brief()} if flow == "auto" else {}))
        assert (await graphflow.run(root, "Go.")).status == "completed"


@workload("session.chat", 1000, "turns", **STORES)
async def chat(store: str | None, n: int, meter: Meter) -> None:
    async with Runner(Agent(name="chat", model=Brief()), store=store) as runner:
        await runner.pending()
        with meter:
            for _ in range(n):
                result = await runner.run("Hello.", session="s")
        assert result.text == str(2 * n - 1)


@workload("check.nodes", 500, "nodes")
async def check_nodes(n: int, meter: Meter) -> None:
    graph = flows.chain(n).build()
    with meter:
        assert check(graph, max_examples=10, seed=0).edge_coverage == 1


@workload("check.tools", 100, "tools")
async def check_tools(n: int, meter: Meter) -> None:
    with meter:
        assert check(Agent(name="a", model=Brief(), tools=tools(n)), max_examples=n, seed=0).examples
