"""Times a model call with 201 messages of history on loopback: through graphflow, and through the bare SDK.

The bare SDK is handed the very request that graphflow sends, ready-made. Run: python -m benchmarks.sdk_round
"""

import asyncio
import itertools
import json
import statistics
import time
from functools import partial

import anthropic
import openai
from google import genai
from google.genai import types

from graphflow.models import LlmRequest, generate
from tests.models.asking import LOOKUP, called, model, result, user
from tests.models.loopback import KEY, Loopback

ROUNDS = 51
REPLY = "All of your orders have shipped, and the last of them will be with you in two days."


def bare_call(server, stream):
    """The SDK's usual call for the request that the server last got, and how to close its client."""
    body = server.body
    if server.kind == "gemini":
        client = genai.Client(api_key=KEY, http_options={"base_url": server.url, "api_version": "v1beta"}).aio
        contents = [types.Content.model_validate_json(json.dumps(each)) for each in body["contents"]]
        config = types.GenerateContentConfig(tools=[LOOKUP], automatic_function_calling={"disable": True})
        create = client.models.generate_content_stream if stream else client.models.generate_content
        body, close = {"model": server.model, "contents": contents, "config": config}, client.aclose
    elif server.kind == "claude":
        client = anthropic.AsyncAnthropic(api_key=KEY, base_url=server.url)
        create, close = client.messages.create, client.close
    else:
        client = openai.AsyncOpenAI(api_key=KEY, base_url=server.url)
        create, close = client.chat.completions.create, client.close

    async def call():
        reply = await create(**body)
        return [chunk async for chunk in reply] if stream else reply

    return call, close


def tool_calls():
    yield user("Where are my orders?")
    for order in range(100):
        yield model(called("lookup", f"c{order}", order=order))
        yield user(result("lookup", f"c{order}", status="shipped"))


def chat():
    yield user("Where are my orders?")
    for order in range(100):
        yield model(f"Order {order} has shipped, and will be with you in two days.")
        yield user("And the next one?")


async def compare(kind, history, stream):
    """The median milliseconds of the bare SDK and of graphflow."""
    request = LlmRequest(contents=list(history()), config=types.GenerateContentConfig(tools=[LOOKUP]))
    with Loopback(kind, [REPLY] * (2 * ROUNDS + 1)) as server:
        ours = partial(generate, server.llm(), request, (lambda text, thought: None) if stream else None)
        await ours()
        bare, close = bare_call(server, stream)
        times = {bare: [], ours: []}
        for _ in range(ROUNDS):
            for call, taken in times.items():
                start = time.thread_time()
                await call()
                taken.append((time.thread_time() - start) * 1000)
            server.requests.clear()
        await close()
    return statistics.median(times[bare]), statistics.median(times[ours])


async def main():
    print(f"CPU ms in the calling thread, median of {ROUNDS} alternating calls")
    print("provider history    reply     bare SDK  graphflow")
    for kind, history, stream in itertools.product(("gemini", "claude", "openai"), (tool_calls, chat), (False, True)):
        bare, ours = await compare(kind, history, stream)
        print(f"{kind:8} {history.__name__:10} {'streamed' if stream else 'whole':8} {bare:9.2f} {ours:10.2f}")


if __name__ == "__main__":
    asyncio.run(main())
