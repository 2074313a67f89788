"""Tools of every kind: their schemas, their arguments, their results and their order."""

from __future__ import annotations

import asyncio
import enum
import functools
import sys
import threading
import typing
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Optional

import pytest
from google.genai import types
from pydantic import BaseModel, Field

import graphflow
from graphflow import (
    Agent,
    AgentTool,
    AsyncFunctionTool,
    BaseTool,
    ChunkEvent,
    FunctionTool,
    Retry,
    RunError,
    Runner,
    StandIn,
    StartEvent,
    StopEvent,
    ThreadContext,
    ToolContext,
    ToolError,
    Workflow,
    run,
    step,
    tool_uses,
)
from graphflow.testing import ScriptedModel, call, run_virtual
from tests.agents.reading import declarations, give_up, problems, results, speakers, texts, transfer


class Circle(BaseModel):
    radius: float


class Square(BaseModel):
    side: float


class Colour(enum.Enum):
    RED = "red"


async def use(tools, *calls, **options):
    """The run's result, and the model's second request."""
    model = ScriptedModel([list(calls), "done"])
    return await run(Agent("a", model=model, tools=tools), "hi", **options), model.requests[1]


async def append(item: str, c: ToolContext):
    items = c.state.setdefault("items", [])
    await asyncio.sleep(0)
    items.append(item)


async def test_a_context_is_injected_under_any_name_and_is_not_in_the_schema():
    def whoami(c: ToolContext, tool_context):
        """Say who calls."""
        assert c is tool_context and c.idempotency_key and c.function_call_event_id
        return {"id": c.function_call_id, "agent": c.agent.name}

    _, request = await use([whoami], call("whoami"))
    assert results(request) == [{"id": request.contents[1].parts[0].function_call.id, "agent": "a"}]
    declared = declarations(request)["whoami"]
    assert (declared.description, declared.parameters_json_schema["properties"]) == ("Say who calls.", {})


def test_optionals_have_one_schema_and_are_not_required():
    def new(x: str | None = None): ...
    def old(x: Optional[str] = None): ...  # noqa: UP045

    assert FunctionTool(new).schema() == FunctionTool(old).schema()
    assert "required" not in FunctionTool(new).schema()


async def test_arguments_arrive_as_their_declared_types():
    class Local(BaseModel):
        day: date

    got = []

    def draw(shape: Circle | Square, /, colour: Colour, when: list[Local], schema: int = 4, _id: str = Field("x")):
        got.extend([shape, colour, when, schema, _id])

    await use([draw], call("draw", shape={"side": 2}, colour="red", when=[{"day": "2027-01-02"}]))
    assert got == [Square(side=2), Colour.RED, [Local(day=date(2027, 1, 2))], 4, "x"]


async def test_partials_methods_and_callable_objects_are_tools():
    class Shop:
        def price(self, item: Annotated[str, Field(description="What to price.")]):
            return len(item)

        async def __call__(self, n: int):
            return n

    def scale(factor: int, n: int):
        return factor * n

    tools = [Shop().price, Shop(), functools.partial(scale, 3)]
    _, request = await use(tools, call("price", item="ab"), call("Shop", n=5), call("scale", n=2))
    assert results(request) == [{"result": 2}, {"result": 5}, {"result": 6}]
    assert (
        declarations(request)["price"].parameters_json_schema["properties"]["item"]["description"] == "What to price."
    )


async def test_results_become_json(store):
    def shapes():
        return {"shape": Square(side=1), "day": date(2027, 1, 2), "pair": (1, 2), "nothing": None, "nan": float("nan")}

    _, request = await use([shapes], call("shapes"), store=store)
    assert results(request) == [
        {"shape": {"side": 1}, "day": "2027-01-02", "pair": [1, 2], "nothing": None, "nan": "NaN"}
    ]


async def test_bad_arguments_unknown_tools_and_tool_errors_go_back_to_the_model(store):
    def order(n: int):
        raise ToolError("Sold out.")

    calls = call("order", n="many"), call("order", n=1, m=2), call("ordr"), call("order", n=1)
    result, request = await use([order], *calls, store=store)
    errors = [each["error"] for each in results(request)]
    assert "n: Input should be a valid integer" in errors[0] and "m: Extra" in errors[1]
    assert "Did you mean 'order'" in errors[2] and errors[3] == "Sold out."
    assert [use.result.outcome for use in tool_uses(result.events)] == ["invalid", "invalid", "invalid", "error"]
    assert tool_uses(result.events)[3].call.args == {"n": 1}


async def test_any_other_exception_fails_the_node_and_leaves_a_valid_history(store):
    paid = asyncio.Event()

    async def pay():
        paid.set()
        return "paid"

    async def crash():
        await paid.wait()
        raise KeyError("boom")

    model = ScriptedModel([[call("crash"), call("pay")], "Sorry."])
    async with Runner(Agent("a", model=model, tools=[pay, crash]), store=store) as runner:
        with pytest.raises(RunError) as caught:
            await runner.run("hi", session="s")
        await runner.run("well?", session="s")
    assert caught.value.node == "crash"
    interrupted, done = (part.function_response.response for part in model.requests[1].contents[2].parts)
    assert "interrupted" in interrupted["error"] and done == {"result": "paid"}


async def test_a_result_that_is_not_json_names_the_tool():
    def odd():
        return object()

    with pytest.raises(RunError, match="result of the tool odd"):
        await use([odd], call("odd"))


def test_a_parameter_that_no_model_can_fill_is_a_compile_error():
    def odd(x: Missing): ...  # noqa: F821
    def odder(x: list[threading.Thread]): ...

    first, second = problems(Agent("a", tools=[odd, odder])).problems
    assert "Missing" in first.message and "cannot write as JSON" in second.message
    assert first.source.line == odd.__code__.co_firstlineno


async def test_calls_run_concurrently_and_their_results_keep_call_order():
    second = asyncio.Event()

    async def work(n: int):
        await second.wait() if n == 1 else second.set()
        return n

    _, request = await use([work], call("work", n=1), call("work", n=2))
    assert results(request) == [{"result": 1}, {"result": 2}]


async def test_calls_that_take_a_context_run_in_call_order(store):
    async def other(item: str, thread: ThreadContext):
        await thread.set("items", [*await thread.get("items"), item])

    calls = call("append", item="a"), call("other", item="b"), call("append", item="c")
    result, _ = await use([other, append], *calls, store=store)
    assert result.state["items"] == ["a", "b", "c"]


async def test_parallel_lifts_that():
    both = asyncio.Barrier(2)

    async def meet(tool_context):
        return await both.wait() >= 0

    _, request = await use([FunctionTool(meet, parallel=True)], call("meet"), call("meet"))
    assert results(request) == [{"result": True}] * 2


async def test_a_plain_function_does_not_block_the_loop():
    event = threading.Event()

    def wait():
        return event.wait(30)

    async def release():
        event.set()

    _, request = await use([wait, release], call("wait"), call("release"))
    assert results(request)[0] == {"result": True}


async def test_a_cancel_inside_a_tool_has_run_its_finally():
    inside, cleaned = asyncio.Event(), []

    async def hang():
        try:
            inside.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    task = asyncio.create_task(use([hang], call("hang")))
    await inside.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert cleaned and asyncio.all_tasks() == {asyncio.current_task()}


def test_a_tool_is_retried_with_one_key_and_no_writes_from_failed_attempts():
    seen = []

    async def flaky(tool_context):
        seen.append((asyncio.get_running_loop().time(), tool_context.idempotency_key, "n" in tool_context.state))
        tool_context.state["n"] = 1
        raise OSError("down")

    with pytest.raises(RunError, match="after 3 attempts: OSError: down"):
        run_virtual(use([FunctionTool(flaky, retry=Retry(3, wait=0.05))], call("flaky")))
    times, keys, written = zip(*seen, strict=True)
    assert times[2] - times[0] == pytest.approx(0.1) and len(set(keys)) == 1 and not any(written)


def test_a_tool_times_out():
    async def slow():
        await asyncio.sleep(9)

    with pytest.raises(RunError, match="timeout=2"):
        run_virtual(use([FunctionTool(slow, timeout=2)], call("slow")))


async def test_resources_are_injected_and_stay_out_of_the_schema():
    class Database: ...

    @dataclass
    class Account:
        key: str

    def look(db: Database, account: Account, shape: Square, call: int):
        return [type(db).__name__, account.key, shape.side, call]

    resources = {Database: Database(), Account: Account("real")}
    _, request = await use([look], call("look", shape={"side": 1}, call=2), resources=resources)
    assert results(request) == [{"result": ["Database", "real", 1, 2]}]
    assert list(declarations(request)["look"].parameters_json_schema["properties"]) == ["shape", "call"]
    with pytest.raises(graphflow.MissingResource, match=r"look takes db: Database\. .* if the model is to fill"):
        Runner(Agent("a", tools=[look]))


class Address(typing.TypedDict):
    city: str


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic reads typing.TypedDict from Python 3.12 on")
def test_a_typed_dict_that_pydantic_cannot_read_is_told_of_the_one_that_it_can():
    def ship(to: Address | None = None): ...

    with pytest.raises(graphflow.MissingResource, match="TypedDict of typing_extensions"):
        Runner(Agent("a", tools=[ship]))


async def test_a_tool_may_have_the_name_of_one_of_the_agents_own_nodes():
    tools = [FunctionTool(lambda name=name: name, name=name) for name in ("model", "gather", "finish", "begin")]
    _, request = await use(tools, *(call(tool.name) for tool in tools))
    assert [each["result"] for each in results(request)] == ["model", "gather", "finish", "begin"]


async def test_a_base_tool_is_checked_against_its_schema():
    class Double(BaseTool):
        name, description = "double", "Doubles."
        parameters = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}

        async def run_async(self, *, args, tool_context):
            return args["n"] * 2

    class AsInAdk(BaseTool):
        def _get_declaration(self):
            schema = types.Schema(type="OBJECT", properties={"s": types.Schema(type="STRING")})
            return types.FunctionDeclaration(name=self.name, parameters=schema)

        def run_async(self, *, args, tool_context):
            return args

    tools = [Double(), AsInAdk(name="echo", description="Echoes.")]
    _, request = await use(tools, call("double", n=2), call("double", n="x"), call("echo", s="x"), call("echo", s=1))
    good, bad, echoed, refused = results(request)
    assert good == {"result": 4} and "n: 'x' is not of type 'integer'" in bad["error"]
    assert echoed == {"s": "x"} and "error" in refused


async def test_skip_summarization_makes_the_result_the_output():
    def quote(tool_context):
        tool_context.actions.skip_summarization = True
        return {"price": 3}

    result = await run(Agent("a", model=ScriptedModel([call("quote")]), tools=[quote]), "hi")
    assert (result.output.result, result.text) == ({"price": 3}, '{"price":3}')


async def test_artifacts_are_versioned_and_never_sent_to_the_model(store):
    async def paint(tool_context):
        tool_context.set_artifact("pic", b"\x00one")
        version = await tool_context.save_artifact("pic", types.Part.from_bytes(data=b"two", mime_type="image/png"))
        return [version, (await tool_context.load_artifact("pic")).inline_data.mime_type]

    def measure(tool_context):
        return [len(tool_context.get_artifact("pic", 0)), tool_context.get_artifact("none")]

    model = ScriptedModel([call("paint"), "ok", call("measure"), "ok"])
    async with Runner(Agent("a", model=model, tools=[paint, measure]), store=store) as runner:
        await runner.run("paint", session="s")
        await runner.run("measure", session="s")
        assert (await runner.session("s")).artifacts["pic"] == b"two"
    assert results(model.requests[1]) == [{"result": [1, "image/png"]}]
    assert results(model.requests[3]) == [{"result": [4, None]}]
    assert not any(part.inline_data for each in model.requests[3].contents for part in each.parts)


def late_result(call_id):
    response = types.FunctionResponse(id=call_id, response={"status": "built"})
    return types.Content(role="user", parts=[types.Part(function_response=response)])


@pytest.mark.parametrize("flow", ["auto", "sequential"])
async def test_a_late_result_reaches_the_agent_that_made_the_call_after_a_restart(sqlite_url, flow):
    def tree():
        builder = Agent("builder", flow="single", tools=[AsyncFunctionTool(func=lambda: "pending", name="build")])
        return Agent("a", flow=flow, children=[Agent("first"), builder])

    model = ScriptedModel([transfer("builder") if flow == "auto" else "One.", call("build"), "Started.", "Built."])
    first = await run(tree(), "go", model=model, store=sqlite_url, session="s")
    call_id = tool_uses(first.events)[-1].call.call_id
    second = await run(tree(), late_result(call_id), model=model, store=sqlite_url, session="s")
    assert (second.text, speakers(second)) == ("Built.", ["builder"])
    response = model.requests[-1].contents[-1].parts[0].function_response
    assert (response.id, response.name, response.response) == (call_id, "build", {"status": "built"})


async def test_a_late_result_for_no_such_call_is_refused():
    with pytest.raises(RunError, match="no AsyncFunctionTool got that call"):
        await run(Agent("a", model=ScriptedModel([])), late_result("x"))


async def test_an_agent_tool_has_its_own_history_and_the_shared_state(store):
    helper = Agent("helper", description="Helps.", instruction="For {who}.", output_key="help")
    model = ScriptedModel([[call("helper", request="one"), call("helper", request="two")], "1", "2", "Done.", "Me."])
    async with Runner(Agent("a", model=model, tools=[AgentTool(agent=helper)]), store=store) as runner:
        result = await runner.run("hi", session="s", state={"who": "Ann"})
        await runner.run("again", session="s")
    assert declarations(model.requests[0])["helper"].description == "Helps."
    assert texts(model.requests[2]) == [("user", "two")] and "For Ann." in model.requests[2].config.system_instruction
    assert results(model.requests[3]) == [{"result": "1"}, {"result": "2"}] and result.state["help"] == "2"
    assert texts(model.requests[4]) == [("user", "hi"), ("model", "Done."), ("user", "again")]


async def test_an_agent_tool_takes_its_input_schema_and_gives_its_output_schema():
    helper = Agent("helper", input_schema=Square, output_schema=Circle)
    model = ScriptedModel([call("helper", side="x"), call("helper", side=2), {"radius": 1}])
    result = await run(Agent("a", model=model, tools=[AgentTool(helper, skip_summarization=True)]), "hi")
    assert "side" in results(model.requests[1])[0]["error"]
    assert texts(model.requests[2]) == [("user", '{"side":2}')] and result.output.result == {"radius": 1}


async def test_an_agent_tool_returns_its_escalation():
    model = ScriptedModel([call("helper", request="x"), call("give_up"), "I will."])
    result = await run(Agent("a", model=model, tools=[AgentTool(Agent("helper", tools=[give_up]))]), "hi")
    assert results(model.requests[2]) == [{"escalated": "too hard"}] and result.status == "completed"


async def test_an_agent_tools_chunks_arrive_live_under_its_name():
    seen = asyncio.Event()

    async def wait(context):
        await seen.wait()

    model = ScriptedModel([call("helper", request="x"), "in here", "out"])
    agent = Agent("a", model=model, tools=[AgentTool(Agent("helper", after_agent_callback=wait))])
    chunks = []
    async for event in graphflow.stream(agent, "hi"):
        if isinstance(event, ChunkEvent):
            chunks.append((event.node, event.text))
            seen.set()
    assert chunks == [("helper/model", "in "), ("helper/model", "here"), ("model", "out")]


async def test_a_workflow_is_a_tool(store):
    class Numbers(StartEvent):
        values: list[int]

    class Total(StopEvent):
        total: int

    class Add(Workflow):
        """Adds numbers."""

        @step
        async def add(self, numbers: Numbers) -> Total:
            return Total(total=sum(numbers.values))

    _, request = await use([AgentTool(Add)], call("Add", values=[1, 2]), store=store)
    assert results(request) == [{"total": 3}] and declarations(request)["Add"].description == "Adds numbers."


async def test_a_stand_in_replaces_only_the_function():
    def pay(colour: Colour):
        raise AssertionError("must not act")

    class Fake(StandIn):
        async def call_tool(self, tool, args, context, proceed):
            return f"{tool.name} {args['colour'].name} at {context.activation.node}"

    result, request = await use([pay], call("pay", colour="red"), call("pay", colour="x"), resources={StandIn: Fake()})
    assert results(request)[0] == {"result": "pay RED at pay"} and "error" in results(request)[1]
    node = result.graph.nodes["pay"]
    assert node.kind == "tool" and node.meta["tool"].func is pay


async def test_what_a_partial_has_bound_is_hidden_and_a_default_is_not_copied():
    log = []

    def fetch(url: str, key: str, log=log):
        log.append(key)

    _, request = await use(
        [functools.partial(fetch, key="hush")], call("fetch", url="u"), call("fetch", url="u", key="x")
    )
    assert log == ["hush"] and "hush" not in request.config.model_dump_json()


async def test_a_tools_llm_is_its_agents_model():
    async def translate(llm: graphflow.Llm):
        return await llm.complete("Say hallo.")

    model = ScriptedModel([call("translate"), "Hallo.", "done"])
    result = await run(Agent("a", model=model, tools=[translate]), "hi")
    assert results(model.requests[2]) == [{"result": "Hallo."}] and result.usage.model_calls == 3


async def test_a_providers_own_tool_is_only_asked_for():
    model = ScriptedModel(["found"])
    result = await run(Agent("a", model=model, tools=[graphflow.google_search]), "hi")
    assert model.requests[0].config.tools == [types.Tool(google_search=types.GoogleSearch())]
    assert "google_search" not in result.graph.nodes


async def test_a_parameter_of_any_type_whose_default_is_none_takes_null():
    def find(tags: list[str] = None, since: date = None, raw: bytes = b""):  # noqa: RUF013
        return repr([tags, since, raw])

    model = ScriptedModel([call("find", tags=None, since=None, raw="aGk="), "ok"])
    await run(Agent("a", model=model, tools=[find]), "hi")
    assert results(model.requests[1]) == [{"result": "[None, None, b'hi']"}]
    assert declarations(model.requests[0])["find"].parameters_json_schema["properties"]["raw"]["format"] == "base64url"


async def test_a_described_parameter_whose_default_is_none_takes_null():
    def find(city: str = Field(None, description="Where."), top: Annotated[int, Field(gt=0)] = None):  # noqa: RUF013
        return [city, top]

    _, request = await use([find], call("find", city=None, top=None), call("find", top=0))
    taken, refused = results(request)
    assert taken == {"result": [None, None]} and "greater than 0" in refused["error"]
