"""What `Llm.complete(history=True)` reads and adds, wherever its node is."""

import asyncio

import pytest

from graphflow import (
    Agent,
    AgentTool,
    Attachment,
    ControlEvent,
    GraphBuilder,
    Llm,
    ModelError,
    RunError,
    Runner,
    StopEvent,
    UserMessageEvent,
    run,
)
from graphflow.testing import ScriptedModel, call, run_virtual
from tests.agents.reading import texts


def asker(*first, name="asker", prompt=lambda event: event.text, delay=0):
    async def ask(event: UserMessageEvent, llm: Llm) -> StopEvent:
        await asyncio.sleep(delay)
        for each in first:
            await llm.complete(each, history=True)
        return StopEvent(final_message=await llm.complete(prompt(event), history=True))

    return GraphBuilder(name).add_node(ask).build()


def parent(*children, flow="sequential"):
    return Agent("parent", flow=flow, children=list(children))


class Said(ControlEvent):
    text: str


def as_step(agent, **options):
    """A workflow that gives the message to an agent, and then to an `Llm`."""

    def enter(event: UserMessageEvent) -> str:
        return event.text

    def leave(stop: StopEvent, event: UserMessageEvent) -> Said:
        return Said(text=event.text)

    async def after(said: Said, llm: Llm) -> StopEvent:
        return StopEvent(final_message=await llm.complete(said.text, history=True))

    return GraphBuilder("outer").add_node(agent, input=enter, output=leave, **options).add_node(after).build()


async def asked(flow, replies, messages=("a", "b"), **options):
    """The texts of each request in a session."""
    model = ScriptedModel(list(replies))
    async with Runner(flow, model=model, **options) as runner:
        for message in messages:
            await runner.run(message, session="s")
    return [[text.removeprefix("For context: ") for _, text in texts(request)] for request in model.requests]


async def test_a_child_reads_each_message_and_answer_once(store):
    assert await asked(parent(asker()), "123", "abc", store=store) == [["a"], list("a1b"), list("a1b2c")]


async def test_a_message_that_the_user_repeats_is_there_twice():
    assert (await asked(parent(asker()), "12", "aa"))[1] == list("a1a")


async def test_children_read_each_others_answers_and_not_their_prompts():
    requests = await asked(parent(asker("Think.", name="x"), asker(name="y"), Agent("z")), "12345678")
    assert requests[:3] == [["a", "Think."], ["a", "Think.", "1", "a"], ["a", "[x] said: 2"]]
    assert requests[4] == ["a", "Think.", "1", "a", "2", "[y] said: 3", "[z] said: 4", "b", "Think."]
    assert requests[7] == ["a", "[x] said: 2", "[y] said: 3", "4", "b", "[x] said: 6", "[y] said: 7"]


async def test_a_child_that_is_transferred_to_reads_the_message_once():
    requests = await asked(parent(asker(), flow="auto"), [call("transfer_to_agent", agent_name="asker"), "1"], "a")
    assert requests[1].count("a") == 1


@pytest.mark.parametrize("prompt", [lambda event: event, lambda event: event.text])
async def test_a_message_with_a_file_is_sent_once(prompt):
    model = ScriptedModel(["1"])
    message = UserMessageEvent(text="a", attachments=[Attachment(mime_type="image/png", data=b"png")])
    await run(parent(asker(prompt=prompt)), message, model=model)
    assert [len(content.parts) for content in model.requests[0].contents] == [2]


async def test_the_same_words_about_another_file_are_another_question():
    other = UserMessageEvent(text="a", attachments=[Attachment(mime_type="image/png", data=b"png")])
    assert (await asked(parent(asker(prompt=lambda event: other)), "1", "a"))[0].count("a") == 2


async def together(ctx):
    await asyncio.gather(*map(ctx.run, ctx.children))


@pytest.mark.parametrize("flow", ["parallel", together])
def test_a_parallel_child_does_not_read_one_that_was_quicker(flow):
    tree = parent(Agent("quick"), asker("Think.", delay=5), flow=flow)
    requests = run_virtual(asked(tree, "123456"))
    assert requests[1] == ["a", "Think."]
    assert requests[4] == ["a", "[quick] said: 1", "Think.", "2", "a", "3", "b", "Think."]


async def test_a_child_of_an_agent_tool_reads_the_tools_request_once():
    caller = Agent("caller", tools=[AgentTool(parent(asker()))])
    assert (await asked(caller, [call("parent", request="q"), "1", "2"], "a"))[1] == ["q"]


async def test_under_an_agent_that_is_a_step_it_is_still_the_sessions_chat():
    assert (await asked(as_step(parent(asker())), "1234"))[2] == list("a1a2b")


async def test_a_step_does_not_repeat_what_an_agent_before_it_has_logged():
    requests = await asked(as_step(Agent("x"), history="session"), "1234")
    assert requests[3] == ["a", "[x] said: 1", "2", "b", "[x] said: 3"]


async def test_a_tool_reads_neither_the_message_twice_nor_that_its_own_call_was_interrupted():
    async def consult(llm: Llm) -> str:
        return await llm.complete("a", history=True)

    requests = await asked(Agent("x", tools=[consult]), [call("consult"), "1", "2"], "a")
    assert requests[1] == ["a"]


async def test_a_resumed_child_reads_the_message_once(sqlite_url):
    model = ScriptedModel(["1", ModelError(status=404), "2"])
    async with Runner(parent(asker()), model=model, store=sqlite_url) as runner:
        await runner.run("a", session="s")
        with pytest.raises(RunError) as failed:
            await runner.run("b", session="s")
    async with Runner(parent(asker()), model=model, store=sqlite_url) as runner:
        await runner.resume(failed.value.result.run_id)
    assert [text for _, text in texts(model.requests[2])] == list("a1b")
