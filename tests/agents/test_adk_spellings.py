"""What an agent written for ADK uses, and what it is told where that cannot work."""

import copy
import pickle

import pytest
from google.genai import types

from graphflow import (
    Agent,
    AgentTool,
    EventActions,
    FunctionTool,
    LiteLlm,
    ModelError,
    RunError,
    Runner,
    load_artifacts,
    run,
    tool_uses,
    transfer_to_agent,
)
from graphflow.models import Claude, Gemini, OpenAICompatible
from graphflow.testing import ScriptedModel, call, check
from tests.agents.reading import content, declarations, problems, results, texts, transfer


@pytest.mark.parametrize("static", ["Keep {x}.", content("Keep {x}."), [types.Part(text="Keep {x}.")]])
async def test_a_static_instruction_comes_first_and_is_not_expanded(static):
    model = ScriptedModel(["ok"])
    await run(Agent("a", static_instruction=static, instruction="Use {x}."), "hi", model=model, state={"x": 1})
    assert model.requests[0].config.system_instruction.startswith("Keep {x}.\n\nUse 1.")


def test_a_static_instruction_with_a_file_is_refused():
    image = types.Part.from_bytes(data=b"x", mime_type="image/png")
    assert "send a file with the user's message" in str(problems(Agent("a", static_instruction=image)))


async def test_a_state_delta_is_committed_with_the_call(store):
    def note(tool_context):
        tool_context.actions.state_delta["a"] = 1

    def before(tool, args, tool_context):
        tool_context.actions.state_delta = {tool.name: True}

    agent = Agent("a", tools=[note, AgentTool(agent=Agent("inner"))], before_tool_callback=before)
    model = ScriptedModel([call("note"), call("inner", request="go"), "done", "ok"])
    assert (await run(agent, "hi", model=model, store=store)).state == {"a": 1, "note": True, "inner": True}


async def test_an_agent_knows_its_parent_and_that_does_not_compile_it_again():
    seen = []
    first, late = Agent("first"), Agent("late", before_agent_callback=lambda c: seen.append(c.agent.parent_agent))
    graph = first.to_graph()
    root = Agent("root", flow="sequential", sub_agents=[first])
    assert (root.parent_agent, first.parent_agent, first.to_graph()) == (None, root, graph)
    root.sub_agents.append(late)
    await run(root, "hi", model=ScriptedModel(["1", "2"]))
    assert seen == [root]


async def test_a_copy_of_an_agent_leaves_its_parent_behind_and_adopts_its_children():
    child = Agent("child", sub_agents=[Agent("leaf")])
    await run(Agent("root", sub_agents=[child]), "hi", model=ScriptedModel(["ok"]))
    for twin in (copy.deepcopy(child), pickle.loads(pickle.dumps(child))):
        assert (twin.parent_agent, twin.sub_agents[0].parent_agent) == (None, twin)
    assert copy.copy(child).sub_agents[0].parent_agent is child


async def test_in_a_run_an_agents_parent_is_that_of_the_runs_tree():
    seen = []
    child = Agent("child", before_agent_callback=lambda c: seen.append((c.agent, c.agent.parent_agent)))
    first, second = (Agent(name, flow="sequential", sub_agents=[child]) for name in ("first", "second"))
    for root in (first, second, first, child):
        await run(root, "hi", model=ScriptedModel(["ok"]))
    assert seen == [(child, first), (child, second), (child, first), (child, None)]
    assert child.parent_agent is second


async def test_a_state_delta_may_come_from_new_actions_or_a_confirmation_rule():
    def rule(tool_context):
        tool_context.actions.state_delta["asked"] = True

    def note(tool_context):
        tool_context.actions = EventActions(state_delta={"ran": True})

    agent = Agent("a", tools=[FunctionTool(note, require_confirmation=rule)])
    assert (await run(agent, "hi", model=ScriptedModel([call("note"), "ok"]))).state == {"asked": True, "ran": True}


async def test_a_context_has_its_session():
    def note(callback_context):
        session = callback_context.session
        session.state["seen"] = [session.id, session.user_id, session.app_name, session.state["n"]]

    async with Runner(Agent("a", before_agent_callback=note), model=ScriptedModel(["ok"]), app="shop") as runner:
        result = await runner.run("hi", session="s", user="ann", state={"n": 1})
    assert result.state["seen"] == ["s", "ann", "shop", 1]


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda context: context.request_confirmation(hint="Sure?"), r"FunctionTool\(pay, require_confirmation=True"),
        (lambda context: context.tool_confirmation, "require_confirmation=True"),
        (lambda context: context.session.events, "llm_request.contents"),
    ],
)
async def test_what_cannot_work_says_what_to_write_and_no_error_callback_hides_that(use, advice):
    def pay(tool_context):
        use(tool_context)

    agent = Agent("a", tools=[pay], on_tool_error_callback=lambda error: {})
    with pytest.raises(RunError, match=advice):
        await run(agent, "hi", model=ScriptedModel([call("pay"), "ok"]))


async def test_loaded_artifacts_are_in_the_next_request_only(store):
    def save(tool_context):
        tool_context.set_artifact("notes", "Tea")
        tool_context.set_artifact("table", "\ufeffcafé".encode(), "text/csv")
        tool_context.set_artifact("photo", b"png", "image/png")
        tool_context.set_artifact("blob", b"\xff")

    load = call("load_artifacts", artifact_names=["notes", "table", "photo", "blob"])
    slip = call("load_artifacts", artifact_names=["note"])
    model = ScriptedModel([call("save"), [load, call("save")], slip, "ok"])
    await run(Agent("a", tools=[save, load_artifacts]), "hi", model=model, store=store)
    empty, listed, loaded, later = model.requests
    assert "load_artifacts" not in empty.config.system_instruction
    assert '"photo"' in listed.config.system_instruction
    notes, table, photo, blob = (each.parts[1] for each in loaded.contents[-4:])
    assert (notes.text, table.text, photo.inline_data.data) == ("Tea", "café", b"png")
    assert "cannot be shown" in blob.text
    assert texts(later) == [("user", "hi")]
    assert "notes" in results(later)[0]["error"]


@pytest.mark.parametrize("is_denied", [False, True])
async def test_artifacts_are_loaded_if_the_tool_ran_whatever_its_name_or_result(store, is_denied):
    agent = Agent(
        "a",
        tools=[FunctionTool(load_artifacts, name="load_artifacts" if is_denied else "read")],
        before_agent_callback=lambda context: context.set_artifact("b.png", b"png"),
        before_tool_callback=lambda args: args if is_denied else None,
        after_tool_callback=lambda response: None if is_denied else {"data": response},
    )
    model = ScriptedModel([call(agent.tools[0].name, artifact_names=["b.png"]), "ok"])
    await run(agent, "hi", model=model, store=store)
    sent = [part.inline_data for each in model.requests[1].contents for part in each.parts if part.inline_data]
    assert [each.mime_type for each in sent] == ([] if is_denied else ["image/png"])
    assert f"Call {agent.tools[0].name} " in model.requests[0].config.system_instruction


async def test_a_second_transfer_in_a_single_agents_reply_is_an_error():
    agent = Agent("a", flow="single", tools=[transfer_to_agent], sub_agents=[Agent("b"), Agent("c")])
    result = await run(agent, "hi", model=ScriptedModel([[transfer("b"), transfer("c")], "ok"]))
    assert ([use.result.outcome for use in tool_uses(result.events)], result.output.agent) == (["ok", "error"], "b")


@pytest.mark.parametrize("flow", ["auto", "single"])
async def test_transfer_to_agent_may_be_listed_as_a_tool(flow):
    model = ScriptedModel([transfer("b"), "ok"])
    agent = Agent("a", flow=flow, tools=[transfer_to_agent], sub_agents=[Agent("b")])
    assert (await run(agent, "hi", model=model)).output.agent == "b"
    assert list(declarations(model.requests[0])) == ["transfer_to_agent"]


async def test_a_tool_may_call_transfer_to_agent():
    def pass_on(tool_context):
        transfer_to_agent("b", tool_context)

    agent = Agent("a", tools=[pass_on], sub_agents=[Agent("b")])
    assert (await run(agent, "hi", model=ScriptedModel([call("pass_on"), "ok"]))).output.agent == "b"


def test_the_ready_made_tools_can_be_checked():
    agent = Agent("a", flow="single", tools=[transfer_to_agent, load_artifacts], sub_agents=[Agent("b")])
    check(agent, seed=1, max_examples=30)


@pytest.mark.parametrize(
    ("given", "provider", "name"),
    [
        ("openai/org/m", OpenAICompatible, "openai/org/m"),
        ("openai/openai/gpt-oss", OpenAICompatible, "openai/openai/gpt-oss"),
        ("anthropic/claude-x", Claude, "claude-x"),
        ("gemini/gemini-x", Gemini, "gemini-x"),
    ],
)
def test_lite_llm_gives_our_provider(given, provider, name):
    llm = LiteLlm(model=given, api_key="k")
    assert (type(llm), llm.model) == (provider, name)


def test_lite_llm_says_what_to_write_for_the_rest():
    with pytest.raises(ModelError, match=r"OpenAICompatible\(NAME, base_url"):
        LiteLlm(model="ollama_chat/llama3")
    with pytest.raises(ModelError, match="generate_content_config"):
        LiteLlm(model="openai/m", temperature=0)


async def test_a_transfer_with_bad_arguments_does_not_block_the_next():
    agent = Agent("a", flow="single", tools=[transfer_to_agent], sub_agents=[Agent("b"), Agent("c")])
    model = ScriptedModel([[call("transfer_to_agent", agent_name="b", reason="x"), transfer("c")], "ok"])
    assert (await run(agent, "hi", model=model)).output.agent == "c"
