"""`on_tool_error_callback` and `on_model_error_callback`."""

import asyncio
from dataclasses import replace

import pytest
from google.genai import types

import graphflow
from graphflow import (
    Agent,
    AgentTool,
    ChunkEvent,
    FunctionTool,
    LlmResponse,
    ModelError,
    Retry,
    RunError,
    Runner,
    ToolError,
    run,
    tool_uses,
)
from graphflow.models import BaseLlm, generate
from graphflow.testing import FlowViolation, InjectedFault, ScriptedModel, call, check, run_virtual
from tests.agents.reading import content, problems, results, texts


async def broken():
    raise ValueError("down")


async def hang():
    await asyncio.Event().wait()


async def fine(n: int) -> int:
    return n


async def excuse(tool, args, tool_context, error):
    return {"failed": type(error).__name__}


async def apologise(callback_context, llm_request, error):
    return LlmResponse(content("Sorry."))


class Hanging(BaseLlm):
    model = "hanging"

    async def generate_content_async(self, llm_request, stream=False):
        yield await hang()


async def test_a_dict_stands_in_for_a_tools_error_between_the_other_callbacks(store):
    seen = []

    def before(tool, args, tool_context):
        seen.append("before")
        tool_context.state["began"] = True

    def on_error(tool, args, tool_context, error):
        seen.append((tool.name, repr(error)))
        return {}

    model = ScriptedModel([call("broken"), "ok"])
    agent = Agent(
        "a",
        tools=[broken],
        before_tool_callback=before,
        on_tool_error_callback=[lambda error: None, on_error],
        after_tool_callback=lambda tool_response: {"after": tool_response},
    )
    result = await run(agent, "hi", model=model, store=store)
    assert seen == ["before", ("broken", "ValueError('down')")]
    assert (results(model.requests[1]), result.state) == ([{"after": {}}], {})
    assert tool_uses(result.events)[0].result.outcome == "error"


@pytest.mark.parametrize(("on", "attempts"), [(ValueError, 3), (KeyError, 1)])
async def test_a_tools_callback_sees_only_the_error_that_is_not_retried_and_none_lets_it_go_on(on, attempts):
    seen = []

    def flaky():
        seen.append("call")
        raise ValueError("down")

    tool = FunctionTool(flaky, retry=Retry(3, wait=0, on=on))
    agent = Agent("a", tools=[tool], on_tool_error_callback=lambda error: seen.append("callback"))
    with pytest.raises(RunError, match="down") as caught:
        await run(agent, "hi", model=ScriptedModel([call("flaky")]))
    assert (seen, caught.value.node) == (["call"] * attempts + ["callback"], "flaky")


async def test_what_goes_back_to_the_model_anyway_is_not_an_error_for_the_callback():
    def picky():
        raise ToolError("no")

    model = ScriptedModel([[call("picky"), call("fine", n="x"), call("nothing")], "ok"])
    await run(Agent("a", tools=[picky, fine], on_tool_error_callback=excuse), "hi", model=model)
    assert [list(each) for each in results(model.requests[1])] == [["error"]] * 3


@pytest.mark.parametrize("which", ["before_tool", "after_tool", "before_model", "after_model"])
async def test_another_callbacks_error_is_not_covered_up(which):
    def guard(invocation_context):
        raise ConnectionError("the guard broke")

    callbacks = {"on_tool_error_callback": excuse, "on_model_error_callback": apologise, f"{which}_callback": guard}
    with pytest.raises(RunError, match="the guard broke") as caught:
        await run(Agent("a", tools=[fine], retry=1, **callbacks), "hi", model=ScriptedModel([call("fine", n=1), "ok"]))
    assert caught.value.node in ("model", "fine")


def test_a_tools_timeout_reaches_the_callback_and_its_siblings_keep_their_order():
    model = ScriptedModel([[call("hang"), call("fine", n=1)], "ok"])
    agent = Agent("a", tools=[FunctionTool(hang, timeout=5, retry=2), fine], on_tool_error_callback=excuse)
    run_virtual(run(agent, "hi", model=model))
    assert results(model.requests[1]) == [{"failed": "TimeoutError"}, {"result": 1}]


def test_a_timeout_that_the_callback_leaves_is_the_tools_failure():
    seen = []
    agent = Agent("a", tools=[FunctionTool(hang, timeout=5)], on_tool_error_callback=lambda error: seen.append(error))
    with pytest.raises(RunError, match="timeout=5") as caught:
        run_virtual(run(agent, "hi", model=ScriptedModel([call("hang")])))
    assert (caught.value.node, len(seen)) == ("hang", 1)


async def test_the_failure_of_an_agent_tool_reaches_the_callback_which_can_escalate(store):
    def give_up(tool_context, error):
        tool_context.actions.escalate = True
        return {"reason": repr(error)}

    agent = Agent("a", tools=[AgentTool(agent=Agent("inner", tools=[broken]))], on_tool_error_callback=give_up)
    result = await run(agent, "hi", model=ScriptedModel([call("inner", request="go"), call("broken")]), store=store)
    assert (result.status, result.output.reason) == ("escalated", "ValueError('down')")


async def test_after_a_restart_the_callback_is_told_what_the_lost_error_said(sqlite_url):
    asked = asyncio.Event()

    async def get_stuck(error):
        asked.set()
        await hang()

    def agent(callback):
        return Agent("a", tools=[AgentTool(agent=Agent("inner", tools=[broken]))], on_tool_error_callback=callback)

    model = ScriptedModel([call("inner", request="go"), call("broken"), "ok"])
    async with Runner(agent(get_stuck), model=model, store=sqlite_url) as runner:
        task = asyncio.create_task(runner.run("hi", run_id="r"))
        await asked.wait()
        task.cancel()
        await asyncio.wait([task])
    async with Runner(agent(lambda error: {"error": str(error)}), model=model, store=sqlite_url) as runner:
        await runner.resume("r")
    assert results(model.requests[-1]) == [{"error": "ValueError: down"}]


async def test_a_failure_that_the_callback_left_is_tried_again_on_resume(store):
    model = ScriptedModel([ModelError(status=400), "Back."])
    async with Runner(Agent("a", on_model_error_callback=lambda error: None), model=model, store=store) as runner:
        with pytest.raises(RunError) as caught:
            await runner.run("hi")
        assert (await runner.resume(caught.value.result.run_id)).text == "Back."


async def test_a_response_stands_in_for_the_models_last_error_and_is_streamed():
    seen = []

    def on_error(callback_context, llm_request, error):
        seen.append((error.status, texts(llm_request)))
        llm_request.contents[0].parts[0].text = "changed"
        return LlmResponse(content("Sorry."))

    model = ScriptedModel([ModelError(status=503), ModelError(status=429), "Back."])
    async with Runner(Agent("a", retry=Retry(2, wait=0), on_model_error_callback=on_error), model=model) as runner:
        chunks = [each.text async for each in runner.stream("hi", session="s") if isinstance(each, ChunkEvent)]
        await runner.run("again", session="s")
    assert (seen, chunks) == ([(429, [("user", "hi")])], ["Sorry."])
    assert texts(model.requests[2]) == [("user", "hi"), ("model", "Sorry."), ("user", "again")]


async def test_the_after_model_callback_sees_the_stand_in():
    agent = Agent(
        "a",
        on_model_error_callback=apologise,
        after_model_callback=lambda llm_response: LlmResponse(content(llm_response.text.upper())),
    )
    assert (await run(agent, "hi", model=ScriptedModel([ModelError(status=400)]))).text == "SORRY."


def test_after_a_models_timeout_the_stand_in_may_plan_call_tools_and_answer():
    replies = ScriptedModel(["1. Count.", [call("fine", n=1), call("fine", n=2)], call("fine", n=3), "Done."])

    async def fall_back(llm_request, error):
        assert isinstance(error, TimeoutError)
        return [each async for each in replies.generate_content_async(llm_request)][-1]

    agent = Agent("a", model=Hanging(), tools=[fine], planning=True, timeout=5, on_model_error_callback=fall_back)
    result = run_virtual(run(agent, "hi"))
    assert result.text == "Done."
    assert results(replies.requests[2]) == [{"result": 1}, {"result": 2}]
    assert len({use.call.call_id for use in tool_uses(result.events)}) == 3


@pytest.mark.parametrize(("script", "message"), [([], "script"), ([call("fine", n=1)] * 3, "max_model_calls")])
async def test_a_limit_or_a_script_that_ran_out_is_not_covered_up(script, message):
    agent = Agent("a", tools=[fine], on_model_error_callback=apologise)
    with pytest.raises(RunError, match=f"(?i){message}"):
        await run(agent, "hi", model=ScriptedModel(script), max_model_calls=2)


@pytest.mark.parametrize(("which", "answer"), [("tool", {}), ("model", LlmResponse(content("Sorry.")))])
def test_check_brings_its_faults_to_the_callback_and_finds_a_slip_in_it(which, answer):
    seen = set()

    def note(error):
        seen.add(type(error))
        return answer

    check(Agent("a", tools=[fine], **{f"on_{which}_error_callback": note}), seed=1, max_examples=80)
    assert seen - {RuntimeError} == {InjectedFault}  # after a crash, the error is only quoted
    with pytest.raises(FlowViolation, match="no_such"):
        check(Agent("a", tools=[fine], **{f"on_{which}_error_callback": lambda error: error.no_such}), seed=1)


async def test_a_failed_call_leaves_no_writes_or_actions_but_the_callbacks_count(store):
    def pay(tool_context):
        tool_context.state["balance"] -= 10
        tool_context.set_artifact("receipt", "paid")
        tool_context.actions.state_delta["paid"] = tool_context.actions.escalate = True
        raise ConnectionError

    async def note(tool_context):
        tool_context.actions.state_delta["kept"] = await tool_context.list_artifacts()
        return {}

    agent, model = Agent("a", tools=[pay], on_tool_error_callback=note), ScriptedModel([call("pay"), "ok"])
    result = await run(agent, "hi", model=model, store=store, state={"balance": 100})
    assert (result.text, result.state) == ("ok", {"balance": 100, "kept": []})


def test_the_callback_gets_the_key_and_arguments_of_the_failed_call_and_before_runs_once():
    seen = []

    async def before(args):
        args["n"] += 1
        seen.append("before")

    async def pay(n: int, tool_context):
        seen.append((n, tool_context.idempotency_key, tool_context.idempotency_key))
        await hang()

    async def note(invocation_context, args, tool_context):
        seen.append((args["n"], invocation_context.idempotency_key, tool_context.idempotency_key))
        return {}

    agent = Agent("a", tools=[FunctionTool(pay, timeout=5)], before_tool_callback=before, on_tool_error_callback=note)
    run_virtual(run(agent, "hi", model=ScriptedModel([call("pay", n=1), "ok"])))
    assert seen == ["before", seen[1], seen[1]]


async def test_the_callback_gets_the_request_as_it_was_sent():
    def redact(llm_request):
        llm_request.contents[0].parts[0].text += "!"

    def echo(llm_request):
        return LlmResponse(content(texts(llm_request)[0][1]))

    agent = Agent("a", before_model_callback=redact, on_model_error_callback=echo)
    assert (await run(agent, "hi", model=ScriptedModel([ModelError(status=400)]))).text == "hi!"


@pytest.mark.parametrize("which", ["before_tool", "after_tool", "before_model", "after_model"])
def test_a_timeout_in_another_callback_is_not_the_calls(which):
    seen = []

    async def slow_once(invocation_context):
        if not seen:
            seen.append(which)
            await hang()

    callbacks = {"on_tool_error_callback": excuse, "on_model_error_callback": apologise, f"{which}_callback": slow_once}
    agent = Agent("a", tools=[FunctionTool(fine, timeout=5)], timeout=5, retry=1, **callbacks)
    with pytest.raises(RunError, match="timeout=5"):
        run_virtual(run(agent, "hi", model=ScriptedModel([call("fine", n=1), "ok"])))


async def test_an_error_after_an_agent_tool_has_answered_is_not_the_calls():
    agent = Agent(
        "a", tools=[AgentTool(Agent("inner"))], after_tool_callback=lambda tool: 1 / 0, on_tool_error_callback=excuse
    )
    with pytest.raises(RunError, match="ZeroDivisionError"):
        await run(agent, "hi", model=ScriptedModel([call("inner", request="go"), "done", "ok"]))


def test_an_agent_tools_timeout_reaches_the_callback():
    tool, model = AgentTool(Agent("inner", tools=[hang]), timeout=5), [call("inner", request="go"), call("hang"), "ok"]
    result = run_virtual(run(Agent("a", tools=[tool], on_tool_error_callback=excuse), "hi", model=ScriptedModel(model)))
    assert tool_uses(result.events)[0].result.response == {"failed": "TimeoutError"}


@pytest.mark.parametrize("has_after", [False, True])
async def test_after_a_restart_a_failure_goes_on_if_it_may_have_been_another_callbacks(store, has_after):
    asked = asyncio.Event()

    async def answer_second_time(error):
        if not asked.is_set():
            asked.set()
            await hang()
        return {}

    after = [lambda tool: None] * has_after
    agent = Agent("a", tools=[broken], after_tool_callback=after, on_tool_error_callback=answer_second_time)
    async with Runner(agent, model=ScriptedModel([call("broken"), "ok"]), store=store) as runner:
        task = asyncio.create_task(runner.run("hi", run_id="r"))
        await asked.wait()
        task.cancel()
        await asyncio.wait([task])
        if has_after:
            with pytest.raises(RunError, match="down"):
                await runner.resume("r")
        assert (await runner.resume("r")).text == "ok"


async def test_model_calls_that_the_callback_answers_for_count_towards_the_limit():
    model = ScriptedModel([ModelError(status=400)] * 9)
    again = LlmResponse(types.Content(role="model", parts=[call("fine", n=1)]))
    with pytest.raises(RunError, match="max_model_calls=5"):
        await run(
            Agent("a", tools=[fine], on_model_error_callback=lambda error: again), "hi", model=model, max_model_calls=5
        )
    assert len(model.requests) == 5


async def test_the_model_calls_of_an_agent_tool_that_fails_count_towards_the_limit():
    agent = Agent("a", tools=[AgentTool(Agent("inner", tools=[broken]))], on_tool_error_callback=excuse)
    model = ScriptedModel([call("inner", request="go"), call("broken")] * 9)
    with pytest.raises(RunError, match="max_model_calls=6"):
        await run(agent, "hi", model=model, max_model_calls=6)
    assert len(model.requests) == 6


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_check_passes_an_agent_with_all_its_callbacks(seed):
    seen = []
    others = {
        f"{when}_{what}_callback": lambda invocation_context: None
        for when in ("before", "after")
        for what in ("tool", "model")
    }
    callback = [lambda error: seen.append(error), excuse]
    agent = Agent("a", tools=[fine], on_tool_error_callback=callback, on_model_error_callback=apologise, **others)
    check(agent, seed=seed, max_examples=100)
    assert seen


def test_only_an_agent_with_such_a_callback_has_nodes_for_it():
    plain = graphflow.compile(Agent("a", tools=[fine]))
    guarded = graphflow.compile(Agent("a", tools=[fine], on_model_error_callback=apologise))
    assert guarded.nodes.keys() - plain.nodes.keys() == {"model.on_error"}
    assert "calls no model" in str(problems(Agent("a", flow="sequential", on_tool_error_callback=excuse)))


async def test_a_failed_agent_tool_leaves_none_of_its_before_callbacks_actions():
    def before(tool_context):
        tool_context.actions.skip_summarization = True

    inner = AgentTool(Agent("inner", tools=[broken]))
    agent = Agent("a", tools=[inner], before_tool_callback=before, on_tool_error_callback=excuse)
    model = ScriptedModel([call("inner", request="x"), call("broken"), "It is down."])
    assert (await run(agent, "hi", model=model)).text == "It is down."


async def test_an_agent_tool_that_stalls_reaches_the_callback():
    class Stalls(graphflow.Workflow):
        @graphflow.step
        async def drop(self, message: graphflow.UserMessageEvent) -> graphflow.StopEvent | None:
            return None

    model = ScriptedModel([call("Stalls", request="x"), "ok"])
    await run(Agent("a", tools=[AgentTool(Stalls)], on_tool_error_callback=excuse), "hi", model=model)
    assert results(model.requests[1]) == [{"failed": "StallError"}]


async def test_a_tool_that_awaits_a_cancelled_task_reaches_the_callback():
    async def cancelled():
        task = asyncio.create_task(hang())
        task.cancel()
        await task

    model = ScriptedModel([call("cancelled"), "ok"])
    await run(Agent("a", tools=[cancelled], on_tool_error_callback=lambda error: str(error)), "hi", model=model)
    assert results(model.requests[1])[0]["result"].startswith("CancelledError")


async def test_the_callback_gets_the_arguments_that_a_tool_has_used_up():
    class Eats(graphflow.BaseTool):
        name, description = "eats", "Eats."
        parameters = {"type": "object", "properties": {"items": {"type": "array"}}}

        async def run_async(self, *, args, tool_context):
            args.pop("items").clear()
            raise ValueError("down")

    model = ScriptedModel([call("eats", items=[1]), "ok"])
    await run(Agent("a", tools=[Eats()], on_tool_error_callback=lambda args: args), "hi", model=model)
    assert results(model.requests[1]) == [{"items": [1]}]


async def test_a_stand_in_that_does_not_fit_the_schema_is_not_sent_back_to_the_failed_model():
    class Count(graphflow.ControlEvent):
        n: int

    model = ScriptedModel([ModelError("no", status=400)] * 3)
    with pytest.raises(RunError, match="on_model_error_callback of a gave does not fit Count"):
        await run(Agent("a", output_schema=Count, on_model_error_callback=apologise), "hi", model=model)
    assert len(model.requests) == 1


async def test_load_artifacts_does_not_keep_an_interrupted_failure_from_the_callback(sqlite_url):
    began = asyncio.Event()

    async def slow(error):
        began.set()
        await hang()

    def runner(callback):
        agent = Agent("a", tools=[graphflow.load_artifacts], on_model_error_callback=callback)
        return Runner(agent, model=ScriptedModel([ModelError("no", status=400)]), store=sqlite_url)

    async with runner(slow) as first:
        await first.start("hi", run_id="r")
        await began.wait()
    async with runner(apologise) as second:
        assert (await second.resume("r")).text == "Sorry."


async def test_the_callback_can_fall_back_on_another_model():
    backup = ScriptedModel(["From the backup."], model="backup")

    async def fall_back(llm_request):
        return await generate(backup, replace(llm_request, model=backup.model))

    agent = Agent("a", model=ScriptedModel([ModelError("no", status=400)]), on_model_error_callback=fall_back)
    assert (await run(agent, "hi")).text == "From the backup." and backup.requests[0].model == "backup"
