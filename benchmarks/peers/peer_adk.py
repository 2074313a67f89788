"""Google ADK. Every run gets a new session, whose creation is timed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import workloads as w
from google.adk import Context, Event, Runner
from google.adk.agents.run_config import RunConfig
from google.adk.sessions import BaseSessionService, InMemorySessionService
from google.adk.workflow import START, BaseNode, FunctionNode, Workflow, node
from google.genai import types


def text(role: str, content: str) -> types.Content:
    return types.Content(role=role, parts=[types.Part(text=content)])


def as_count(node_input: Any) -> int:
    """The first node receives the user's message; later ones receive a count."""
    return node_input if isinstance(node_input, int) else 0


async def increment(node_input: Any) -> int:
    return as_count(node_input) + 1


async def sleep_and_increment(node_input: Any) -> int:
    await asyncio.sleep(w.CONCURRENT_SLEEP)
    return as_count(node_input) + 1


def linear(length: int, func: Callable[[Any], Awaitable[int]]) -> Workflow:
    nodes = [FunctionNode(func=func, name=f"n{i}") for i in range(length)]
    return Workflow(name="linear", edges=[(START, *nodes)])


def runner(
    root: BaseNode,
    sessions: BaseSessionService | None = None,
    result: Callable[[Event], int] = lambda event: event.output,
) -> w.Run:
    service = sessions or InMemorySessionService()
    app = Runner(app_name="bench", node=root, session_service=service)
    config = RunConfig(max_llm_calls=10**9)

    async def run() -> int:
        session = await service.create_session(app_name="bench", user_id="user")
        async for event in app.run_async(
            user_id="user",
            session_id=session.id,
            new_message=text("user", "count"),
            run_config=config,
        ):
            last = event
        return result(last)

    return run


def cycle(n: int, *, chat: bool = False) -> Workflow:
    async def tick(node_input: Any) -> Event:
        value = as_count(node_input) + 1
        content = text("model", w.message(value)) if chat else None
        route = "again" if value < n else "done"
        return Event(output=value, content=content, route=route)

    async def done(ctx: Context, node_input: int) -> int:
        if chat:  # the history is the session's events, less the user's message
            return sum(event.content is not None for event in ctx.session.events) - 1
        return node_input

    edges = [(START, tick), (tick, {"again": tick, "done": done})]
    return Workflow(name="cycle", edges=edges)


async def loop(n: int, tmp_dir: Path) -> w.Run:
    return runner(cycle(n))


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(runner(linear(w.CHAIN_NODES, increment)), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    async def emit() -> list[int]:
        return list(range(n))

    @node(parallel_worker=True)
    async def double(node_input: int) -> int:
        return 2 * node_input

    async def join(node_input: list[int]) -> int:
        return sum(node_input)

    return runner(Workflow(name="fanout", edges=[(START, emit, double, join)]))


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    return w.simultaneously(runner(linear(w.CONCURRENT_NODES, sleep_and_increment)), n)


async def agent(n: int, tmp_dir: Path) -> w.Run:
    from google.adk.agents import LlmAgent
    from google.adk.models import BaseLlm, LlmRequest, LlmResponse

    async def add_one(value: int) -> int:
        """Add one to a number."""
        return value + 1

    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=1)

    class Scripted(BaseLlm):
        async def generate_content_async(
            self, llm_request: LlmRequest, stream: bool = False
        ) -> AsyncIterator[LlmResponse]:
            done = len(llm_request.contents) // 2
            if done < n:
                call = types.FunctionCall(name="add_one", args={"value": done})
                part = types.Part(function_call=call)
            else:
                reply = llm_request.contents[-1].parts[0].function_response
                part = types.Part(text=str(reply.response["result"]))
            content = types.Content(role="model", parts=[part])
            yield LlmResponse(content=content, usage_metadata=usage)

    counter = LlmAgent(name="counter", model=Scripted(model="script"), tools=[add_one])
    return runner(counter, result=lambda event: int(event.content.parts[0].text))


async def durable(n: int, tmp_dir: Path, *, chat: bool = False) -> w.Run:
    from google.adk.sessions.sqlite_session_service import SqliteSessionService

    sessions = SqliteSessionService(str(tmp_dir / "sessions.db"))
    w.RESOURCES.push_async_callback(sessions.close)
    await sessions.list_sessions(app_name="bench")  # creates the tables
    return runner(cycle(n, chat=chat), sessions)


async def build(n: int, tmp_dir: Path) -> w.Run:
    async def run() -> int:
        return len(linear(n, increment).graph.nodes) - 1  # less START

    return run


async def cold(n: int, tmp_dir: Path) -> w.Run:
    return runner(linear(n, increment))


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "chain": chain,
            "fanout": fanout,
            "concurrent": concurrent,
            "agent": agent,
            "durable": durable,
            "durable_chat": partial(durable, chat=True),
            "build": build,
            "cold": cold,
        }
    )
