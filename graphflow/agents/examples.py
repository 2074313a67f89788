"""Few-shot examples, and how they are put to a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic_core import to_json

if TYPE_CHECKING:
    from google.genai import types


@dataclass(frozen=True)
class Example:
    """A message, and the replies, tool calls and results that should follow it. A text stands for a `Content`."""

    input: types.Content | str
    output: Sequence[types.Content | str] | types.Content | str


class BaseExampleProvider(ABC):
    """Picks examples for each message."""

    @abstractmethod
    def get_examples(self, query: str) -> Sequence[Example] | Awaitable[Sequence[Example]]:
        """`query` is the text of the user's message. It may be an `async def`."""


def render_examples(examples: Sequence[Example]) -> str:
    """Examples go in the instruction, where no model takes them for a part of this conversation."""
    blocks = []
    for number, example in enumerate(examples, 1):
        outputs = example.output if isinstance(example.output, list | tuple) else [example.output]
        lines = [*_lines("User", example.input), *(line for each in outputs for line in _lines("You", each))]
        blocks.append("\n".join([f"Example {number}", *lines]))
    return "\n\n".join(["These examples show how to answer. They did not happen here.", *blocks]) if blocks else ""


def _lines(speaker: str, content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield f"{speaker}: {content}"
    for part in getattr(content, "parts", None) or ():
        if call := part.function_call:
            yield f"(You call the tool {call.name} with {to_json(call.args or {}).decode()})"
        elif result := part.function_response:
            yield f"(The tool {result.name} returns {to_json(result.response).decode()})"
        elif part.text:
            yield f"{speaker}: {part.text}"
