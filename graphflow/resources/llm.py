"""`Llm`: a model call from a step or a tool, without an agent."""

from __future__ import annotations

import asyncio
import itertools
from functools import lru_cache, partial
from typing import Any, ClassVar, TypeVar, overload

from pydantic import TypeAdapter, ValidationError

from graphflow.engine.activation import Activation, Provider
from graphflow.engine.records import SpaceName
from graphflow.engine.retries import delay_before_next
from graphflow.events import UserMessageEvent
from graphflow.models import MODEL_RETRY, BaseLlm, LlmRequest, LlmResponse, ModelError
from graphflow.resources import model_calls
from graphflow.resources.binding import Binding
from graphflow.resources.deferred import contents, messages, types
from graphflow.resources.history import SESSION_LOG, Chat, own_log, thread_name
from graphflow.resources.model_calls import Model

T = TypeVar("T")
_AUTHOR = "assistant"


@lru_cache(maxsize=256)
def _reader(schema: Any) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    adapter = TypeAdapter(schema)
    return adapter, adapter.json_schema()


class Llm:
    """Calls a model through the same providers, limits, usage counts and test doubles as an agent."""

    __graphflow_kind__: ClassVar[str] = "llm"

    def __init__(self, binding: Binding, activation: Activation) -> None:
        self._binding = binding
        self._activation = activation
        self._said: list[types.Content] = []
        """What this node has added to the history, which is not in the log until it commits."""

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        return partial(cls, binding)

    @overload
    async def complete(
        self,
        prompt: str | UserMessageEvent | types.Content,
        system: str | None = None,
        schema: None = None,
        model: Model | None = None,
        history: bool = False,
        stream: bool = False,
    ) -> str: ...

    @overload
    async def complete(
        self,
        prompt: str | UserMessageEvent | types.Content,
        system: str | None = None,
        *,
        schema: type[T],
        model: Model | None = None,
        history: bool = False,
        stream: bool = False,
    ) -> T: ...

    async def complete(
        self,
        prompt: str | UserMessageEvent | types.Content,
        system: str | None = None,
        schema: Any = None,
        model: Model | None = None,
        history: bool = False,
        stream: bool = False,
    ) -> Any:
        """The model's text or, with a `schema` (a pydantic model or any type that pydantic reads), a value of it.

        The model is the runner's, else `model`, else a tool's agent's, else the config's field `model`, else
        that of the nearest agent around it.
        With `history` it is given the session's chat, and the prompt and answer are added to that.
        With `stream` its text is shown as it comes.
        """
        activation = self._activation
        llm = self._choose(model)
        question = _as_content(prompt)
        config = types.GenerateContentConfig(system_instruction=system)
        adapter = None
        if schema is not None:
            adapter, config.response_json_schema = _reader(schema)
            config.response_mime_type = "application/json"
        chat = Chat(self._log(), _AUTHOR, thread_name(activation.run.run_id, activation.execution.key), 0)
        contents = [*chat.contents(activation), *self._said, question] if history else [question]

        for corrections in itertools.count():
            response = await self._call(llm, LlmRequest(llm.model, contents, config), stream and adapter is None)
            assert response.content is not None
            try:
                value = adapter.validate_json(model_calls.unfenced(response.text)) if adapter else response.text
                break
            except ValidationError as error:
                if corrections == model_calls.MAX_CORRECTIONS:
                    name, faults = getattr(schema, "__name__", schema), model_calls.faults(error)
                    raise ModelError(f"The reply of {llm.model} does not fit {name}: {faults}") from None
                contents = [*contents, response.content, messages.user_content(model_calls.correction(error))]
        if stream and adapter and (show := model_calls.shown_by(activation)):
            show(response.text, False)
        if history:
            chat.add(activation, "input", question, "user")
            chat.add(activation, "answer", response.content)
            self._said += question, messages.answer(response.text)
        return value

    def _log(self) -> tuple[SpaceName, str]:
        """The session's chat, or under an `AgentTool` the history that it has of its own."""
        frame = self._activation.execution.frame
        while parent := frame.parent:
            if "tool" in parent.site.node.meta:
                return own_log(frame.number)
            frame = parent.frame
        return SESSION_LOG

    def _choose(self, model: Model | None) -> BaseLlm:
        model = model or self._binding.graph.meta.get("model")  # in a tool, its agent's
        model = model or getattr(model_calls.config_of(self._binding, self._activation), "model", None)
        frame = self._activation.execution.frame
        while not model and frame.parent:  # in a workflow that is an agent's child or tool, that agent's
            frame = frame.parent.frame
            model = frame.layout.graph.meta.get("model")
        llm = model_calls.choose_model(model, self._binding, self._activation)
        if llm is None:
            raise ModelError(
                "Llm has no model: pass complete(model=...) or Runner(model=...), or give the config a field `model`."
            )
        return llm

    async def _call(self, llm: BaseLlm, request: LlmRequest, stream: bool) -> LlmResponse:
        """Retries the call alone, since running the whole step again would repeat whatever else it has done."""
        show = model_calls.shown_by(self._activation) if stream else None
        attempt, has_shown = 0, False

        def note_and_show(text: str, thought: bool) -> None:
            nonlocal has_shown
            has_shown |= not thought
            assert show is not None
            show(text, thought)

        while True:
            attempt += 1
            try:
                response = await model_calls.call_model(llm, request, self._activation, show and note_and_show)
            except Exception as error:
                # A client drops text by the node's attempt, so after some was shown only the node can be retried.
                delay = None if has_shown else delay_before_next(MODEL_RETRY, attempt, error)
                if delay is None:
                    raise
                await asyncio.sleep(delay)
            else:
                if response.function_calls:
                    raise ModelError(f"The reply of {llm.model} calls a tool, but an Llm has none; use an Agent.")
                return response


def _as_content(prompt: object) -> types.Content:
    if isinstance(prompt, str):
        return messages.user_content(prompt)
    if isinstance(prompt, UserMessageEvent):
        return messages.user_content(prompt.text, prompt.attachments)
    if isinstance(prompt, types.Content):
        return contents.from_user(messages.private_copy(prompt).parts or [])
    raise TypeError(f"A prompt is a text, a UserMessageEvent or a types.Content, not {type(prompt).__name__}.")
