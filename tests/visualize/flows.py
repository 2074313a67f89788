"""Flows for the diagram tests, which between them use every kind of edge and mark."""

from graphflow import (
    ControlEvent,
    EscalationEvent,
    ExceptionEvent,
    GraphBuilder,
    InputRequest,
    Retry,
    State,
    StopEvent,
    UserMessageEvent,
)


class Document(ControlEvent):
    text: str


class Summary(ControlEvent):
    text: str


class Draft(ControlEvent):
    text: str
    round: int = 1


class Feedback(ControlEvent):
    round: int


class Outline(ControlEvent):
    text: str


class Approval(ControlEvent):
    approved: bool


def essay():
    async def write(topic: UserMessageEvent, feedback: Feedback | None) -> Draft:
        """Writes a draft."""
        return Draft(text=topic.text, round=feedback.round + 1 if feedback else 1)

    async def review(draft: Draft) -> Feedback | StopEvent:
        return StopEvent(final_message=draft.text) if draft.round == 3 else Feedback(round=draft.round)

    return GraphBuilder("essay").add_node(write, retry=3, timeout=30).add_node(review, max_executions=5).build()


def report():
    """A fan-out and its join, a sub-graph with a loop, a wait, guards, an escalation and a handler.

    The word `flaky` fails once and the word `broken` always.
    """
    tried = set()

    async def split(message: UserMessageEvent, state: State) -> list[Document]:
        state["words"] = message.text.split()
        return [Document(text=word) for word in message.text.split()]

    async def summarise(document: Document) -> Summary:
        if document.text == "broken" or (document.text == "flaky" and "flaky" not in tried):
            tried.add(document.text)
            raise ValueError(f"cannot read {document.text}")
        return Summary(text=document.text.upper())

    async def merge(summaries: list[Summary], state: State) -> Outline:
        state["words"].append("merged")
        return Outline(text=" ".join(each.text for each in summaries))

    def brief(outline: Outline) -> str:
        return outline.text

    def written(stop: StopEvent) -> Draft:
        return Draft(text=stop.final_message)

    async def ask(draft: Draft) -> InputRequest[Approval]:
        return InputRequest[Approval](prompt=f"Publish {draft.text}?")

    async def publish(approval: Approval, state: State) -> StopEvent:
        state["published"] = True
        return StopEvent(final_message="published")

    async def hand_over(approval: Approval) -> EscalationEvent:
        return EscalationEvent(reason="refused")

    async def log_error(error: ExceptionEvent) -> None:
        return None

    builder = GraphBuilder("report")
    builder.add_node(split).add_node(summarise, retry=Retry(2, wait=0), concurrency=4).add_node(merge)
    builder.add_node(essay(), input=brief, output=written)
    builder.add_node(ask).add_node(publish).add_node(hand_over).add_node(log_error, handles=["summarise"])
    builder.add_edge("ask.input", publish, when={"approved": True})
    builder.add_edge("ask.input", hand_over, otherwise=True)
    return builder.build()
