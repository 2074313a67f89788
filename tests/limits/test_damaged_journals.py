"""Whatever JSON a store hands back, reading it works or is a clear error. (Checksums catch mere bit rot earlier.)"""

import asyncio
from datetime import timedelta
from random import Random

import pytest

from graphflow import (
    AgentConfig,
    ControlEvent,
    ExceptionEvent,
    Expired,
    GraphBuilder,
    InputRequest,
    Retry,
    Runner,
    StartEvent,
    StopEvent,
    ThreadContext,
    UserMessageEvent,
)
from graphflow.stores.memory import MemoryStore
from tests.limits.damage import ROUNDS, damaged_json, works_or_is_refused


class Page(StartEvent):
    number: int


class Read(StopEvent):
    pass


class Approval(ControlEvent):
    approved: bool


class Settings(AgentConfig):
    tone: str = "dry"


def flow():
    """Its journal has every kind of record, and nearly every field."""

    async def split(message: UserMessageEvent, thread: ThreadContext, config: Settings) -> list[Page]:
        await thread.update("seen", lambda seen: {"texts": [*seen["texts"], message.text]}, {"texts": []})
        return [Page(number=0), Page(number=1)]

    async def read(page: Page) -> Read:
        if page.number:
            raise ValueError("torn")
        return Read()

    async def mend(failure: ExceptionEvent) -> Read:
        return Read()

    async def ask(pages: list[Read]) -> InputRequest[Approval | Expired]:
        return InputRequest(prompt="Fine?", deadline=timedelta(days=1))

    async def finish(answer: Approval | Expired) -> StopEvent:
        return StopEvent()

    reader = GraphBuilder("reader").add_node(read, retry=Retry(attempts=2, wait=0))
    builder = GraphBuilder("book", config=Settings()).add_node(split).add_node(reader)
    return builder.add_node(mend, handles=["reader"]).add_node(ask).add_node(finish).build()


FLOW = flow()
LONG = "stored once " * 20


class Tampered(MemoryStore):
    """Keeps JSON, as a database does, and hands back other bytes for those in `swaps`."""

    keeps_objects = False

    def __init__(self):
        super().__init__()
        self.swaps = {}

    async def read(self, *args):
        return [self.swaps.get(each, each) for each in await super().read(*args)]

    async def checkpoint(self, *args):
        return (found := await super().checkpoint(*args)) and self._swapped(found)

    async def inbox(self, *args):
        return [self._swapped(each) for each in await super().inbox(*args)]

    def _swapped(self, kept):
        return kept._replace(payload=self.swaps.get(kept.payload, kept.payload))


async def stored():
    """A session with a finished run, a checkpoint, a paused run and a letter for it."""
    ticks = iter(range(1000))
    store = Tampered()
    runner = Runner(FLOW, store=store, clock=lambda: float(next(ticks)))
    await runner.run("one", session="s", run_id="one")
    await runner.resume("one", Approval(approved=True))
    await runner.run(LONG, session="s", run_id="two")
    await runner._post(Approval(approved=False), "s", "key")
    return runner, store


async def look_at_the_session(runner):
    session = await runner.session("s")
    return session.events, session.state, list(session.artifacts)


async def look_at_the_runs(runner):
    results = [await runner.result(run) for run in ("one", "two")]
    return [(each.state, each.events, each.requests, each.errors, each.usage) for each in results]


USES = [
    look_at_the_session,
    look_at_the_runs,
    lambda runner: runner.progress("two"),
    lambda runner: runner.fork("s", after="one", into="copy"),
    lambda runner: runner.resume("two"),
    lambda runner: runner.run("three", session="s", if_paused="cancel"),
]


async def payloads(store, kind):
    if kind == "checkpoint":
        return [(await store.checkpoint("book", "s")).payload]
    return await store.read("book", "s") if kind == "record" else [(await store.inbox("book", "s"))[0].payload]


async def test_the_undamaged_session_serves_every_use():
    runner, store = await stored()
    assert b'"repeats"' in b"".join(await payloads(store, "record"))
    results = [await use(runner) for use in USES]
    assert results[-2].status == "completed"
    assert results[-1].state == {"seen": {"texts": ["one", LONG, "three"]}}


@pytest.mark.parametrize("kind", ["record", "checkpoint", "letter"])
async def test_damage_of_any_shape_is_read_or_refused(kind):
    _, store = await stored()
    cases = [(each, damaged) for each in await payloads(store, kind) for damaged in damaged_json(each)]
    for original, damaged in Random(0).sample(cases, min(len(cases), 500 * ROUNDS)):
        runner, store = await stored()
        assert original in await payloads(store, kind)
        store.swaps[original] = damaged
        for use in USES:
            with works_or_is_refused(damaged):
                await asyncio.wait_for(use(runner), 60)
