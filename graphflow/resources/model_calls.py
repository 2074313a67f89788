"""What an agent's model calls and an `Llm`'s share: choosing the model, limits, usage, and structured output."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, from_json

from graphflow.engine.activation import Activation
from graphflow.events import ChunkEvent, ThoughtEvent
from graphflow.models import BaseLlm, LlmRequest, LlmResponse, ModelError, OnChunk, generate, resolve
from graphflow.resources.binding import Binding
from graphflow.resources.json_text import read_json
from graphflow.resources.validation import validated_json

Value = TypeVar("Value")
Model = str | BaseLlm | Callable[[Any], str | BaseLlm]
"""A name, a model, or a function from the run's config to either."""

MAX_CORRECTIONS = 2
"""How often a reply that does not fit its schema is sent back to the model."""

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_named = lru_cache(maxsize=256)(resolve)


def config_of(binding: Binding, activation: Activation) -> Any:
    slot = binding.supplies.configs.main_slot(binding.graph)
    return None if slot is None else activation.run.configs[slot]


def choose_model(model: Model | None, binding: Binding, activation: Activation) -> BaseLlm | None:
    """The runner's model if it has one, else this one."""
    if (chosen := binding.supplies.model) is None:
        chosen = model
    if BaseLlm in chosen.__class__.__mro__:  # `isinstance` is slow for an abstract class
        return chosen  # type: ignore[no-any-return]
    if callable(chosen):
        chosen = chosen(config_of(binding, activation))
    return None if chosen is None else _named(chosen) if isinstance(chosen, str) else resolve(chosen)


def shown_by(activation: Activation, *, as_thought: bool = False) -> OnChunk | None:
    """What shows a model's text as it comes; None if nobody listens, so that the model need not stream."""
    if not activation.run.listeners:
        return None
    return lambda text, thought: activation.display((ThoughtEvent if thought or as_thought else ChunkEvent)(text=text))


async def call_model(llm: BaseLlm, request: LlmRequest, activation: Activation, show: OnChunk | None) -> LlmResponse:
    """One call, within the run's limits and counted in its usage whether or not it gives an answer."""
    slots = activation.count_model_call()
    if not slots.take():
        await activation.untimed(slots.wait())
    try:
        tracer = activation.run.settings.tracer
        response = await (
            tracer.generate(activation.run, llm, request, show) if tracer else generate(llm, request, show)
        )
    except ModelError as error:
        activation.add_usage(error.usage)
        raise
    finally:
        slots.release()
    if response.usage is not None:
        activation.add_usage(response.usage)
    return response


def unfenced(text: str) -> str:
    """Models like to put JSON in a Markdown code block."""
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    return fenced[1].strip() if fenced else text


def json_in(text: str) -> Any:
    """The JSON values of a reply or a message. Raises `ValidationError`."""
    try:
        from_json(text := unfenced(text))  # stricter about depth and surrogates than the reader that keeps digits
        return read_json(text)
    except ValueError as error:
        fault: InitErrorDetails = {"type": "json_invalid", "input": None, "ctx": {"error": str(error)}}
        raise ValidationError.from_exception_data("JSON", [fault]) from None


def structured(validate_json: Callable[[bytes], Value], text: str) -> Value:
    """What a reply or a message stands for under a schema. Raises `ValidationError`."""
    return validated_json(validate_json, json_in(text))


def faults(error: ValidationError) -> str:
    """What does not fit, field by field, without the values."""
    found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in error.errors()[:20])
    return "; ".join(found)


def correction(error: ValidationError) -> str:
    return f"Your answer does not fit the JSON schema ({faults(error)}). Answer again, with only the corrected JSON."
