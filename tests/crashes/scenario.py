"""A flow with a loop, joins, a pause and an agent tree, and a caller that takes it to its end from any point."""

import asyncio

from graphflow import (
    Agent,
    BaseLlm,
    Confirmation,
    ConfirmationRequest,
    ControlEvent,
    FunctionTool,
    InputRequest,
    Retry,
    Runner,
    StopEvent,
    ThreadContext,
    ToolContext,
    Workflow,
    step,
)
from graphflow.resources.topic import AgentInstanceTopic
from graphflow.testing import ScriptedModel, call
from tests.flows import A, B, C, Go


class Round(ControlEvent):
    n: int


class Approval(ControlEvent):
    bonus: int


class Counting(BaseLlm):
    """Its replies follow from the history alone, so they are the same in any process."""

    async def generate_content_async(self, llm_request, stream=False):
        results = [part for content in llm_request.contents for part in content.parts if part.function_response]
        replies = {0: [call("note", text="a"), call("note", text="b")], 2: call("pay", amount=5)}
        async for response in ScriptedModel([replies.get(len(results), f"saw {len(results)}")]).generate_content_async(
            llm_request
        ):
            yield response


def note(text: str, tool_context: ToolContext) -> dict:
    """Keep a note."""
    tool_context.state.setdefault("notes", []).append(text)
    return {}


async def pay(amount: int) -> dict:
    """Pay."""
    return {"paid": amount}


async def twice(ctx):
    for child in ctx.children:
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1
        await ctx.run(child)


clerk = Agent(name="clerk", instruction="Work.", tools=[note, FunctionTool(pay, require_confirmation=True)])
closer = Agent(name="closer", instruction="Work.", tools=[note, pay])
office = Agent(name="office", model=Counting(), flow=twice, children=[clerk, closer])


def brief(approval: Approval) -> str:
    return f"bonus {approval.bonus}"


class Scenario(Workflow):
    @step
    async def plan(self, go: Go, again: Round | None) -> list[A]:
        return [A(n=n) for n in range(go.n + (again.n if again else 0))]

    @step(retry=Retry(2, 0), concurrency=3)
    async def work(self, a: A, thread: ThreadContext, topic: AgentInstanceTopic) -> B:
        await thread.update("total", lambda total: total + a.n, 0)
        await asyncio.sleep(0)
        if a.n == 1 and topic.attempt == 1:
            raise OSError("the first attempt")
        return B(n=a.n * 2)

    @step
    def pair(self, a: A, b: B) -> C:
        return C(n=a.n + b.n)

    @step
    async def judge(self, results: list[C], go: Go) -> Round | InputRequest[Approval]:
        if len(results) < go.n + 2:
            return Round(n=len(results) - go.n + 1)
        return InputRequest[Approval](prompt=str([c.n for c in results]))

    agents = step.call(office, input=brief)

    @step
    async def finish(self, done: StopEvent, approval: Approval) -> StopEvent:
        return StopEvent(final_message=done.final_message, result=approval.bonus)


async def complete(runner: Runner, run_id: str):
    result = await runner.run(Go(n=3), run_id=run_id)
    while result.status == "paused":
        request = result.requests[0]
        is_tool = isinstance(request.event, ConfirmationRequest)
        answer = Confirmation(approved=True) if is_tool else Approval(bonus=len(request.event.prompt))
        result = await runner.resume(run_id, answer, request=request.id)
    return result
