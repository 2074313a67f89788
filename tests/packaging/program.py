"""A user's program. `.ci/packaging` type-checks it against the installed wheel, with mypy and pyright, and runs it."""

import asyncio
from typing import assert_type

import graphflow
from graphflow import (
    Agent,
    AgentConfig,
    ControlEvent,
    EventDisplayer,
    FunctionTool,
    GraphBuilder,
    InputRequest,
    LocaleString,
    Rate,
    Retry,
    Runner,
    RunResult,
    StopEvent,
    ToolContext,
    UserMessageEvent,
    Workflow,
    step,
)
from graphflow.testing import ScriptedModel, call
from graphflow.visualize import to_mermaid


class Settings(AgentConfig):
    greeting: str = "Hello"


class Name(ControlEvent):
    text: str


def remember(name: str, tool_context: ToolContext) -> dict[str, str]:
    """Keep a name."""
    tool_context.state["name"] = name
    return {"status": "kept"}


clerk = Agent(name="clerk", model="gemini-3.5-flash", instruction="Keep it.", tools=[FunctionTool(remember, retry=2)])


def to_prompt(name: Name) -> str:
    return name.text


class Greet(Workflow):
    config = Settings()

    @step(name=LocaleString(en="Ask", de="Fragen"), retry=Retry(3, on=OSError), rate=Rate(10, per=1))
    async def ask(self, message: UserMessageEvent, displayer: EventDisplayer) -> InputRequest[Name]:
        await displayer.display_thought(message.text)
        return InputRequest(prompt="Your name?")

    keep = step.call(clerk, input=to_prompt)

    @step
    async def finish(self, done: StopEvent, name: Name, settings: Settings) -> StopEvent:
        return StopEvent(final_message=f"{settings.greeting}, {name.text}")


async def main() -> None:
    assert_type(await Greet().finish(StopEvent(), Name(text="Ada"), Settings()), StopEvent)
    graph = GraphBuilder("outer").add_node(Greet, timeout=60).build()
    assert "remember" in to_mermaid(graph, depth=2)
    async with Runner(Greet, model=ScriptedModel([call("remember", name="Ada"), "Kept."])) as runner:
        paused = await runner.run("Hi", session="s")
        assert_type(paused, RunResult)
        async for event in runner.stream_resume(paused.run_id, Name(text="Ada"), request=paused.requests[0].id):
            if isinstance(event, graphflow.ChunkEvent):
                assert_type(event.text, str)
        assert (await runner.result(paused.run_id)).text == "Hello, Ada"


asyncio.run(main())
