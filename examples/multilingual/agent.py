"""A shop's help desk that answers in the customer's language, from settings that an admin can change."""

import re
import unicodedata
from datetime import time
from typing import Literal, get_args

from pydantic import Field

from graphflow import (
    AgentConfig,
    ControlEvent,
    EventDisplayer,
    LocaleHandler,
    LocaleString,
    StepConfig,
    StopEvent,
    ThreadContext,
    UserMessageEvent,
    Workflow,
    step,
)

Topic = Literal["hours", "returns", "shipping"]


class Policies(StepConfig):
    opens: time = time(9)
    closes: time = time(18)
    return_days: int = Field(default=14, ge=0, description="With 0, nothing can be returned")
    free_shipping_from: int = Field(default=50, ge=0, description="The order's value, in the shop's currency")
    currency: str = "EUR"


class ShopConfig(AgentConfig):
    shop: str = Field(default="Paper & Ink", description="The name under which the desk answers")
    greet: bool = Field(default=True, description="Whether the first answer of a session begins with a greeting")
    policies: Policies = Policies()


class Question(ControlEvent):
    topic: Topic


class Answer(ControlEvent):
    text: str


def _words(text: str) -> tuple[str, ...]:
    """An `ö` may have been typed or saved as one character or as two."""
    return tuple(re.findall(r"\w+", unicodedata.normalize("NFC", text).lower()))


class HelpDesk(Workflow):
    config = ShopConfig()

    @step(name=LocaleString(en="Find the topics", de="Themen finden", fr="Trouver les sujets", no="Finn emnene"))
    async def understand(
        self, message: UserMessageEvent, t: LocaleHandler, displayer: EventDisplayer
    ) -> list[Question]:
        """A message may ask about several things. Each language's file lists how the words for each begin."""
        await displayer.display_thought(t("agent.thought.reading"))
        words = _words(message.text)
        stems = {topic: _words(t(f"{topic}.words")) for topic in get_args(Topic)}
        return [Question(topic=topic) for topic in stems if any(word.startswith(stems[topic]) for word in words)]

    @step(name=LocaleString(en="Look it up", de="Nachschlagen", fr="Chercher la réponse", no="Slå opp"))
    async def answer(self, question: Question, policies: Policies, t: LocaleHandler) -> Answer:
        if question.topic == "hours":
            return Answer(text=t("hours.answer", opens=f"{policies.opens:%H:%M}", closes=f"{policies.closes:%H:%M}"))
        if question.topic == "returns":
            return Answer(text=t("returns.answer", count=policies.return_days))
        return Answer(text=t("shipping.answer", amount=policies.free_shipping_from, currency=policies.currency))

    @step(name=LocaleString(en="Reply", de="Antworten", fr="Répondre", no="Svar"))
    async def reply(
        self, answers: list[Answer], config: ShopConfig, session: ThreadContext, t: LocaleHandler
    ) -> StopEvent:
        parts = [answer.text for answer in answers] or [t("unknown")]
        if config.greet and not await session.get("greeted"):
            parts.insert(0, t("greeting", shop=config.shop))
            await session.set("greeted", True)
        return StopEvent(final_message=" ".join(parts))


root_agent = HelpDesk
