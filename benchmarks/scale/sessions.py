"""Long sessions, growing state, and many open requests."""

from benchmarks.scale import flows
from benchmarks.scale.harness import Meter, workload
from graphflow import GraphBuilder, Runner, StopEvent, ThreadContext, UserMessageEvent

STORES = {"memory": None, "sqlite": "sqlite:///runs.db"}


@workload("session.steps", 1000, "turns", **STORES)
async def turns(store: str | None, n: int, meter: Meter) -> None:
    async def visit(message: UserMessageEvent, thread: ThreadContext) -> StopEvent:
        await thread.update("visits", lambda visits: visits + 1, 0)
        return StopEvent()

    async with Runner(GraphBuilder("visits").add_node(visit), store=store) as runner:
        await runner.pending()
        with meter:
            for _ in range(n):
                result = await runner.run("hello", session="s")
        assert result.state == {"visits": n}


@workload("session.read", 1000, "turns", **STORES)
async def read(store: str | None, n: int, meter: Meter) -> None:
    async with Runner(flows.chain(3), store=store) as runner:
        for _ in range(n):
            await runner.run(flows.Size(n=0), session="s")
        with meter:
            assert len((await runner.session("s")).events) == 6 * n
            assert len((await runner.fork("s", into="copy")).runs) == n


@workload("requests", 1000, "requests", **STORES)
async def requests(store: str | None, n: int, meter: Meter) -> None:
    """One run has them all open, and they are answered one by one."""
    async with Runner(flows.fanout_of_questions(), store=store) as runner:
        result = await runner.run(flows.Size(n=n))
        with meter:
            for request in reversed(result.requests):
                result = await runner.resume(result.run_id, flows.Answer(value=1), request=request.id)
        assert result.output.result == n


@workload("requests.sent", 1000, "answers", **STORES)
async def sent_beforehand(store: str | None, n: int, meter: Meter) -> None:
    """The answers wait in the session's inbox, and the run asks for them all at once."""
    async with Runner(flows.fanout_of_questions(), store=store) as runner:
        with meter:
            for _ in range(n):
                await runner.send(flows.Answer(value=1), session="s")
            assert (await runner.run(flows.Size(n=n), session="s")).output.result == n


@workload("requests.runs", 1000, "runs", **STORES)
async def paused_runs(store: str | None, n: int, meter: Meter) -> None:
    """Each run has one open."""
    async with Runner(flows.fanout_of_questions(), store=store) as runner:
        for _ in range(n):
            await runner.run(flows.Size(n=1))
        with meter:
            results = [await runner.resume(each.run_id, flows.Answer(value=1)) for each in await runner.pending()]
        assert [result.output.result for result in results] == [1] * n
