"""Times a model call with 201 messages of history on loopback: through graphflow, and through the bare SDK.

The bare SDK is handed the very request that graphflow sends, ready-made. Run: python -m benchmarks.sdk_round
"""

import asyncio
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

ROUNDS = 21


def bare_call(server):
    """The SDK's usual call for the request that the server last got, and how to close its client."""
    body = server.body
    if server.kind == "gemini":
        client = genai.Client(api_key=KEY, http_options={"base_url": server.url, "api_version": "v1beta"}).aio
        contents = [types.Content.model_validate_json(json.dumps(each)) for each in body["contents"]]
        config = types.GenerateContentConfig(tools=[LOOKUP], automatic_function_calling={"disable": True})
        return partial(
            client.models.generate_content, model=server.model, contents=contents, config=config
        ), client.aclose
    if server.kind == "claude":
        client = anthropic.AsyncAnthropic(api_key=KEY, base_url=server.url)
        return partial(client.messages.create, **body), client.close
    client = openai.AsyncOpenAI(api_key=KEY, base_url=server.url)
    return partial(client.chat.completions.create, **body), client.close


async def main():
    history = [user("Where are my orders?")]
    for order in range(100):
        history.append(model(called("lookup", f"c{order}", order=order)))
        history.append(user(result("lookup", f"c{order}", status="shipped")))
    request = LlmRequest(contents=history, config=types.GenerateContentConfig(tools=[LOOKUP]))
    print(f"CPU ms in the calling thread, median of {ROUNDS} alternating calls\nprovider  bare SDK  graphflow")
    for kind in ("gemini", "claude", "openai"):
        with Loopback(kind, ["Done."] * (2 * ROUNDS + 1)) as server:
            ours = partial(generate, server.llm(), request)
            await ours()
            bare, close = bare_call(server)
            times = {bare: [], ours: []}
            for _ in range(ROUNDS):
                for call, taken in times.items():
                    start = time.thread_time()
                    await call()
                    taken.append((time.thread_time() - start) * 1000)
                server.requests.clear()
            await close()
        print(f"{kind:8} {statistics.median(times[bare]):9.2f} {statistics.median(times[ours]):10.2f}")


if __name__ == "__main__":
    asyncio.run(main())
