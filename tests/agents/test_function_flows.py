"""A flow that is a function, and how it is resumed."""

import asyncio
import re

import pytest

from graphflow import (
    Agent,
    AgentReply,
    Confirmation,
    EscalationEvent,
    FlowChanged,
    FunctionTool,
    RunError,
    Runner,
    StopEvent,
    UserMessageEvent,
    Workflow,
    compile,
    run,
    step,
)
from graphflow.testing import ScriptedModel, call, run_virtual
from tests.agents.reading import give_up, speakers, texts


def scripted(name, *replies, **options):
    return Agent(name, model=ScriptedModel(replies), **options)


def asker(*replies):
    return scripted("ask", *replies, tools=[FunctionTool(lambda: "ok", name="act", require_confirmation=True)])


async def test_a_function_runs_children_and_shares_the_state(store):
    async def flow(ctx):
        ctx.state["topic"] = "bees"
        while (await ctx.run(ctx.children[0])).final_message != "good":
            ctx.state["tries"] = ctx.state.get("tries", 0) + 1
        assert await ctx.run("quitter") == EscalationEvent(reason="too hard")
        return f"It is {ctx.state['draft']}."

    writer = scripted("writer", "bad", "good", instruction="On {topic}", output_key="draft")
    agent = Agent("f", flow=flow, children=[writer, scripted("quitter", call("give_up"), tools=[give_up])])
    result = await run(agent, "hi", store=store)
    assert (result.text, result.state) == ("It is good.", {"topic": "bees", "tries": 1, "draft": "good"})
    assert all(edge.possible for edge in compile(agent).edges if edge.target == "writer")


@pytest.mark.parametrize(("passes_on", "status"), [(True, "escalated"), (False, "completed")])
async def test_a_function_decides_whether_an_escalation_goes_on(passes_on, status):
    async def flow(ctx):
        await ctx.run("a")
        ended = await ctx.run("b")
        return ended if passes_on else None

    result = await run(
        Agent("f", flow=flow, children=[scripted("a", "A."), scripted("b", call("give_up"), tools=[give_up])]), "hi"
    )
    assert (result.status, result.text) == (status, "too hard" if passes_on else "A.")


async def test_calls_made_together_run_together(store):
    both = asyncio.Barrier(2)

    async def meet(context):
        await both.wait()

    async def flow(ctx):
        return "".join(each.final_message for each in await asyncio.gather(*map(ctx.run, ctx.children)))

    children = [scripted(name, name, before_agent_callback=meet) for name in "ab"]
    assert (await run(Agent("f", flow=flow, children=children), "hi", store=store)).text == "ab"


async def test_a_resume_replays_finished_calls_with_the_state_as_it_was(sqlite_url):
    seen = []

    async def flow(ctx):
        log = ctx.state.setdefault("log", [])
        for _ in range(2):
            reply = await ctx.run("count")
            seen.append((reply.final_message, ctx.state["n"], ctx.get_artifact("note")))
            ctx.state["sum"] = ctx.state.get("sum", 0) + int(ctx.state["n"])
            ctx.set_artifact("note", ctx.state["n"])
            log.append(ctx.state["n"])
        await ctx.run("ask")
        log.append("end")

    def tree(counts, asks):
        return Agent("f", flow=flow, children=[scripted("count", *counts, output_key="n"), asker(*asks)])

    paused = await run(tree("12", [call("act")]), "hi", store=sqlite_url, session="s")
    assert asyncio.all_tasks() == {asyncio.current_task()}
    async with Runner(tree("", ["Done."]), store=sqlite_url) as runner:
        result = await runner.resume(paused.run_id, Confirmation(True))
        assert len((await runner.session("s")).artifacts.versions("note")) == 2
    assert seen == [("1", "1", None), ("2", "2", "1")] * 2
    assert (result.text, result.state) == ("Done.", {"n": "2", "sum": 3, "log": ["1", "2", "end"]})


async def test_concurrent_calls_survive_a_pause(store):
    async def flow(ctx):
        async def two_steps():
            await ctx.run("a")
            return await ctx.run("b")

        first, second = await asyncio.gather(ctx.run("ask"), two_steps())
        assert isinstance(first, AgentReply)
        return first.final_message + second.final_message

    agent = Agent("f", flow=flow, children=[asker(call("act"), "X"), scripted("a", "A"), scripted("b", "B")])
    async with Runner(agent, store=store) as runner:
        paused = await runner.run("hi")
        assert sorted(speakers(paused)) == ["a", "ask", "b"]
        assert (await runner.resume(paused.run_id, Confirmation(True))).text == "XB"


async def test_a_different_sequence_of_calls_refuses_the_resume(store):
    order = ["a", "ask"]

    async def flow(ctx):
        for name in order:
            await ctx.run(name)

    async with Runner(
        Agent("f", flow=flow, children=[scripted("a", "A"), asker(call("act"), "X")]), store=store
    ) as runner:
        paused = await runner.run("hi")
        order.reverse()
        with pytest.raises(RunError, match="ran a as its call 1, but now runs ask") as caught:
            await runner.resume(paused.run_id, Confirmation(True))
        assert isinstance(caught.value.__cause__, FlowChanged)
        order.reverse()
        assert (await runner.resume(paused.run_id)).text == "X"


async def test_a_failure_of_the_function_can_be_resumed(store):
    faults = [ValueError("boom")]

    async def flow(ctx):
        await ctx.run("a")
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        if faults:
            raise faults.pop()

    async with Runner(Agent("f", flow=flow, children=[scripted("a", "A")]), store=store) as runner:
        with pytest.raises(RunError, match="boom") as caught:
            await runner.run("hi")
        result = await runner.resume(caught.value.result.run_id)
    assert (result.text, result.state) == ("A", {"n": 1})


async def test_changing_a_value_that_a_child_replaced_is_a_conflict():
    async def flow(ctx):
        items = ctx.state["items"]
        await ctx.run("a")
        items.append("lost")

    with pytest.raises(RunError, match="StateConflict"):
        await run(Agent("f", flow=flow, children=[scripted("a", "A", output_key="items")]), "hi", state={"items": []})


async def test_running_a_stranger_is_an_error():
    async def flow(ctx):
        await ctx.run("writter")

    with pytest.raises(RunError, match="Did you mean 'writer'"):
        await run(Agent("f", flow=flow, children=[Agent("writer")]), "hi", model=ScriptedModel([]))


async def test_what_a_task_writes_while_a_child_runs_is_kept():
    started, written = asyncio.Event(), asyncio.Event()

    async def wait(context):
        started.set()
        await written.wait()

    async def flow(ctx):
        async def meanwhile():
            await started.wait()
            ctx.state["n"] = 1
            written.set()

        await asyncio.gather(ctx.run("a"), meanwhile())
        ctx.state["n"] += 1

    agent = Agent("f", flow=flow, children=[scripted("a", "A", before_agent_callback=wait)])
    assert (await run(agent, "hi")).state == {"n": 2}


def by_name(request):
    """Each agent calls ping once, then answers with its name."""
    if not request.contents[-1].parts[0].function_response:
        return call("ping")
    return request.config.system_instruction.split('"')[1]


async def ping():
    return "pong"


class Guest(Workflow):
    @step
    async def answer(self, event: UserMessageEvent) -> StopEvent:
        return StopEvent(final_message="Guest")


async def test_children_that_run_together_read_only_those_that_had_ended():
    async def flow(ctx):
        await ctx.run("Guest")
        await asyncio.gather(ctx.run("slow"), ctx.run("quick"))
        await ctx.run("last")

    slow = Agent("slow", tools=[FunctionTool(ping, require_confirmation=True)])
    children = [Guest, slow, Agent("quick", tools=[ping]), Agent("last", tools=[ping])]
    model = ScriptedModel([by_name] * 6)
    async with Runner(Agent("a", flow=flow, children=children), model=model) as runner:
        paused = await runner.run("hi")
        await runner.resume(paused.run_id, Confirmation(approved=True))
    heard = [list(dict.fromkeys(re.findall(r"\[(\w+)\]", str(texts(each))))) for each in model.requests]
    assert heard == [["Guest"]] * 4 + [["Guest", "slow", "quick"]] * 2


async def test_children_that_run_together_may_not_share_an_output_key():
    async def flow(ctx):
        await ctx.run("x")
        await ctx.run("y")
        await asyncio.gather(ctx.run("x"), ctx.run("y"))

    agent = Agent("a", flow=flow, children=[Agent("x", output_key="k"), Agent("y", output_key="k")])
    model = ScriptedModel(["1", "2"])
    with pytest.raises(RunError, match="runs x and y at once, and both write the output_key 'k'"):
        await run(agent, "hi", model=model)
    assert len(model.requests) == 2


async def test_the_last_answer_of_children_that_ran_together_is_not_the_slowest_ones():
    second_is_done = asyncio.Event()

    async def flow(ctx):
        async def second():
            await ctx.run("second")
            second_is_done.set()

        await asyncio.gather(ctx.run("first"), second())

    async def wait(context):
        await second_is_done.wait()

    first = Agent("first", model=ScriptedModel(["1"]), before_agent_callback=wait)
    agent = Agent("a", flow=flow, children=[first, Agent("second", model=ScriptedModel(["2"]))])
    assert (await run(agent, "hi")).text == "2"


async def approving(agent, store, timeout=None, **options):
    """The run's result, with a new runner for each confirmation."""
    async with Runner(agent, store=store, timeout=timeout) as runner:
        result = await runner.run("hi", **options)
    while result.status == "paused":
        async with Runner(agent, store=store, timeout=timeout) as runner:
            result = await runner.resume(result.run_id, Confirmation(approved=True))
    return result


async def test_a_replay_iterates_the_state_in_the_order_that_it_had(sqlite_url):
    async def flow(ctx):
        del ctx.state["gone"]
        seen = [ctx.state["b"]]
        await ctx.run("first")
        ctx.state["new"] = ctx.state["gone"] = 0
        for key in list(ctx.state):
            seen.append(key)
            await ctx.run("ask")
        return str(seen)

    agent = Agent("f", flow=flow, children=[scripted("first", "1"), asker(*[call("act"), "ok"] * 4)])
    result = await approving(agent, sqlite_url, state={"a": 1, "gone": 0, "b": 2})
    assert result.text == str([2, "a", "gone", "b", "new"])


async def one_after_another(ctx):
    async with asyncio.timeout(400):
        await ctx.run("slow")
        await ctx.run("slower")


async def in_a_group(ctx):
    async with asyncio.timeout(100), asyncio.TaskGroup() as group:
        group.create_task(ctx.run("slow"))


async def cancelled_by_hand(ctx):
    _, pending = await asyncio.wait([asyncio.create_task(ctx.run("slow"))], timeout=100)
    if pending:
        pending.pop().cancel()
        raise TimeoutError


async def beside_one_that_ends_first(ctx):
    other = asyncio.create_task(ctx.run("slow"))
    try:
        await asyncio.wait_for(ctx.run("slower"), 200)
    finally:
        assert not other.done()
        await other


@pytest.mark.parametrize(
    "wait",
    [
        one_after_another,
        in_a_group,
        cancelled_by_hand,
        beside_one_that_ends_first,
        lambda ctx: asyncio.wait_for(asyncio.gather(ctx.run("slow"), return_exceptions=True), 100),
        lambda ctx: asyncio.wait_for(ctx.run("slow"), 100),
        lambda ctx: asyncio.wait_for(asyncio.gather(ctx.run("slow"), ctx.run("slower")), 100),
    ],
)
def test_a_call_that_timed_out_does_so_in_a_replay_too(sqlite_url, wait):
    # The run's timeout has room for the children, but not for waiting again as well.
    assert run_virtual(approving(impatient(wait), sqlite_url, timeout=650)).text == "late"


def test_a_call_that_began_late_and_ended_in_time_does_not_time_out_in_a_replay(sqlite_url):
    async def beside(ctx):
        async def twice():
            await asyncio.wait_for(ctx.run("slow"), 310)
            await asyncio.wait_for(ctx.run("brief"), 200)

        in_time, late = await asyncio.gather(twice(), asyncio.wait_for(ctx.run("slowest"), 350), return_exceptions=True)
        assert in_time is None
        raise late

    assert run_virtual(approving(impatient(beside), sqlite_url)).text == "late"


def test_a_replay_refuses_a_function_that_has_lost_its_timeout(sqlite_url):
    limits = [None, 100]
    agent = impatient(lambda ctx: asyncio.wait_for(ctx.run("slow"), limits.pop()))
    with pytest.raises(RunError, match="had stopped waiting for its call 1") as raised:
        run_virtual(approving(agent, sqlite_url))
    assert isinstance(raised.value.__cause__, FlowChanged)


def impatient(wait):
    async def nap(seconds: int):
        await asyncio.sleep(seconds)

    async def flow(ctx):
        try:
            await wait(ctx)
            verdict = "in time"
        except TimeoutError:
            verdict = "late"
        await ctx.run("ask")
        return verdict

    naps = {"brief": 100, "slow": 300, "slower": 320, "slowest": 500}
    children = [scripted(name, call("nap", seconds=seconds), "ok", tools=[nap]) for name, seconds in naps.items()]
    return Agent("f", flow=flow, children=[*children, asker(call("act"), "ok")])
