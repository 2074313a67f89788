"""The named flows and `BaseFlow`, with transfer and escalation at every kind of parent."""

import asyncio

import pytest
from pydantic import BaseModel

import graphflow
from graphflow import (
    END,
    START,
    Agent,
    AgentReply,
    BaseFlow,
    ChunkEvent,
    ControlEvent,
    Done,
    EscalationEvent,
    GraphBuilder,
    InvocationContext,
    LoopAgent,
    Runner,
    SequentialAgent,
    StartEvent,
    StopEvent,
    TransferEvent,
    Turn,
    UserMessageEvent,
    Workflow,
    exit_loop,
    run,
    step,
)
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import content, declarations, give_up, hand_to, problems, results, speakers, texts, transfer


def scripted(name, *replies, **options):
    return Agent(name, model=ScriptedModel(replies), **options)


def offered(request):
    tool = declarations(request).get("transfer_to_agent")
    return tool.parameters_json_schema["properties"]["agent_name"]["enum"] if tool else []


async def chat(agent, script, messages=2, store=None):
    """Who spoke for each message, and the model."""
    model = ScriptedModel(script)
    async with Runner(agent, model=model, store=store) as runner:
        return [speakers(await runner.run(f"m{n}", session="s")) for n in range(messages)], model


async def test_a_transfer_lasts_across_messages_until_the_next(store):
    agent = Agent("a", children=[Agent("b", children=[Agent("deep")]), Agent("c")])
    script = [transfer("b"), "B.", transfer("c"), "C.", transfer("a"), "A.", "A."]
    spoke, model = await chat(agent, script, 4, store)
    assert spoke == [["a", "b"], ["b", "c"], ["c", "a"], ["a"]]
    assert offered(model.requests[0]) == ["b", "c"] and offered(model.requests[1]) == ["deep", "a", "c"]


@pytest.mark.parametrize(
    "child",
    [
        Agent("b", flow="single"),
        Agent("b", disallow_transfer_to_parent=True),
        Agent("b", flow="sequential", children=[Agent("inner")]),
    ],
)
async def test_an_agent_that_could_not_transfer_back_does_not_keep_the_conversation(child):
    spoke, model = await chat(Agent("a", children=[child]), [transfer("b"), "B.", "A."])
    assert spoke[1] == ["a"] and offered(model.requests[1]) == []


async def test_a_made_up_name_goes_back_to_the_model():
    model = ScriptedModel([transfer("sales"), transfer("billing"), "Paid."])
    result = await run(Agent("a", model=model, children=[Agent("billing")]), "hi")
    assert "billing" in results(model.requests[1])[0]["error"] and result.output.agent == "billing"
    assert [each for each in result.events if isinstance(each, TransferEvent)] == [
        TransferEvent(agent="a", to="billing")
    ]


async def test_of_two_transfers_the_first_is_taken():
    model = ScriptedModel([[transfer("b"), transfer("c")], "B."])
    result = await run(Agent("a", model=model, children=[Agent("b"), Agent("c")]), "hi")
    assert speakers(result) == ["a", "b"]
    assert [use.result.outcome for use in graphflow.tool_uses(result.events)] == ["ok", "error"]


@pytest.mark.parametrize(
    "calls",
    [
        [call("hand_to", name="b"), transfer("c")],
        [transfer("b"), call("hand_to", name="c")],
        [call("hand_to", name="b"), call("hand_to", name="c")],
    ],
)
async def test_a_transfer_that_loses_to_another_tools_goes_back_as_an_error(calls, store):
    agent = Agent("a", tools=[hand_to], children=[Agent("b"), Agent("c")])
    spoke, model = await chat(agent, [calls, "B.", transfer("a"), "A."], store=store)
    assert spoke == [["a", "b"], ["b", "a"]]
    made, lost = (part.function_response.response for part in model.requests[3].contents[2].parts)
    assert "error" not in made and "transferred_to" not in lost
    assert "not transferred to c, because an earlier call of this reply transferred it to b" in lost["error"]
    assert sum("not transferred to c" in text for _, text in texts(model.requests[1])) == 1


async def test_two_tools_may_agree_on_a_transfer():
    model = ScriptedModel([[call("hand_to", name="b"), transfer("b")], "B."])
    result = await run(Agent("a", model=model, tools=[hand_to], children=[Agent("b")]), "hi")
    assert speakers(result) == ["a", "b"] and not any("error" in text for _, text in texts(model.requests[1]))


async def test_a_transfer_that_loses_to_an_escalation_goes_back_as_an_error(store):
    agent = Agent("a", children=[Agent("b", tools=[give_up]), Agent("c")])
    spoke, model = await chat(agent, [transfer("b"), [transfer("c"), call("give_up")], "A.", "A."], store=store)
    told = [text for _, text in texts(model.requests[2]) if "[b] got this from the tool transfer_to_agent" in text]
    assert spoke[0] == ["a", "b", "a"] and len(told) == 1
    assert "not transferred to c, because this reply escalated" in told[0] and "transferred_to" not in told[0]


async def test_a_transfer_is_made_if_the_one_before_it_was_blocked():
    def guard(args):
        return {"error": "Not allowed."} if args["agent_name"] == "admin" else None

    model = ScriptedModel([[transfer("admin"), transfer("b")], "B."])
    agent = Agent("a", model=model, children=[Agent("admin"), Agent("b")], before_tool_callback=guard)
    assert speakers(await run(agent, "hi")) == ["a", "b"]
    assert texts(model.requests[1])[-1][1].endswith('{"transferred_to":"b"}')


async def test_a_transfer_in_a_turn_that_was_cancelled_does_not_read_as_made(store):
    model = ScriptedModel([[transfer("b"), call("give_up")], "A."])
    agent = Agent("a", tools=[graphflow.FunctionTool(give_up, require_confirmation=True)], children=[Agent("b")])
    async with Runner(agent, model=model, store=store) as runner:
        await runner.run("hi", session="s")
        assert speakers(await runner.run("again", session="s", if_paused="cancel")) == ["a"]
    told = model.requests[1].contents[2].parts[0].function_response.response
    assert told == {"error": "The conversation was not transferred to b, because the turn was cut short."}


async def test_a_lost_transfer_leaves_the_tools_own_error_as_it_is():
    def complain(tool_context):
        tool_context.actions.transfer_to_agent = "c"
        return {"error": {"code": 7}}

    model = ScriptedModel([[transfer("b"), call("complain")], "B."])
    await run(Agent("a", model=model, tools=[complain], children=[Agent("b"), Agent("c")]), "hi")
    assert '{"error":{"code":7},"transfer_error":"The conversation was not' in texts(model.requests[1])[-1][1]


async def test_other_agents_turns_are_attributed_context():
    model = ScriptedModel([["Over to b.", transfer("b")], "B."])
    await run(Agent("a", model=model, children=[Agent("b")]), "hi")
    contents = model.requests[1].contents
    assert all(each.role == "user" and all(part.text for part in each.parts) for each in contents)
    assert ("user", "For context: [a] said: Over to b.") in texts(model.requests[1])


async def test_a_tool_may_transfer_to_any_agent_that_can_hold_the_conversation(store):
    steps = Agent("steps", flow="sequential", children=[Agent("one", tools=[hand_to]), Agent("two")])
    agent = Agent("a", flow="single", tools=[hand_to], children=[steps, Agent("b", children=[Agent("deep")])])
    script = [call("hand_to", name="two"), call("hand_to", name="steps"), call("hand_to", name="deep"), "Deep.", "A."]
    spoke, model = await chat(agent, script, store=store)
    assert spoke == [["a", "a", "one", "deep"], ["a"]]
    assert "cannot be transferred to 'two'" in results(model.requests[1])[0]["error"]


async def test_a_conversation_inside_a_sequence_stays_in_it():
    agent = Agent("s", flow="sequential", children=[Agent("a", children=[Agent("b")]), Agent("last")])
    spoke, model = await chat(agent, [transfer("b"), "B.", "L.", "A.", "L."])
    assert spoke == [["a", "b", "last"], ["a", "last"]]
    assert [offered(each) for each in model.requests[:3]] == [["b"], ["a"], []]


async def test_escalation_at_the_root_ends_the_run_with_no_further_model_call():
    model = ScriptedModel([call("give_up")] * 5)
    result = await run(Agent("a", model=model, tools=[give_up]), "hi")
    assert (result.status, result.text, len(model.requests), result.path.count("give_up")) == (
        "escalated",
        "too hard",
        1,
        1,
    )


async def test_an_llm_parent_takes_over_and_keeps_the_conversation():
    spoke, model = await chat(
        Agent("a", children=[Agent("b", tools=[give_up])]), [transfer("b"), call("give_up"), "A.", "A."]
    )
    assert spoke == [["a", "b", "a"], ["a"]] and "too hard" in texts(model.requests[2])[-1][1]


async def test_escalation_goes_before_transfer_once_the_other_calls_have_finished():
    def note(tool_context):
        tool_context.state["noted"] = tool_context.actions.skip_summarization = True

    model = ScriptedModel([[transfer("b"), call("give_up"), call("note")]])
    result = await run(Agent("a", model=model, tools=[give_up, note], children=[Agent("b")]), "hi")
    assert (result.status, result.state) == ("escalated", {"noted": True})


async def test_a_sequence_passes_on_state_and_messages():
    second = scripted("b", "B.", instruction="Got {x}")
    agent = SequentialAgent("s", sub_agents=[scripted("a", "A.", output_key="x"), second], output_key="all")
    result = await run(agent, "hi")
    assert (result.text, result.state) == ("B.", {"x": "A.", "all": "B."})
    assert texts(second.model.requests[0]) == [("user", "hi"), ("user", "For context: [a] said: A.")]


async def test_a_sequence_skips_the_rest_on_an_escalation():
    agent = Agent("s", flow="sequential", children=[scripted("a", call("give_up"), tools=[give_up]), scripted("b")])
    assert (await run(agent, "hi")).output == EscalationEvent(reason="too hard")


async def test_a_loop_ends_normally_after_max_iterations():
    result = await run(LoopAgent("l", max_iterations=3, children=[scripted("w", "1", "2", "3")]), "hi")
    assert (result.status, result.text) == ("completed", "3")


async def test_what_follows_a_loop_runs(store):
    loop = Agent(
        "l", flow="loop", children=[scripted("work", "1", call("exit_loop"), tools=[exit_loop])], output_key="k"
    )
    result = await run(Agent("s", flow="sequential", children=[loop, scripted("summary", "S.")]), "hi", store=store)
    assert speakers(result) == ["work", "work", "summary"] and result.state == {"k": "1"}


async def test_an_escalation_ends_only_the_inner_loop():
    worker = scripted("worker", *["1", call("exit_loop")] * 3, tools=[exit_loop])
    agent = Agent("outer", flow="loop", max_iterations=3, children=[Agent("inner", flow="loop", children=[worker])])
    assert speakers(await run(agent, "hi")) == ["worker"] * 6


async def test_cancelling_a_streams_consumer_stops_a_loop():
    model, running = ScriptedModel(["again"] * 400), asyncio.Event()

    async def consume():
        async for event in graphflow.stream(
            Agent("l", flow="loop", model=model, children=[Agent("w", tools=[exit_loop])]), "hi"
        ):
            if isinstance(event, ChunkEvent):
                running.set()

    task = asyncio.create_task(consume())
    await running.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(model.requests) < 400 and asyncio.all_tasks() == {asyncio.current_task()}


async def test_parallel_children_do_not_see_each_other_and_are_read_in_their_own_order(store):
    quick_is_done = asyncio.Event()

    async def wait(context):
        await quick_is_done.wait()

    async def signal(context):
        quick_is_done.set()

    slow = scripted("slow", "S.", before_agent_callback=wait, output_key="x")
    quick = scripted("quick", "Q.", after_agent_callback=signal, output_key="y")
    last = scripted("last", "L.")
    both = Agent("both", flow="parallel", children=[slow, quick], output_key="both")
    result = await run(Agent("s", flow="sequential", children=[both, last]), "hi", store=store)
    assert result.state == {"x": "S.", "y": "Q.", "both": "S.\n\nQ."}
    assert texts(slow.model.requests[0]) == [("user", "hi")]
    assert [text[-2:] for _, text in texts(last.model.requests[0])] == ["hi", "S.", "Q."]


async def test_a_parallel_flow_escalates_once_its_other_children_are_done():
    children = [
        scripted("a", call("give_up"), tools=[give_up]),
        scripted("b", call("x"), call("x"), "B.", output_key="b"),
    ]
    result = await run(Agent("p", flow="parallel", children=children), "hi")
    assert (result.status, result.text, result.state) == ("escalated", "too hard", {"b": "B."})


def test_parallel_children_cannot_share_an_output_key():
    deep = Agent("s", flow="sequential", children=[Agent("b", output_key="k")])
    assert "output_key 'k'" in str(problems(Agent("p", flow="parallel", children=[Agent("a", output_key="k"), deep])))


def test_actions_exits_exist_only_where_a_tool_can_reach_them():
    def exits(**options):
        return {(each.event, each.possible) for each in graphflow.compile(Agent("a", **options)).exits}

    assert exits(tools=[graphflow.FunctionTool(lambda: 1, name="f")]) == {(AgentReply, False)}
    assert exits(tools=[give_up]) == {(AgentReply, False), (EscalationEvent, True)}


async def test_a_base_flow_wires_children_and_nodes_of_its_own():
    class FirstOrSecond(BaseFlow):
        def wire(self, builder):
            async def choose(turn: Turn, context: InvocationContext) -> Turn | Done:
                text = context.user_message.text
                return Turn(to=text) if text else Done(text="Say a name.")

            builder.add_node(choose).add_edge(START, "choose").add_edge("choose", END, on=Done)
            for child in builder.children:
                builder.add_edge("choose", builder.add_child(child), on=Turn, when={"to": child.name})

    agent = Agent("pick", flow=FirstOrSecond(), children=[scripted("a"), scripted("b", "B.")], output_key="k")
    assert (await run(agent, "b")).state == {"k": "B."}
    assert (await run(agent, "")).text == "Say a name."


class Shout(Workflow):
    """Shouts."""

    @step
    async def shout(self, event: UserMessageEvent) -> StopEvent | EscalationEvent:
        return StopEvent(final_message=event.text.upper()) if event.text != "m1" else EscalationEvent(reason="Hoarse.")


async def test_a_workflow_can_be_transferred_to_and_can_escalate(store):
    spoke, model = await chat(Agent("a", children=[Shout]), [transfer("Shout"), transfer("Shout"), "A."], store=store)
    assert spoke == [["a"], ["a", "a"]] and "Shout: Shouts." in model.requests[0].config.system_instruction
    assert ("user", "For context: [Shout] said: M0") in texts(model.requests[1])
    assert "Hoarse." in texts(model.requests[2])[-1][1]


async def test_a_workflow_with_a_typed_start_gets_the_answer_before_it():
    class Numbers(StartEvent):
        values: list[int]

    async def add(numbers: Numbers) -> StopEvent:
        return StopEvent(result=sum(numbers.values))

    children = [scripted("a", {"values": [1, 2]}), GraphBuilder("sum").add_node(add)]
    assert (await run(Agent("s", flow="sequential", children=children), "hi")).output.result == 3


class Item(ControlEvent):
    text: str


class Verdict(ControlEvent):
    score: int


async def test_an_agent_is_a_step_with_a_history_of_its_own(store):
    model = ScriptedModel([lambda request: {"score": len(texts(request)[-1][1])}] * 2)

    def prompt(item: Item) -> str:
        return item.text

    class Judge(Workflow):
        @step
        async def split(self, event: UserMessageEvent) -> list[Item]:
            return [Item(text=word) for word in event.text.split()]

        judge = step.call(Agent("judge", model=model, output_schema=Verdict), input=prompt)

        @step
        async def total(self, verdicts: list[Verdict]) -> StopEvent:
            return StopEvent(result=[each.score for each in verdicts])

    assert (await run(Judge, "a bcd", store=store)).output.result == [1, 3]
    assert [len(each.contents) for each in model.requests] == [1, 1]


@pytest.mark.parametrize(("history", "length"), [("own", 1), ("session", 3)])
async def test_an_agent_step_sees_the_sessions_chat_only_if_asked(history, length):
    agent = scripted("a", "one", "two")
    async with Runner(GraphBuilder("g").add_node(agent, history=history)) as runner:
        await runner.run("hi", session="s")
        await runner.run("more", session="s")
    assert len(agent.model.requests[1].contents) == length


async def test_a_workflow_in_a_parallel_flow_is_not_seen_by_its_siblings():
    shouted = asyncio.Event()

    async def wait(context):
        await shouted.wait()

    late = scripted("late", "L.", before_agent_callback=wait)
    async for event in graphflow.stream(Agent("p", flow="parallel", children=[Shout, late]), "hi"):
        if isinstance(event, AgentReply):
            shouted.set()
    assert texts(late.model.requests[0]) == [("user", "hi")]


async def test_agent_steps_that_share_the_sessions_chat_each_answer_their_own_prompt(store):
    async def split(event: UserMessageEvent) -> list[Item]:
        return [Item(text=word) for word in event.text.split()]

    def prompt(item: Item) -> str:
        return item.text

    async def join(replies: list[AgentReply]) -> StopEvent:
        return StopEvent(result=[each.final_message for each in replies])

    builder = GraphBuilder("g").add_node(split).add_node(Agent("echo"), input=prompt, history="session").add_node(join)
    model = ScriptedModel([lambda request: texts(request)[-1][1]] * 3)
    assert (await run(builder, "a b c", model=model, store=store)).output.result == ["a", "b", "c"]


def test_the_agents_of_one_conversation_may_share_an_output_key_but_not_with_a_parallel_one():
    desk = Agent("desk", tools=[hand_to], children=[Agent(f"a{n}", tools=[give_up], output_key="k") for n in range(20)])
    assert graphflow.compile(desk).nodes["a19"].kind == "agent"
    assert "output_key 'k'" in str(problems(Agent("p", flow="parallel", children=[desk, Agent("b", output_key="k")])))


async def test_items_of_a_fan_out_share_the_sessions_history_but_not_each_others_turns():
    class Item(ControlEvent):
        text: str

    def to_text(item: Item) -> str:
        return item.text

    class Gist(ControlEvent):
        text: str

    def to_gist(reply: StopEvent) -> Gist:
        return Gist(text=reply.final_message)

    everyone = asyncio.Barrier(2)

    async def wait_for_the_other(context, request):
        await everyone.wait()

    class Batch(Workflow):
        @step
        async def split(self, event: UserMessageEvent) -> list[Item]:
            return [Item(text=each) for each in event.text]

        agent = Agent("reader", before_model_callback=wait_for_the_other)
        read = step.call(agent, input=to_text, output=to_gist, history="session")

        @step
        async def end(self, gists: list[Gist]) -> StopEvent:
            return StopEvent()

    model = ScriptedModel([lambda request: texts(request)[-1][1].upper()] * 4)
    async with Runner(Batch, model=model) as runner:
        await runner.run("ab", session="s")
        await runner.run("cd", session="s")
    assert sorted("".join(text for _, text in texts(each)) for each in model.requests) == ["a", "aAbBc", "aAbBd", "b"]


class Pair(BaseModel):
    x: str
    y: str


def pair_tool(tool_context):
    tool_context.actions.skip_summarization = True
    return {"x": "1", "y": "2"}


class PairFlow(Workflow):
    @step
    async def answer(self, event: UserMessageEvent) -> StopEvent:
        return StopEvent(final_message="Here it is.", result={"x": "1", "y": "2"})


PAIR_MAKERS = {
    "a tool's result": lambda: scripted("maker", call("pair_tool"), tools=[pair_tool]),
    "a parallel flow": lambda: Agent("maker", flow="parallel", children=[scripted("x", "1"), scripted("y", "2")]),
    "a workflow": lambda: PairFlow,
    "a schema, then a callback's text": lambda: scripted(
        "maker", {"x": "1", "y": "2"}, output_schema=Pair, after_agent_callback=lambda context: content("PS")
    ),
}


@pytest.mark.parametrize("maker", PAIR_MAKERS.values(), ids=PAIR_MAKERS)
async def test_an_output_that_is_not_the_last_message_is_still_the_next_childs_input(maker):
    agent = Agent("all", flow="sequential", children=[maker(), scripted("taker", "Got it.", input_schema=Pair)])
    assert (await run(agent, "hi")).text == "Got it."


@pytest.mark.parametrize("maker", PAIR_MAKERS.values(), ids=PAIR_MAKERS)
async def test_a_loop_that_is_left_has_the_whole_output_of_the_child_before(maker):
    alone = await run(Agent("all", flow="sequential", children=[maker()]), "hi")
    critic = scripted("critic", call("exit_loop"), tools=[exit_loop])
    looped = await run(Agent("all", flow="loop", children=[maker(), critic]), "hi")
    assert (looped.text, looped.output.result) == (alone.text, {"x": "1", "y": "2"})
