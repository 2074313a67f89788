"""Short ways to write a request in a test."""

import pytest
from google.genai import types

from graphflow.models import LlmRequest, ModelError, generate

LOOKUP = types.Tool(
    function_declarations=[
        types.FunctionDeclaration(
            name="lookup",
            description="Finds an order.",
            parameters_json_schema={"type": "object", "properties": {"order": {"type": "integer"}}},
        ),
        types.FunctionDeclaration(name="now"),
    ]
)


def only(*kinds):
    """Run a test against these loopback servers only."""
    return pytest.mark.parametrize("server", kinds, indirect=True)


def user(*parts):
    return types.Content(role="user", parts=[types.Part(part) if isinstance(part, str) else part for part in parts])


def model(*parts):
    return user(*parts).model_copy(update={"role": "model"})


def called(name, id=None, **args):
    return types.Part(function_call=types.FunctionCall(id=id, name=name, args=args))


def result(name, id=None, **response):
    return types.Part(function_response=types.FunctionResponse(id=id, name=name, response=response))


async def ask(llm, *contents, stream=False, **config):
    request = LlmRequest(llm.model, list(contents) or [user("Hi")], types.GenerateContentConfig(**config))
    before = repr(request), [content.model_dump() for content in request.contents], request.config.model_dump()
    try:
        return await generate(llm, request, (lambda text, thought: None) if stream else None)
    finally:
        after = repr(request), [content.model_dump() for content in request.contents], request.config.model_dump()
        assert after == before, "the provider changed the request"


async def failure(llm, *contents, **options):
    with pytest.raises(ModelError) as caught:
        await ask(llm, *contents, **options)
    return caught.value
