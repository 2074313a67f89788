"""The AG-UI endpoint, read with the protocol's own types."""

from ag_ui import core as ag
from google.genai import types
from pydantic import TypeAdapter

from examples.refund.agent import root_agent as refunds
from graphflow import EventDisplayer, Retry, StopEvent, UserMessageEvent
from graphflow.testing import ScriptedModel, call
from tests.flows import flow
from tests.server.served import Greeter, review

EVENT = TypeAdapter(ag.Event)


async def run_agent(client, run_id, content=None, **fields):
    messages = [ag.UserMessage(id=f"{run_id}-user", content=content)] if content else []
    given = ag.RunAgentInput(thread_id="t", run_id=run_id, messages=messages, **fields)
    body = given.model_dump(mode="json", by_alias=True)
    events = [EVENT.validate_python(each) async for each in client.messages("/api/agui", "POST", json=body)]
    assert isinstance(events[0], ag.RunStartedEvent) and events[0].run_id == run_id
    opened = set()
    for event in events:
        if isinstance(event, ag.TextMessageStartEvent | ag.ReasoningMessageStartEvent):
            opened.add(event.message_id)
        elif isinstance(event, ag.TextMessageContentEvent | ag.ReasoningMessageContentEvent):
            assert event.message_id in opened and event.delta
        elif isinstance(event, ag.TextMessageEndEvent | ag.ReasoningMessageEndEvent):
            opened.remove(event.message_id)
    assert not opened
    return events


def of(events, kind):
    return [each for each in events if isinstance(each, kind)]


def text(events, kind=ag.TextMessageContentEvent):
    return "".join(each.delta for each in of(events, kind))


async def test_a_tool_s_confirmation_is_an_interrupt_that_the_next_run_answers(serve, sqlite_url):
    script = [[types.Part(text="Let me see.", thought=True), "One moment.", call("refund", order=7)], "It is done."]
    client = await serve(refunds, model=ScriptedModel(script), store=sqlite_url)
    events = await run_agent(client, "1", "Refund 7")
    assert (text(events), text(events, ag.ReasoningMessageContentEvent)) == ("One moment.", "Let me see.")
    assert text(events, ag.ToolCallArgsEvent) == '{"order":7}'
    (interrupt,) = events[-1].outcome.interrupts
    assert interrupt.tool_call_id == of(events, ag.ToolCallStartEvent)[0].tool_call_id
    assert interrupt.response_schema["required"] == ["approved"]

    answer = ag.ResumeEntry(interrupt_id=interrupt.id, status="resolved", payload={"approved": True})
    events = await run_agent(client, "2", resume=[answer])
    assert of(events, ag.ToolCallResultEvent)[0].tool_call_id == interrupt.tool_call_id
    assert (text(events), events[-1].outcome.type) == ("It is done.", "success")
    assert of(events, ag.StateSnapshotEvent)[0].snapshot == {"refunded": [7]}


async def test_an_answer_that_was_not_streamed_is_sent_and_a_failure_is_an_error(serve):
    client = await serve(Greeter)
    image = ag.ImagePart(source=ag.DataSource(value="+/8=", mime_type="image/png"))
    assert text(await run_agent(client, "1", [ag.TextPart(text="Ada"), image])) == "Hello, Ada!"
    last = (await run_agent(client, "2", "fail"))[-1]
    assert (type(last), last.code, last.message) == (ag.RunErrorEvent, "RuntimeError", "The run failed at greet.")


async def test_a_snapshot_takes_back_a_failed_attempt_s_text(serve):
    words = iter(["wrong", "right"])

    async def speak(message: UserMessageEvent, displayer: EventDisplayer) -> StopEvent:
        await displayer.display_chunk(word := next(words))
        assert word == "right"
        return StopEvent(final_message=word)

    client = await serve(flow((speak, {"retry": Retry(attempts=2, wait=lambda _: 0)})))
    (snapshot,) = of(await run_agent(client, "1", "go"), ag.MessagesSnapshotEvent)
    assert [each.content for each in snapshot.messages] == ["go", "right"]


async def test_a_custom_start_event_is_forwarded_and_an_abandoned_interrupt_cancels(serve):
    client = await serve(review)
    (interrupt,) = (await run_agent(client, "1", forwarded_props={"input": {"title": "it"}}))[-1].outcome.interrupts
    events = await run_agent(client, "2", resume=[ag.ResumeEntry(interrupt_id=interrupt.id, status="cancelled")])
    assert (interrupt.message, events[-1].outcome.type) == ("Publish it?", "cancelled")
