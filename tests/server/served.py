"""The flows that the server's tests serve. Real server processes load them from this file too."""

import asyncio
import os
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from graphflow import (
    AgentConfig,
    ControlEvent,
    EventDisplayer,
    Expired,
    GraphBuilder,
    InputRequest,
    LocaleString,
    StartEvent,
    StepConfig,
    StopEvent,
    UserMessageEvent,
    Workflow,
    step,
)
from graphflow.resources.artifacts import Artifacts

SECRET = "sk-live-0123456789"


class Style(StepConfig):
    shout: bool = False
    endings: list[str] = ["!"]


class GreeterConfig(AgentConfig):
    greeting: str = Field("Hello", title=LocaleString(en="Greeting", de="Gruß"), description="How an answer begins.")
    times: int = Field(1, gt=0, lt=10)
    tone: Literal["warm", "dry"] = "warm"
    style: Style = Style()
    api_key: SecretStr = SecretStr(SECRET)


class Greeter(Workflow):
    config = GreeterConfig()

    @step(name=LocaleString(en="Greet", de="Grüßen"))
    async def greet(
        self, message: UserMessageEvent, config: GreeterConfig, displayer: EventDisplayer, artifacts: Artifacts
    ) -> StopEvent:
        if message.text == "fail":
            raise RuntimeError(f"cannot log in with {config.api_key.get_secret_value()} from {__file__}")
        if message.text == "file":
            artifacts.save("out/page.html", "<script>alert(1)</script>", "text/html")
            artifacts.save("notes.txt", "Grüße")
        text = f"{config.greeting}, {message.text}{''.join(config.style.endings)}" * config.times
        await displayer.display_thought(f"Thinking in {message.locale}")
        return StopEvent(final_message=text.upper() if config.style.shout else text)


class Draft(StartEvent):
    title: str
    pages: int = 1
    due: date | None = None
    seconds: float | None = Field(None, ge=0, le=1000)


class Verdict(ControlEvent):
    approved: bool
    note: str = ""


async def ask(draft: Draft) -> InputRequest[Verdict | Expired]:
    return InputRequest(prompt=f"Publish {draft.title}?", deadline=draft.seconds and timedelta(seconds=draft.seconds))


async def publish(answer: Verdict | Expired) -> StopEvent:
    return StopEvent(final_message="expired" if isinstance(answer, Expired) else f"{answer.approved} {answer.note}")


review = GraphBuilder("review").add_node(ask).add_node(publish)


class Begun(ControlEvent):
    text: str


async def begin(message: UserMessageEvent) -> Begun:
    with Path(os.environ["BEGUN"]).open("a") as file:
        file.write(f"{message.text}\n")
    return Begun(text=message.text)


async def linger(begun: Begun, displayer: EventDisplayer) -> StopEvent:
    await displayer.display_chunk("waiting")
    if os.environ.get("LINGER"):
        await asyncio.Event().wait()
    return StopEvent(final_message=begun.text)


lingering = GraphBuilder("lingering").add_node(begin).add_node(linger)
