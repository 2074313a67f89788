"""A model that gives the replies that a test wrote for it."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from typing import Any, TypeAlias

from google.genai import types
from pydantic import BaseModel

from graphflow.errors import GraphflowError
from graphflow.events import Usage
from graphflow.models import BaseLlm, LlmRequest, LlmResponse
from graphflow.models.contents import call_part, from_model, text_part

Piece: TypeAlias = str | types.Part | BaseModel | dict[str, Any]
Reply: TypeAlias = Piece | Sequence[Piece] | types.Content | LlmResponse | BaseException | type[BaseException]

_ONE_CALL = Usage(model_calls=1)
_WORDS = re.compile(r"\S+\s*|\s+")


class ScriptExhausted(GraphflowError, AssertionError):
    """A `ScriptedModel` was called more often than its script has replies."""

    is_test_mistake = True
    """Keeps it from an agent's error callbacks."""


def call(name: str, /, **args: Any) -> types.Part:
    """A call to the tool `name`, for a script. Like Gemini's, it has no id."""
    if not isinstance(name, str):
        raise TypeError(f"call takes the name of a tool, not {name!r}")
    return call_part(str.__str__(name), args)


class ScriptedModel(BaseLlm):
    """Gives the script's replies in order, and keeps each request in `requests`.

    A reply is a text, a `call(...)` or other `Part`, a dict or pydantic model (sent as JSON), a list of those, a
    `Content`, an `LlmResponse`, an exception to raise, or a function from the request to any of these. Text is
    streamed word by word.
    """

    def __init__(self, script: Iterable[Reply | Callable[[LlmRequest], Reply]], model: str = "scripted") -> None:
        if isinstance(script, str | dict | BaseModel):
            raise TypeError('A script is a list of replies, as in ScriptedModel(["Hello."]).')
        self.model = model
        self.requests: list[LlmRequest] = []
        self._script = [entry if callable(entry) else _prepared(entry) for entry in script]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        position = len(self.requests)
        # The caller may go on appending to its list.
        self.requests.append(LlmRequest(llm_request.model, list(llm_request.contents), llm_request.config))
        reply = self.reply_at(position, llm_request)
        if stream and not reply.partial:
            for part in reply.parts:
                for word in _WORDS.findall(part.text or ""):
                    piece = types.Part(text=word, thought=part.thought)
                    yield LlmResponse(types.Content(role="model", parts=[piece]), partial=True)
        yield reply

    def reply_at(self, position: int, llm_request: LlmRequest) -> LlmResponse:
        """The script's reply to the call with this index. Raises it, if it is an exception."""
        if position >= len(self._script):
            raise ScriptExhausted(
                f"The script of {self!r} ran out: this is call {position + 1}, and it has replies for "
                f"{len(self._script)}. The request ends with {_last_message(llm_request)}."
            )
        reply = self._script[position]
        if callable(reply):
            reply = _prepared(reply if isinstance(reply, type) else reply(llm_request))
        if isinstance(reply, BaseException):
            raise reply
        return reply


def _prepared(reply: Reply) -> LlmResponse | BaseException:
    if type(reply) is types.Part or type(reply) is str:
        content = from_model([_part(reply)])
    elif isinstance(reply, type):
        return reply()
    elif isinstance(reply, LlmResponse | BaseException):
        return reply
    elif isinstance(reply, types.Content):
        content = reply
    else:
        content = from_model([_part(piece) for piece in (reply if isinstance(reply, list | tuple) else [reply])])
    return LlmResponse(content, False, _ONE_CALL)


def _part(piece: object) -> types.Part:
    if isinstance(piece, str):
        return text_part(piece)
    if isinstance(piece, types.Part):
        return piece
    if isinstance(piece, BaseModel):
        return types.Part(text=piece.model_dump_json(by_alias=True))
    if isinstance(piece, dict):
        return types.Part(text=json.dumps(piece, ensure_ascii=False))
    raise TypeError(f"A scripted reply is made of texts, call(...)s, dicts and pydantic models, not {piece!r}.")


def _last_message(request: LlmRequest) -> str:
    return request.contents[-1].model_dump_json(exclude_none=True)[:300] if request.contents else "no message"
