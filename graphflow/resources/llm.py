"""`Llm`: a model call from a step or a tool, without an agent."""

from __future__ import annotations

import asyncio
import itertools
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, TypeVar, overload

from pydantic import TypeAdapter, ValidationError

from graphflow.engine.activation import Activation, Provider
from graphflow.engine.retries import delay_before_next
from graphflow.events import UserMessageEvent
from graphflow.models import MODEL_RETRY, BaseLlm, LlmRequest, LlmResponse, ModelError
from graphflow.resources import model_calls
from graphflow.resources.binding import Binding
from graphflow.resources.deferred import contents, messages, types
from graphflow.resources.llm_history import LlmHistory
from graphflow.resources.model_calls import Model

T = TypeVar("T")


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
        With `history` it is given the session's chat, or under an `AgentTool` that tool's, and adds the exchange to it.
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
        asked, is_new = self._history.ending_with(question) if history else ([question], True)

        for corrections in itertools.count():
            response = await self._call(llm, asked, config, stream and adapter is None)
            assert response.content is not None
            try:
                value = model_calls.structured(adapter.validate_json, response.text) if adapter else response.text
                break
            except ValidationError as error:
                if corrections == model_calls.MAX_CORRECTIONS:
                    name, faults = getattr(schema, "__name__", schema), model_calls.faults(error)
                    raise ModelError(f"The reply of {llm.model} does not fit {name}: {faults}") from None
                asked = [*asked, response.content, messages.user_content(model_calls.correction(error))]
        if stream and adapter and (show := model_calls.shown_by(activation)):
            show(model_calls.unfenced(response.text), False)
        if history:
            assert response.content is not None
            self._history.record(question if is_new else None, response.content)
        return value

    @cached_property
    def _history(self) -> LlmHistory:
        return LlmHistory(self._activation)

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

    async def _call(
        self, llm: BaseLlm, asked: list[types.Content], config: types.GenerateContentConfig, stream: bool
    ) -> LlmResponse:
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
            request = LlmRequest(llm.model, asked, config)  # A model that wraps another may add to its instructions.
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
