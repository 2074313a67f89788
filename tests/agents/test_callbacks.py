"""The six callbacks."""

import pytest

import graphflow
from graphflow import Agent, AgentTool, ChunkEvent, LlmResponse, RunError, Runner, run, tool_uses
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import content, problems, results, texts


def double(n: int):
    return 2 * n


async def shown(agent):
    stream = graphflow.stream(agent, "hi")
    return "".join([event.text async for event in stream if isinstance(event, ChunkEvent)]), stream.result


async def test_all_six_are_called_in_order_with_their_parameters():
    seen = []

    async def before_tool(invocation_context, tool, args, tool_context):
        seen.append(
            ("before_tool", invocation_context.agent.name, tool.name, args, bool(tool_context.function_call_id))
        )

    agent = Agent(
        "a",
        model=ScriptedModel([call("double", n=1), "ok"]),
        tools=[double],
        before_agent_callback=lambda c: seen.append(("before_agent", c.user_content.parts[0].text, c.session_id)),
        before_model_callback=lambda c, request: seen.append(("before_model", request.model, len(request.contents))),
        after_model_callback=lambda c, response: seen.append(("after_model", response.text)),
        before_tool_callback=before_tool,
        after_tool_callback=lambda c, t, a, tc, response: seen.append(("after_tool", response)),
        after_agent_callback=lambda c: seen.append(("after_agent", c.user_id)),
    )
    await run(agent, "hi", session="s", user="u")
    assert seen == [
        ("before_agent", "hi", "s"),
        ("before_model", "scripted", 1),
        ("after_model", ""),
        ("before_tool", "a", "double", {"n": 1}, True),
        ("after_tool", {"result": 2}),
        ("before_model", "scripted", 3),
        ("after_model", "ok"),
        ("after_agent", "u"),
    ]


@pytest.mark.parametrize("options", [{}, {"flow": "sequential", "children": [Agent("b")]}])
async def test_before_agent_skips_the_agent(options):
    text, result = await shown(
        Agent(
            "a", before_agent_callback=lambda c: content("Closed."), output_key="k", model=ScriptedModel([]), **options
        )
    )
    assert text == result.text == result.state["k"] == "Closed."


async def test_after_agent_appends_to_the_response(store):
    model = ScriptedModel(["Hi.", "Hi."])
    agent = Agent("a", model=model, output_key="k", after_agent_callback=lambda c: content("Bye."))
    async with Runner(agent, store=store) as runner:
        result = await runner.run("one", session="s")
        await runner.run("two", session="s")
    assert (result.text, result.state) == ("Hi.\n\nBye.", {"k": "Hi."})
    assert texts(model.requests[1])[1:3] == [("model", "Hi."), ("model", "Bye.")]


async def test_before_model_answers_in_place_of_the_model():
    agent = Agent(
        "a", model=ScriptedModel([]), before_model_callback=lambda c, r: LlmResponse(content=content("Cached."))
    )
    text, result = await shown(agent)
    assert text == result.text == "Cached." and result.usage.model_calls == 0


async def test_changing_a_request_does_not_alter_the_history():
    def redact(context, request):
        request.contents[0].parts[0].text += "!"
        request.config.system_instruction += "!"
        for part in request.contents[-1].parts:
            if part.function_response:
                part.function_response.response["result"] += 1

    model = ScriptedModel([call("double", n=1), call("double", n=1), "ok"])
    await run(Agent("a", model=model, tools=[double], before_model_callback=redact), "hi")
    last = model.requests[2]
    assert texts(last) == [("user", "hi!")] and last.config.system_instruction.count("!") == 1
    assert last.contents[2].parts[0].function_response.response == {"result": 2}


@pytest.mark.parametrize("in_place", [False, True])
async def test_after_model_replaces_the_reply_before_any_of_it_is_shown(in_place):
    def censor(context, response):
        if not in_place:
            return LlmResponse(content=content("***"))
        response.content.parts[0].text = "***"
        return None

    text, result = await shown(Agent("a", model=ScriptedModel(["the secret"]), after_model_callback=censor))
    assert text == result.text == "***" and result.usage.model_calls == 1


@pytest.mark.parametrize("tool", [double, AgentTool(Agent("double"))])
async def test_an_empty_dict_from_before_tool_skips_the_tool(tool):
    model = ScriptedModel([call("double", n=1), "ok"])
    result = await run(Agent("a", model=model, tools=[tool], before_tool_callback=lambda c, t, a, tc: {}), "hi")
    assert results(model.requests[1]) == [{}] and tool_uses(result.events)[0].result.outcome == "skipped"


async def test_tool_callbacks_as_adk_writes_them_change_arguments_result_and_state():
    def before(tool, args, tool_context):
        args["n"] += 10
        tool_context.state["calls"] = tool_context.state.get("calls", 0) + 1

    def after(tool, args, tool_context, tool_response):
        return {"was": tool_response["result"]}

    model = ScriptedModel([[call("double", n=1), call("double", n=2)], "ok"])
    agent = Agent(
        "a", model=model, tools=[double], before_tool_callback=before, after_tool_callback=[lambda *_: None, after]
    )
    assert (await run(agent, "hi")).state == {"calls": 2}
    assert results(model.requests[1]) == [{"was": 22}, {"was": 24}]
    assert model.requests[1].contents[1].parts[0].function_call.args == {"n": 1}


async def test_a_tool_callback_can_escalate():
    def stop(tool_context):
        tool_context.actions.escalate = True

    agent = Agent("a", model=ScriptedModel([call("double", n=1)]), tools=[double], after_tool_callback=stop)
    assert (await run(agent, "hi")).status == "escalated"


async def test_a_callback_that_returns_something_else_is_named():
    with pytest.raises(RunError, match="before_agent_callback of a returned str; return a Content"):
        await run(Agent("a", model=ScriptedModel([]), before_agent_callback=lambda c: "no"), "hi")


@pytest.mark.parametrize("attribute", ["before_tool_callback", "after_tool_callback"])
async def test_a_text_from_a_tool_callback_is_the_result(attribute):
    model = ScriptedModel([call("double", n=2), "Sorry."])
    await run(Agent("a", tools=[double], **{attribute: lambda tool: "Not for this customer."}), "hi", model=model)
    assert results(model.requests[1]) == [{"result": "Not for this customer."}]


@pytest.mark.parametrize("action", ["skip_summarization", "escalate"])
async def test_actions_set_before_an_agent_tool_are_taken(store, action):
    def act(tool_context):
        setattr(tool_context.actions, action, True)

    agent = Agent("a", tools=[AgentTool(Agent("helper"))], before_tool_callback=act)
    result = await run(agent, "hi", model=ScriptedModel([call("helper", request="go"), "Found."]), store=store)
    assert (result.status, result.text) == ("escalated" if action == "escalate" else "completed", "Found.")


@pytest.mark.parametrize(
    "guard",
    [
        lambda tool, args, tool_context, blocked="double": {"no": [tool.name, blocked]},
        lambda tool, arguments, context, blocked="double": {"no": [tool.name, blocked]},
        lambda context, tool, arguments, inner, blocked="double": {"no": [tool.name, blocked]},
        lambda t, a, c, blocked="double": {"no": [t.name, blocked]},
        lambda c, t, a, inner=None: {"no": [t.name, inner.call.tool]},
        lambda tool, args, blocked="double": {"no": [tool.name, blocked]},
        lambda tool, arguments, callback_context: {"no": [tool.name, callback_context.call.tool]},
        lambda tool, blocked="double": {"no": [tool.name, blocked]},
        lambda tool, args, *, tool_context=None: {"no": [tool.name, tool_context.call.tool]},
        lambda tool, **rest: {"no": [tool.name, rest["tool_context"].call.tool]},
        lambda **given: {"no": [given["tool"].name, given["tool_context"].call.tool]},
        lambda *args: {"no": [args[1].name, args[3].call.tool]},
    ],
)
async def test_a_callbacks_own_parameters_do_not_shift_those_that_it_is_given(guard):
    model = ScriptedModel([call("double", n=1), "ok"])
    await run(Agent("a", model=model, tools=[double], before_tool_callback=guard), "hi")
    assert results(model.requests[1]) == [{"no": ["double", "double"]}]


@pytest.mark.parametrize(
    "callback",
    [
        {"before_tool_callback": lambda tool, args, tool_context, blocked: None},
        {"before_model_callback": lambda llm_request, context: None},
        {"before_model_callback": lambda request, limit=5: None},
    ],
)
def test_a_callback_whose_names_contradict_their_places_is_refused(callback):
    assert "cannot be called" in str(problems(Agent("a", tools=[double], **callback)))
