"""What a model is: `BaseLlm`, the request that it takes and the responses that it yields."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from graphflow.events import Usage

if TYPE_CHECKING:
    from google.genai import types

LOCAL_CALL_ID = "gf-"
"""Start an id with this when giving one to a call that came without: Gemini gets such a call back as it made it."""


def _empty_config() -> types.GenerateContentConfig:
    from google.genai import types

    return types.GenerateContentConfig()


@dataclass(slots=True)
class LlmRequest:
    """One call to a model. Nothing is validated or copied, so a long history costs nothing here.

    Tools are in `config.tools`, declared with `parameters_json_schema`; `Tool(code_execution=...)` asks for the
    model's own code execution, and `config.response_json_schema` for structured output.

    Messages are shared with the history: to change one, put a changed copy in `contents`. A model must leave the
    request as it is.
    """

    model: str | None = None
    contents: list[types.Content] = field(default_factory=list)
    config: types.GenerateContentConfig = field(default_factory=_empty_config)

    def append_instructions(self, instructions: Iterable[str] | types.Content) -> None:
        """Add paragraphs to the system instruction. `config` becomes a changed copy, since other calls may share it."""
        from graphflow.models.config import paragraphs

        added = instructions if isinstance(instructions, str | BaseModel) else list(instructions)
        if text := paragraphs([self.config.system_instruction, added]):
            self.config = self.config.model_copy(update={"system_instruction": text})


@dataclass(slots=True)
class LlmResponse:
    """A model's whole reply or, if `partial`, a piece of its text or thoughts.

    A `finish_reason` other than `STOP` (the names are those of `types.FinishReason`), an `error_code` or an
    `error_message` marks a reply that is not an answer. `usage_metadata` is read if there is no `usage`.
    """

    content: types.Content | None = None
    partial: bool | None = False
    usage: Usage | None = None
    finish_reason: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    turn_complete: bool | None = None
    usage_metadata: types.GenerateContentResponseUsageMetadata | None = None
    grounding_metadata: types.GroundingMetadata | None = None
    logprobs_result: types.LogprobsResult | None = None
    custom_metadata: dict[str, Any] | None = None

    @property
    def parts(self) -> list[types.Part]:
        return (self.content and self.content.parts) or []

    @property
    def text(self) -> str:
        """The reply's text, without its thoughts."""
        return "".join([part.text for part in self.parts if part.text and not part.thought])

    @property
    def function_calls(self) -> list[types.FunctionCall]:
        """The tools that it asks for, in order. A call's `id` and `args` may be None."""
        return [part.function_call for part in self.parts if part.function_call]


class BaseLlm(ABC):
    """A language model. Subclass it and write `generate_content_async`; call it through `generate`.

    As in ADK, annotated class attributes are keyword arguments, and each instance has its own copy of their
    defaults. A subclass may write its own `__init__` instead.
    """

    model: str = "custom"

    def __init__(self, model: str | None = None, **fields: Any) -> None:
        if model is not None:
            fields["model"] = model
        for owner in type(self).__mro__:
            for name, annotation in inspect.get_annotations(owner).items():
                default = inspect.getattr_static(type(self), name, None)
                if name in fields:
                    setattr(self, name, fields.pop(name))
                elif name in vars(self) or "ClassVar" in str(annotation):
                    continue
                elif isinstance(default, FieldInfo) and not default.is_required():
                    setattr(self, name, default.get_default(call_default_factory=True, validated_data=vars(self)))
                elif isinstance(default, list | dict | set):
                    setattr(self, name, copy.copy(default))
        if fields:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(map(repr, fields))}")

    @abstractmethod
    def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        """Write it as `async def`. Yield `partial` pieces if `stream`, then the whole reply, pieces included."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"
