"""`AgentMemory`."""

import pytest

from graphflow import AgentMemory, GraphflowError, Retry, RunError, Runner, StopEvent, UserMessageEvent, Workflow, step
from graphflow.stores import MemoryStore


class Remembers(Workflow):
    @step
    async def act(self, message: UserMessageEvent, memory: AgentMemory) -> StopEvent:
        verb, _, text = message.text.partition(" ")
        if verb == "add":
            return StopEvent(result=await memory.add(text))
        if verb == "delete":
            return StopEvent(result=await memory.delete(text))
        return StopEvent(result=[each.text for each in await memory.search(text, limit=2)])


async def ask(runner, text, user="ada"):
    return (await runner.run(text, user=user)).output.result


def embed(text):
    return [sum(word in text for word in words) for words in (("tea", "drink"), ("cat", "pet"), ("Bern",))]


async def embed_later(text):
    return embed(text)


async def test_it_lasts_across_sessions_and_processes_and_stays_with_its_user(sqlite_url):
    async with Runner(Remembers, store=sqlite_url) as runner:
        for text in ("likes green tea", "has a green car", "lives in Bern"):
            last = await ask(runner, f"add {text}")
    async with Runner(Remembers, store=sqlite_url) as runner:
        assert await ask(runner, "find Green tea?") == ["likes green tea", "has a green car"]
        assert await ask(runner, "find tea", user="bob") == []
        assert await ask(runner, f"delete {last}", user="bob") is False
        assert await ask(runner, f"delete {last}") is True
        assert await ask(runner, "find Bern") == []


async def test_a_run_with_no_user_cannot_have_it():
    async with Runner(Remembers) as runner:
        with pytest.raises(RunError, match="this run has none; pass user="):
            await runner.run("find tea")


async def test_a_retry_adds_no_copy():
    failures = [OSError(), OSError()]

    class Flaky(Workflow):
        @step(retry=Retry(3, wait=0))
        async def act(self, message: UserMessageEvent, memory: AgentMemory) -> StopEvent:
            await memory.add("one")
            await memory.add("two")
            if failures:
                raise failures.pop()
            return StopEvent(result=[each.text for each in await memory.get_all()])

    async with Runner(Flaky) as runner:
        assert await ask(runner, "go") == ["one", "two"]


@pytest.mark.parametrize("embedder", [embed, embed_later, lambda text: embed_later(text)])
async def test_an_embedder_finds_by_meaning_also_what_was_added_without_it(embedder):
    store = MemoryStore()
    await ask(Runner(Remembers, store=store), "add has a cat")
    async with Runner(Remembers, store=store, embedder=embedder) as runner:
        await ask(runner, "add likes tea")
        await ask(runner, "add lives in Bern")
        assert (await ask(runner, "find a drink"))[0] == "likes tea"
        assert (await ask(runner, "find any pet"))[0] == "has a cat"
        assert await ask(runner, "find a drink", user="bob") == []


@pytest.mark.parametrize("vector", [[], [[1.0]], [float("nan")], None])
async def test_a_bad_embedding_is_refused(vector):
    with pytest.raises(GraphflowError, match="flat list of finite numbers"):
        await AgentMemory(MemoryStore().memories, "app", "ada", lambda _: vector).add("text")


async def test_deleting_nothing_in_particular_does_not_delete_everything():
    memory = AgentMemory(MemoryStore().memories, "app", "ada")
    await memory.add("keep me")
    with pytest.raises(GraphflowError, match="delete_all"):
        await memory.delete(None)
    assert await memory.delete_all() == 1
