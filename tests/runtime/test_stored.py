"""What was stored in each released format still opens, whole."""

import json
import shutil
from pathlib import Path

import pytest

from graphflow import Confirmation, Runner
from graphflow.engine.store import Extras, RunInfo
from graphflow.stores import open_store
from graphflow.testing import ScriptedModel, call
from tests.runtime.stored.format_1 import LONG_ANSWER, Order, Paid, Shop

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{shutil.copy(STORED / 'format_1.db', tmp_path)}"


async def go_on(url):
    model = ScriptedModel(["Shipped."])
    async with Runner(Shop, store=url, model=model) as runner:
        session = await runner.session("s")
        assert session.state == {"orders": [["tea"], ["café", "unknown"]]}
        assert [event for event in session.events if isinstance(event, Order | Paid)] == [
            Order(items=["tea"]),
            Paid(receipt=b"\x01"),
            Order(items=["café", "unknown"]),
            Paid(receipt=b"\xff"),
        ]
        assert (await runner.result("first")).text == LONG_ANSWER
        (request,) = await runner.pending()
        assert request.event.args == {"parcels": 2}
        result = await runner.resume("second", Confirmation(approved=True))
    assert (result.text, result.output.result) == ("Shipped.", [1300, "CHF", "ff"])
    assert LONG_ANSWER in [content.parts[0].text for content in model.requests[0].contents]


async def test_a_paused_run_in_a_stored_database_goes_on(database):
    await go_on(database)


async def test_its_artifacts_profiles_memories_and_letters_are_there(database):
    async with Runner(Shop, store=database, model=ScriptedModel([call("ship", parcels=1), "Done."])) as runner:
        artifacts = (await runner.session("s")).artifacts
        assert [artifacts.load("invoice", version) for version in (0, 1)] == ["1 items", "2 items"]
        assert [memory.text for memory in await runner.store.memories.search("Shop", "u", "tea")] == ["Ordered tea"]
        paused = await runner.run(Order(items=[]), session="later", user="u", profile="dollars")
        assert (await runner.resume(paused.run_id, Paid(receipt=b""))).output.result == [0, "USD", ""]


async def test_the_stored_records_go_on_in_every_store(store_url):
    store = open_store(store_url)
    lease = await store.acquire("Shop", "s", "u")
    runs = iter([("first", "completed"), ("second", "paused")])
    for seq, record in enumerate((STORED / "format_1.jsonl").read_bytes().splitlines(), 1):
        extras = None
        if json.loads(record)["is"] == "start":
            name, status = next(runs)
            extras = Extras(RunInfo("Shop", "s", name, seq, status, 0.0))
        await lease.append(record, extras)
    await lease.release()
    await store.close()
    await go_on(store_url)
