"""The injectable `Llm`."""

import pytest
from pydantic import BaseModel

import graphflow
from graphflow import (
    Agent,
    AgentConfig,
    AgentTool,
    ChunkEvent,
    GraphBuilder,
    Llm,
    ModelError,
    RunError,
    Runner,
    StopEvent,
    UserMessageEvent,
    run,
)
from graphflow.models import BaseLlm
from graphflow.testing import ScriptedModel, call, run_virtual
from tests.agents.reading import texts


class Score(BaseModel):
    value: int


def asking(times=1, **options):
    async def ask(event: UserMessageEvent, llm: Llm) -> StopEvent:
        return StopEvent(result=[repr(await llm.complete(event.text, **options)) for _ in range(times)])

    return GraphBuilder("g").add_node(ask).build()


async def test_a_step_calls_a_model_and_is_an_llm_node():
    model = ScriptedModel(["Hello."])
    result = await run(asking(system="Be brief.", model=model), "hi")
    assert (result.output.result, result.usage.model_calls, result.graph.nodes["ask"].kind) == (["'Hello.'"], 1, "llm")
    assert model.requests[0].config.system_instruction == "Be brief."


@pytest.mark.parametrize(("schema", "reply", "value"), [(Score, {"value": 1}, Score(value=1)), (list[int], "[1]", [1])])
async def test_a_reply_is_corrected_until_it_fits_the_schema(schema, reply, value):
    model = ScriptedModel(["no", reply])
    assert (await run(asking(schema=schema), "hi", model=model)).output.result == [repr(value)]
    assert "does not fit" in texts(model.requests[1])[-1][1]
    with pytest.raises(RunError, match="does not fit"):
        await run(asking(schema=schema), "hi", model=ScriptedModel(["no"] * 3))


async def test_history_is_the_sessions_chat(store):
    model = ScriptedModel(list("1234"))
    async with Runner(asking(2, history=True), model=model, store=store) as runner:
        await runner.run("a", session="s")
        await runner.run("b", session="s")
    assert [text for _, text in texts(model.requests[3])] == list("a1a2b3b")


@pytest.mark.parametrize(("stream", "chunks"), [(True, ["one ", "two"]), (False, [])])
async def test_text_is_shown_only_if_asked(stream, chunks):
    events = graphflow.stream(asking(stream=stream), "hi", model=ScriptedModel(["one two"]))
    assert [event.text async for event in events if isinstance(event, ChunkEvent)] == chunks


def test_a_transient_error_repeats_the_call_and_not_the_step():
    model = ScriptedModel(["1", ModelError(status=503), "2"])
    assert run_virtual(run(asking(2), "hi", model=model)).output.result == ["'1'", "'2'"]
    with pytest.raises(RunError, match="ModelError"):
        run_virtual(run(asking(), "hi", model=ScriptedModel([ModelError(status=404), "never"])))


async def test_calls_count_towards_the_runs_limit():
    with pytest.raises(RunError, match="max_model_calls=2"):
        await run(asking(3), "hi", model=ScriptedModel(["x"] * 3), max_model_calls=2)


async def test_the_model_comes_from_the_config_or_is_asked_for():
    class Settings(AgentConfig):
        model: str = "nonesuch"

    with pytest.raises(RunError, match="Unknown model 'nonesuch'"):
        await run(asking(), "hi", config=Settings())
    with pytest.raises(RunError, match="Llm has no model"):
        await run(asking(), "hi")


async def test_a_workflow_under_an_agent_inherits_its_model():
    async def ask(event: UserMessageEvent, llm: Llm) -> StopEvent:
        return StopEvent(final_message=await llm.complete(event.text))

    builder = GraphBuilder("asker")
    builder.add_node(ask)
    parent = Agent("parent", flow="sequential", model=ScriptedModel(["Lima."]), children=[builder.build()])
    assert (await run(parent, "Capital of Peru?")).text == "Lima."
    model = ScriptedModel([call("asker", request="Capital of Peru?"), "Lima."])
    caller = Agent("caller", model=model, tools=[AgentTool(builder.build(), skip_summarization=True)])
    assert (await run(caller, "Ask")).text == "Lima."


async def test_under_an_agent_tool_the_history_is_the_tools_own():
    async def ask(event: UserMessageEvent, llm: Llm) -> StopEvent:
        await llm.complete("Think.", history=True)
        return StopEvent(final_message=await llm.complete(event.text, history=True))

    builder = GraphBuilder("asker")
    builder.add_node(ask)
    model = ScriptedModel([call("asker", request="Peru?"), "Hm.", "Lima.", "It is Lima.", "Bye."])
    async with Runner(Agent("caller", tools=[AgentTool(builder.build())]), model=model) as runner:
        await runner.run("Ask", session="s")
        await runner.run("Thanks", session="s")
    assert [text for _, text in texts(model.requests[2])] == ["Think.", "Hm.", "Peru?"]
    assert [text for _, text in texts(model.requests[4])] == ["Ask", "It is Lima.", "Thanks"]


async def test_a_streamed_value_is_shown_without_its_code_fence():
    events = graphflow.stream(asking(stream=True, schema=list[int]), "hi", model=ScriptedModel(["```json\n[1]\n```"]))
    assert [event.text async for event in events if isinstance(event, ChunkEvent)] == ["[1]"]


def in_french(context, llm_request):
    llm_request.append_instructions(["In French."])


class French(BaseLlm):
    inner: BaseLlm

    def generate_content_async(self, llm_request, stream=False):
        in_french(None, llm_request)
        return self.inner.generate_content_async(llm_request, stream)


@pytest.mark.parametrize(
    ("flow", "wrapped"), [(asking(), True), (Agent("a"), True), (Agent("a", before_model_callback=in_french), False)]
)
def test_appended_instructions_last_for_one_attempt(flow, wrapped):
    model = ScriptedModel([ModelError(status=503), "Oui."])
    run_virtual(run(flow, "hi", model=French(inner=model) if wrapped else model))
    assert [request.config.system_instruction.count("In French.") for request in model.requests] == [1, 1]
