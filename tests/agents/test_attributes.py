"""Each attribute of an agent does what it says."""

import asyncio
import subprocess
import sys

import pytest
from google.genai import types
from pydantic import BaseModel, Field, computed_field

import graphflow
from graphflow import (
    Agent,
    AgentConfig,
    Attachment,
    BaseExampleProvider,
    ChunkEvent,
    Example,
    ModelError,
    Retry,
    RunError,
    Runner,
    ThoughtEvent,
    ToolContext,
    UserMessageEvent,
    run,
)
from graphflow.testing import ScriptedModel, call, run_virtual
from tests.agents.reading import content, problems, texts, transfer


class City(BaseModel):
    name: str
    people: int


async def ping():
    return "pong"


async def instruction_of(agent, **options):
    model = ScriptedModel(["ok"])
    await run(agent, "hi", model=model, **options)
    return model.requests[0].config.system_instruction


async def test_an_agent_answers_and_remembers(store):
    model = ScriptedModel(["Hello.", "Again."])
    async with Runner(Agent("a", model=model), store=store) as runner:
        first = await runner.run("hi", session="s")
        await runner.run("more", session="s")
    assert (first.status, first.text, first.usage.model_calls) == ("completed", "Hello.", 1)
    assert texts(model.requests[1]) == [("user", "hi"), ("model", "Hello."), ("user", "more")]


def test_compiling_a_tree_does_not_import_google_genai():
    code = (
        "import sys, graphflow as g\n"
        "def f(x: int): ...\n"
        "inner = g.Agent('b', tools=[g.FunctionTool(f, require_confirmation=True), g.AgentTool(g.Agent('c'))])\n"
        "g.compile(g.Agent('a', model='gemini-3.5-flash', children=[inner]))\n"
        "assert 'google.genai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "two words"}, "not a valid name"),
        ({"name": "größe"}, "not a valid name"),
        ({"name": "user"}, "user's messages"),
        ({"children": [Agent("b", children=[Agent("a")])]}, "duplicate name"),
        ({"flow": "sequental"}, "Did you mean 'sequential'"),
        ({"flow": "sequential"}, "no children"),
        ({"flow": "loop", "children": [Agent("b")]}, "no way out"),
        ({"flow": "sequential", "children": [Agent("b")], "tools": [ping]}, "calls no model"),
        ({"flow": "single", "children": [Agent("b")]}, "nothing can transfer to"),
        ({"max_iterations": 3}, "only a loop"),
        ({"include_contents": "all"}, "'default' or 'none'"),
        ({"output_schema": dict}, "BaseModel"),
        ({"tools": [Agent("b")]}, "AgentTool"),
        ({"tools": [ping, ping]}, "same name"),
        ({"tools": [lambda: 1]}, "name that models do not accept"),
        ({"timeout": 0}, "above 0"),
        ({"before_model_callback": lambda: None}, "invocation_context, llm_request"),
        ({"generate_content_config": {"system_instruction": "x"}}, "instruction="),
        ({"generate_content_config": types.GenerateContentConfig(response_schema=City)}, "output_schema="),
        ({"generate_content_config": types.GenerateContentConfig(tools=[ping])}, "tools="),
        ({"generate_content_config": {"temprature": 1}}, "temprature"),
    ],
)
def test_a_bad_attribute_is_a_compile_error_at_the_users_line(options, words):
    error = problems(Agent(**{"name": "a", **options}))
    assert words in str(error)
    assert error.problems[0].source.file == __file__


def test_the_problems_of_all_agents_come_together():
    assert len(problems(Agent("a", planning=1, children=[Agent("b c"), Agent("d", flow="x")])).problems) == 3


def test_an_unknown_attribute_suggests_the_nearest():
    with pytest.raises(TypeError, match="Did you mean 'instruction'"):
        Agent("a", instructions="x")


def test_an_agent_that_contains_itself_is_refused():
    agent = Agent("a")
    agent.children.append(agent)
    assert "contains itself" in str(problems(agent))


def test_a_graph_is_kept_until_an_agent_changes():
    child = Agent("b")
    agent = Agent("a", children=[child])
    assert agent.to_graph() is agent.to_graph()
    child.tools.append(ping)
    assert "ping" in agent.to_graph().nodes["b"].graph.nodes


async def test_the_model_is_inherited_from_the_nearest_ancestor():
    top, near = ScriptedModel(["top"]), ScriptedModel(["near"])
    inner = Agent("inner", model=near, flow="sequential", children=[Agent("leaf")])
    assert (await run(Agent("a", model=top, flow="sequential", children=[Agent("b"), inner]), "hi")).text == "near"
    assert len(top.requests) == 1


async def test_the_model_may_be_a_function_of_the_config_and_the_runner_overrides_it():
    class Settings(AgentConfig):
        tier: str

    models = {"pro": ScriptedModel(["pro"])}
    agent = Agent("a", model=lambda config: models[config.tier])
    assert (await run(agent, "hi", config=Settings(tier="pro"))).text == "pro"
    assert (await run(agent, "hi", model=ScriptedModel(["mine"]))).text == "mine"


@pytest.mark.parametrize(("model", "words"), [(None, "a has no model"), ("gpt", "Unknown model")])
async def test_a_missing_model_is_named_before_the_run_starts(model, words):
    first = Agent("first", model=ScriptedModel(["Hello."]))
    async with Runner(Agent("all", flow="sequential", children=[first, Agent("a", model=model)])) as runner:
        with pytest.raises(ModelError, match=rf"test_attributes.py:\d+ .*{words}"):
            await runner.run("hi", session="s")
        assert (first.model.requests, await runner.store.sessions()) == ([], [])


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Use {{slot}} for {name}", "Use {slot} for v"),
        ("{trap}", "costs {total}"),
        ('{"a": {x}}', '{"a": 3}'),
        ('{"a": {"b": {x}}}', '{"a": {"b": 3}}'),
        ('Reply as {"a": {"b": 1}} or { x } or {} or {1}', 'Reply as {"a": {"b": 1}} or { x } or {} or {1}'),
        ("[{gone?}|{name?}|{artifact.gone?}]", "[|v|]"),
        ("{items} {user:plan}", '["é", null, true] pro'),
    ],
)
async def test_templates(template, expected):
    state = {"name": "v", "trap": "costs {total}", "x": 3, "items": ["é", None, True], "user:plan": "pro"}
    assert (await instruction_of(Agent("a", instruction=template), state=state)).split("\n\n")[0] == expected


@pytest.mark.parametrize("place", ["gone", "artifact.gone"])
async def test_a_missing_template_value_names_agent_and_key(place):
    with pytest.raises(RunError, match=r"instruction of clerk .* 'gone'"):
        await instruction_of(Agent("clerk", instruction=f"{{{place}}}"))


async def test_a_template_follows_the_state_and_artifacts_within_a_turn(store):
    def save(tool_context: ToolContext):
        tool_context.state["n"] = 1
        tool_context.set_artifact("notes.md", "first")
        tool_context.set_artifact("notes.md", "second")

    model = ScriptedModel([call("save"), "ok"])
    await run(Agent("a", model=model, instruction="<{n?} {artifact.notes.md?}>", tools=[save]), "hi", store=store)
    assert [each.config.system_instruction.split("\n")[0] for each in model.requests] == ["< >", "<1 second>"]


async def test_a_binary_artifact_in_a_template_is_an_error():
    agent = Agent("a", instruction="{artifact.pic}", before_agent_callback=lambda c: c.set_artifact("pic", b"\xff"))
    with pytest.raises(RunError, match="'pic' is binary"):
        await instruction_of(agent)


async def test_instruction_providers_are_sync_or_async_and_not_expanded():
    async def overall(context):
        return f"All of {context.agent.name}"

    agent = Agent("a", global_instruction=overall, instruction=lambda c: f"{{raw}} {c.user_message.text}")
    assert (await instruction_of(agent)).startswith("All of a\n\n{raw} hi")


async def test_the_global_instruction_and_descriptions_reach_every_agent():
    model = ScriptedModel([transfer("b"), "ok"])
    child = Agent("b", description="Knows bills.", instruction="Mine.")
    await run(Agent("a", model=model, global_instruction="Be {tone}.", children=[child]), "hi", state={"tone": "kind"})
    first, second = (each.config.system_instruction for each in model.requests)
    assert first.startswith("Be kind.") and "b: Knows bills." in first
    assert second.startswith("Be kind.\n\nMine.") and "Knows bills." in second


async def test_generate_content_config_is_merged_and_left_unchanged():
    model, config = ScriptedModel(["ok"]), types.GenerateContentConfig(temperature=0.2)
    await run(Agent("a", model=model, generate_content_config=config, tools=[ping]), "hi")
    sent = model.requests[0].config
    assert sent.temperature == 0.2 and sent.tools and config.tools is None


async def test_examples_are_a_list_or_come_from_a_provider():
    class Echo(BaseExampleProvider):
        def get_examples(self, query):
            return [Example(input=f"like {query}", output="so")]

    asked = types.Content(role="model", parts=[call("add", a=1)])
    listed = await instruction_of(Agent("a", examples=[Example(content("1+1?", "user"), [asked, content("2")])]))
    assert 'User: 1+1?\n(You call the tool add with {"a":1})\nYou: 2' in listed
    assert "User: like hi\nYou: so" in await instruction_of(Agent("a", examples=Echo()))


async def test_the_greeting_prompt_is_sent_only_when_session_and_input_are_empty():
    model = ScriptedModel(["Welcome.", "Yes?", "Hm."])
    async with Runner(Agent("a", model=model, greeting_prompt="Greet.")) as runner:
        await runner.run(session="s")
        await runner.run("", session="s")
        await runner.run("hi", session="t")
    assert texts(model.requests[1]) == [("user", "Greet."), ("model", "Welcome.")]
    assert texts(model.requests[2]) == [("user", "hi")]


async def test_planning_is_a_node_whose_plan_is_a_thought():
    model = ScriptedModel(["1. Ping.", call("ping"), "Done."])
    stream = graphflow.stream(Agent("a", model=model, planning=True, tools=[ping]), "hi")
    events = [event async for event in stream]
    assert "".join(each.text for each in events if isinstance(each, ThoughtEvent)) == "1. Ping."
    assert "".join(each.text for each in events if isinstance(each, ChunkEvent)) == stream.result.text == "Done."
    assert stream.result.path[1:3] == ["plan", "model"]
    assert model.requests[0].config.tool_config.function_calling_config.mode == "NONE"
    assert model.requests[1].config.tool_config is None and ("model", "1. Ping.") in texts(model.requests[1])


@pytest.mark.parametrize(
    "given", ['{"name": "Rome", "people": 3}', {"name": "Rome", "people": 3}, City(name="Rome", people=3)]
)
async def test_input_that_fits_the_schema_reaches_the_model(given):
    model = ScriptedModel(["ok"])
    await run(Agent("a", model=model, input_schema=City), given)
    assert City.model_validate_json(texts(model.requests[0])[0][1]) == City(name="Rome", people=3)


async def test_an_instance_fits_its_own_schema():
    class Line(BaseModel, extra="forbid"):
        unit_price: int = Field(serialization_alias="unitPrice")

        @computed_field
        @property
        def twice(self) -> int:
            return 2 * self.unit_price

    model = ScriptedModel(["ok"])
    await run(Agent("a", model=model, input_schema=Line), Line(unit_price=3))
    assert texts(model.requests[0]) == [("user", '{"unit_price":3}')]

    class Lenient(Line, extra="ignore"):
        unit_price: int

    model = ScriptedModel(["ok"])
    await run(Agent("a", model=model, input_schema=Lenient), Lenient(unit_price=3))
    assert texts(model.requests[0]) == [("user", '{"unit_price":3,"twice":6}')]


@pytest.mark.parametrize("given", ["Rome", '{"name": "Rome"}'])
async def test_input_that_does_not_fit_fails_before_any_model_call(given):
    model = ScriptedModel([])
    with pytest.raises(RunError, match="input of a must be JSON that fits City"):
        await run(Agent("a", model=model, input_schema=City), given)
    assert model.requests == []


async def test_output_is_corrected_until_it_fits_also_with_tools(store):
    model = ScriptedModel([call("ping"), {"name": "Rome"}, '```json\n{"name": "Rome", "people": 3}\n```'])
    agent = Agent("a", model=model, output_schema=City, output_key="city", tools=[ping])
    stream = graphflow.stream(agent, "hi", store=store)
    shown = "".join([event.text async for event in stream if isinstance(event, ChunkEvent)])
    assert shown == stream.result.text == '{"name": "Rome", "people": 3}'
    assert stream.result.state["city"] == stream.result.output.result == {"name": "Rome", "people": 3}
    assert "people: Field required" in texts(model.requests[2])[-1][1]
    assert model.requests[0].config.response_json_schema == City.model_json_schema()


async def test_output_that_never_fits_fails_the_node():
    model = ScriptedModel(["no"] * 9)
    with pytest.raises(RunError, match="does not fit City after 3 tries"):
        await run(Agent("a", model=model, output_schema=City), "hi")
    assert len(model.requests) == 3


async def test_output_key_stores_the_text_without_thoughts():
    model = ScriptedModel([[types.Part(text="hm", thought=True), "Yes."]])
    assert (await run(Agent("a", model=model, output_key="out"), "hi")).state == {"out": "Yes."}


async def test_include_contents_none_keeps_only_the_current_turn(store):
    model = ScriptedModel(["one", call("ping"), "two"])
    async with Runner(Agent("a", model=model, include_contents="none", tools=[ping]), store=store) as runner:
        await runner.run("first", session="s")
        await runner.run("second", session="s")
    assert texts(model.requests[2]) == [("user", "second")]
    assert [each.role for each in model.requests[2].contents] == ["user", "model", "user"]


@pytest.mark.parametrize(
    ("retry", "error", "calls"),
    [
        (None, ModelError(status=404), 1),
        (None, ModelError(status=503), 5),
        (2, ModelError(status=503), 2),
        (2, ModelError(status=404), 1),
        (Retry(3, wait=0.05), ValueError("boom"), 3),
    ],
)
def test_model_calls_are_retried(retry, error, calls):
    model = ScriptedModel([error] * 9)
    with pytest.raises(RunError) as caught:
        run_virtual(run(Agent("a", model=model, retry=retry), "hi"))
    assert len(model.requests) == calls and caught.value.__cause__ is error


def test_a_model_call_that_times_out_is_tried_again():
    class Slow(ScriptedModel):
        async def generate_content_async(self, llm_request, stream=False):
            async for response in super().generate_content_async(llm_request, stream):
                await asyncio.sleep(60 if len(self.requests) == 1 else 0)
                yield response

    assert run_virtual(run(Agent("a", model=Slow(["late", "quick"]), timeout=5), "hi")).text == "quick"


async def test_files_reach_the_model_from_either_kind_of_input(store):
    model, picture = ScriptedModel(["a", "b"]), types.Part.from_bytes(data=b"\x89\xff\xfe", mime_type="image/png")
    async with Runner(Agent("a", model=model), store=store) as runner:
        await runner.run(types.Content(role="user", parts=[picture, types.Part(text="What?")]), session="s")
        attachment = Attachment(mime_type="image/png", data=b"\x89\xff\xfe")
        await runner.run(UserMessageEvent(text="And?", attachments=[attachment]), session="s")
    first, _, second = model.requests[1].contents
    assert first.parts == [picture, types.Part(text="What?")] and second.parts[1] == picture


async def test_a_thought_signature_comes_back_unchanged(store):
    signed = call("ping").model_copy(update={"thought_signature": b"\x00\xff\xfb"})
    model = ScriptedModel([signed, "ok", "ok"])
    async with Runner(Agent("a", model=model, tools=[ping]), store=store) as runner:
        await runner.run("hi", session="s")
        await runner.run("hi", session="s")
    assert model.requests[2].contents[1].parts[0].thought_signature == b"\x00\xff\xfb"


async def test_the_first_child_of_a_flow_can_have_the_greeting_prompt():
    model = ScriptedModel(["Welcome."])
    await run(Agent("all", flow="sequential", children=[Agent("host", greeting_prompt="Greet.")]), "", model=model)
    assert texts(model.requests[0]) == [("user", "Greet.")]
