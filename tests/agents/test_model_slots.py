"""A run makes only so many model calls at once."""

import asyncio

import pytest
from google.genai import types

import graphflow
from graphflow import BaseLlm, Llm, LlmResponse, StopEvent
from tests.flows import A, B, Go, flow, now, other_tasks, virtual


class Slow(BaseLlm):
    """Takes a second, and notes when each call began."""

    def __init__(self):
        self.began = []

    async def generate_content_async(self, llm_request, stream=False):
        self.began.append((int(llm_request.contents[-1].parts[0].text), now()))
        await asyncio.sleep(1)
        yield LlmResponse(types.Content(role="model", parts=[types.Part(text="ok")]))


async def items(go: Go) -> list[A]:
    return [A(n=n) for n in range(go.n)]


async def ask(a: A, llm: Llm) -> B:
    await llm.complete(str(a.n))
    return B(n=a.n)


async def gather(results: list[B]) -> StopEvent:
    return StopEvent(result=len(results))


@virtual
async def test_sixteen_calls_are_made_at_once_and_the_rest_in_their_order():
    model = Slow()
    await graphflow.run(flow(items, ask, gather), Go(n=40), model=model)
    assert model.began == [(n, n // 16) for n in range(40)]


@virtual
async def test_waiting_for_a_turn_counts_towards_no_timeout():
    graph = flow(items, (ask, {"timeout": 1.5}), gather)
    result = await graphflow.run(graph, Go(n=4), model=Slow(), max_concurrent_model_calls=1)
    assert (result.output.result, now()) == (4, 4)


@pytest.mark.parametrize("patience", [0.5, 1])
@virtual
async def test_a_caller_that_gives_up_waiting_passes_its_turn_on(patience):
    async def impatient(a: A, llm: Llm) -> B | None:
        try:
            async with asyncio.timeout(patience if a.n == 1 else None):
                return await ask(a, llm)
        except TimeoutError:
            return None

    model = Slow()
    result = await graphflow.run(flow(items, impatient, gather), Go(n=4), model=model, max_concurrent_model_calls=1)
    assert result.output.result == 3
    assert [each for each in model.began if each[0] != 1] == [(0, 0), (2, 1), (3, 2)]
    assert not other_tasks()
