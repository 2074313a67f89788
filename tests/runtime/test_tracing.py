"""Spans, as the real OpenTelemetry SDK exports them."""

import asyncio
import json
import os
import subprocess
import sys
import uuid

import pytest
from google.genai import types
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode
from pydantic import SecretStr

import graphflow
from graphflow import (
    Agent,
    AgentTool,
    ExceptionEvent,
    GraphflowError,
    InputRequest,
    LlmResponse,
    ModelError,
    Runner,
    StopEvent,
    ToolError,
    Tracing,
    Usage,
)
from graphflow.testing import ScriptedModel, call
from tests.flows import A, B, Go, failure, flow, forever, virtual

CONVENTIONAL = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}


class Traces:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.on = Tracing(provider=self.provider)
        self.span = self.provider.get_tracer("user").start_as_current_span

    @property
    def spans(self):
        return sorted(self.exporter.get_finished_spans(), key=lambda span: span.start_time)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self, parent=None, depth=0):
        """A line for each span, with its error's type. One whose parent never ended is missing."""
        lines = []
        for span in self.spans:
            if (span.parent and span.parent.span_id) == parent:
                error = f" !{span.attributes['error.type']}" if span.status.status_code == StatusCode.ERROR else ""
                lines += ["  " * depth + span.name + error, *self.tree(span.context.span_id, depth + 1)]
        return lines


@pytest.fixture
def traces():
    traces = Traces()
    yield traces
    names = {name for span in traces.spans for name in span.attributes if name.startswith("gen_ai.")}
    assert names <= CONVENTIONAL


async def first(go: Go) -> A:
    return A(n=go.n)


async def last(a: A) -> StopEvent:
    return StopEvent()


async def broken(a: A) -> StopEvent:
    raise ValueError("no good")


def lookup(order: int) -> str:
    """Finds an order."""
    if not order:
        raise ToolError("no order of Ms Private")
    return "for Ms Private"


def costing(reply, input_tokens):
    content = types.Content(role="model", parts=[types.Part(text=reply)] if isinstance(reply, str) else reply)
    return LlmResponse(content, usage=Usage(model_calls=1, input_tokens=input_tokens, output_tokens=2))


def support():
    script = [costing([call("lookup", order=7), call("lookup", order=0)], 10), costing("Private answer", 30)]
    return Agent(name="support", model=ScriptedModel(script), instruction="Private rules", tools=[lookup])


def without_models(lines):
    return [line for line in lines if "chat" not in line]


async def test_spans_nest_under_the_caller_through_sub_graphs_and_around_the_users_own(traces):
    def threaded(a: A) -> StopEvent:
        with traces.span("mine"):
            return StopEvent()

    graph = flow(flow(flow(first, threaded, name="inner"), name="outer"), name="top")
    with traces.span("caller"):
        result = await graphflow.run(graph, Go(), tracing=traces.on, session="s")
    assert traces.tree() == [
        "caller",
        "  invoke_workflow top",
        "    invoke_workflow outer",
        "      invoke_workflow inner",
        "        node first",
        "        node threaded",
        "          mine",
    ]
    attributes = traces.named("node first")[0].attributes
    assert (attributes["graphflow.node"], attributes["graphflow.run.id"]) == ("outer/inner/first", result.run_id)
    assert attributes["gen_ai.conversation.id"] == "s"


@virtual
async def test_parallel_runs_and_items_keep_to_their_own_parents(traces):
    async def split(go: Go) -> list[A]:
        return [A(n=n) for n in (3, 1, 2)]

    async def work(a: A) -> B:
        await asyncio.sleep(a.n)
        with traces.span("mine"):
            return B()

    async def total(items: list[B]) -> StopEvent:
        return StopEvent()

    async with Runner(flow(split, work, total), tracing=traces.on) as runner:
        await asyncio.gather(runner.run(Go()), runner.run(Go()))
    assert (
        traces.tree() == ["invoke_workflow flow", "  node split", *["  node work", "    mine"] * 3, "  node total"] * 2
    )


@virtual
async def test_each_attempt_has_a_span_and_a_failure_marks_all_that_it_fails(traces):
    async def bystander(go: Go) -> None:
        await forever()

    inner = flow(first, (broken, {"retry": 2}), name="inner")
    await failure(graphflow.run(flow(inner, bystander), Go(), tracing=traces.on))
    assert sorted(traces.tree()) == sorted(
        [
            "invoke_workflow flow !ValueError",
            "  invoke_workflow inner !ValueError",
            "    node first",
            "    node broken !ValueError",
            "    node broken !ValueError",
            "  node bystander",
        ]
    )
    attempts = [
        (each.attributes["graphflow.attempt"], each.attributes["graphflow.status"])
        for each in traces.named("node broken")
    ]
    assert attempts == [(1, "retried"), (2, "failed")]
    assert traces.named("node broken")[0].events[0].attributes["exception.message"] == "no good"
    assert traces.named("node bystander")[0].attributes["graphflow.status"] == "cancelled"


@virtual
async def test_what_fails_a_node_from_outside_its_function_is_on_its_span_and_a_handler_clears_the_run(traces):
    async def slow(go: Go) -> A:
        await forever()

    async def wrong(a: A) -> StopEvent:
        return a

    async def stand_in(error: ExceptionEvent) -> A | StopEvent:
        return A() if error.node == "slow" else StopEvent()

    await graphflow.run(flow(flow((slow, {"timeout": 1}), wrong, stand_in, name="inner")), Go(), tracing=traces.on)
    assert traces.tree() == [
        "invoke_workflow flow",
        "  invoke_workflow inner",
        "    node slow !TimeoutError",
        "    node stand_in",
        "    node wrong !OutputError",
        "    node stand_in",
    ]


async def test_a_pause_and_an_interruption_end_their_spans_and_a_resume_opens_new_ones(traces):
    waiting = asyncio.Event()

    async def ask(go: Go) -> InputRequest[A]:
        return InputRequest()

    async def stuck(a: A) -> StopEvent:
        waiting.set()
        await forever()

    async with Runner(flow(flow(ask, stuck, name="inner")), tracing=traces.on) as runner:
        await runner.start_resume((await runner.run(Go())).run_id, A())
        await waiting.wait()
    around = ["invoke_workflow flow", "  invoke_workflow inner"]
    assert traces.tree() == [*around, "    node ask", *around, "    node ask.input", "    node stuck"]
    assert [each.attributes["graphflow.status"] for each in traces.named(around[0])] == ["paused", "interrupted"]


async def test_an_agent_has_spans_for_its_tools_and_none_for_its_plumbing(traces):
    await graphflow.run(support(), "Private question", tracing=traces.on)
    assert without_models(traces.tree()) == [
        "invoke_agent support",
        "  node model",
        "  execute_tool lookup",
        "  execute_tool lookup !ToolError",
        "  node model",
    ]
    tool, run = traces.named("execute_tool lookup")[0].attributes, traces.spans[0].attributes
    assert (tool["gen_ai.tool.name"], tool["gen_ai.tool.description"]) == ("lookup", "Finds an order.")
    assert tool["gen_ai.tool.call.id"]
    assert (run["graphflow.usage.model_calls"], run["graphflow.usage.input_tokens"]) == (2, 40)
    assert "Private" not in "".join(span.to_json() for span in traces.spans)


async def test_a_tools_arguments_and_result_are_there_when_asked_for(traces):
    await graphflow.run(support(), "Hello", tracing=Tracing(provider=traces.provider, content=True))
    tool = traces.named("execute_tool lookup")[0].attributes
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"order": 7}
    assert json.loads(tool["gen_ai.tool.call.result"]) == {"result": "for Ms Private"}


async def test_a_model_call_has_its_model_and_usage_and_streams_only_for_a_listener(traces):
    await graphflow.run(support(), "Hello", tracing=traces.on)
    assert traces.tree()[:3] == ["invoke_agent support", "  node model", "    chat scripted"]
    span = traces.named("chat scripted")[0]
    assert span.kind == SpanKind.CLIENT
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "ScriptedModel",
        "gen_ai.request.model": "scripted",
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
    }
    async for _ in graphflow.stream(support(), "Hello", tracing=traces.on):
        pass
    streamed = traces.named("chat scripted")[-1].attributes
    assert streamed["gen_ai.request.stream"] and streamed["gen_ai.response.time_to_first_chunk"] >= 0


@virtual
async def test_a_model_call_that_is_retried_has_its_error(traces):
    model = ScriptedModel([ModelError("overloaded", status=503, transient=True), "Yes."])
    await graphflow.run(Agent(name="a", model=model), "Hello", tracing=traces.on)
    assert traces.tree()[1:] == [
        "  node model !ModelError",
        "    chat scripted !503",
        "  node model",
        "    chat scripted",
    ]


async def test_prompts_and_replies_are_there_when_asked_for(traces):
    await graphflow.run(support(), "Hello", tracing=Tracing(provider=traces.provider, content=True))
    attributes = traces.named("chat scripted")[1].attributes
    assert "Private rules" in json.loads(attributes["gen_ai.system_instructions"])[0]["content"]
    asked = [(each["role"], each["parts"][0]["type"]) for each in json.loads(attributes["gen_ai.input.messages"])]
    assert asked[:3] == [("user", "text"), ("assistant", "tool_call"), ("tool", "tool_call_response")]
    assert json.loads(attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "Private answer"}], "finish_reason": "stop"}
    ]


async def test_an_agent_that_is_a_tool_is_invoked_inside_the_tools_span(traces):
    expert = Agent(name="expert", model=ScriptedModel(["Yes."]), description="Knows.")
    model = ScriptedModel([call("expert", request="Well?"), "Done."])
    await graphflow.run(Agent(name="lead", model=model, tools=[AgentTool(expert)]), "Hi", tracing=traces.on)
    assert without_models(traces.tree()) == [
        "invoke_agent lead",
        "  node model",
        "  execute_tool expert",
        "    invoke_agent expert",
        "      node model",
        "  node model",
    ]


async def test_an_interceptor_still_stands_around_each_call(traces):
    async def intercept(activation, proceed):
        with traces.span("intercepted"):
            return await proceed()

    await graphflow.run(flow(first, last), Go(), tracing=traces.on, intercept=intercept)
    assert traces.tree() == [
        "invoke_workflow flow",
        "  node first",
        "    intercepted",
        "  node last",
        "    intercepted",
    ]


SCRIPT = """
import sys, graphflow
async def only(go: graphflow.StartEvent) -> graphflow.StopEvent:
    return graphflow.StopEvent()
builder = graphflow.GraphBuilder("flow")
builder.add_node(only)
graphflow.run_sync(builder)
print([name for name in sys.modules if name.startswith(("opentelemetry", "temporalio", "graphflow.runtime.trac"))])
"""
GLOBAL_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
"""


def printed(script, setting):
    environment = os.environ | {"GRAPHFLOW_TRACING": setting}
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, check=True
    ).stdout.decode()


def test_nothing_is_imported_when_it_is_off():
    assert printed(SCRIPT, "") == printed(SCRIPT, "0") == "[]\n"


def test_the_environment_turns_it_on_with_the_global_provider():
    assert '"name": "node only"' in printed(GLOBAL_PROVIDER + SCRIPT, "1")


def test_a_setting_that_means_nothing_is_refused():
    with pytest.raises(GraphflowError, match="tracing= takes"):
        Runner(flow(first, last), tracing="prompts")


async def test_a_secret_that_an_error_quotes_reaches_no_span_and_no_record(traces, sqlite_url):
    class Keys(graphflow.AgentConfig):
        key: SecretStr

    async def fetch(message: graphflow.UserMessageEvent, keys: Keys) -> StopEvent:
        raise OSError(f"GET /?key={keys.key.get_secret_value()} failed")

    flow, secret = graphflow.GraphBuilder("leaky").add_node(fetch), uuid.uuid4().hex
    async with Runner(flow, store=sqlite_url, config=Keys(key=secret), tracing=traces.on) as runner:
        with pytest.raises(graphflow.RunError, match="GET /") as caught:
            await runner.run("go", session="s")
        written = [str(caught.value), *map(bytes.decode, await runner.store.read("leaky", "s"))]
    spans = [span.to_json() for span in (*traces.named("node fetch"), *traces.named("invoke_workflow leaky"))]
    assert (len(spans), "exception.stacktrace" in spans[0]) == (2, True)
    assert not any(secret in text for text in (*written, *spans))
