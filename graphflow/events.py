"""The event base classes: control events travel along edges, display events go to the user interface."""

from __future__ import annotations

import operator
from datetime import timedelta
from types import UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

from pydantic import AwareDatetime, BaseModel, ConfigDict, JsonValue


class Frozen(BaseModel):
    """An immutable model that refuses unknown fields and keeps input values out of its errors."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        defer_build=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        ser_json_inf_nan="constants",
    )

    @property
    def model_fields_set(self) -> set[str]:
        """The fields that were given. It is a copy, since models share the set itself to save memory."""
        return set(self.__pydantic_fields_set__)


class Event(Frozen):
    """The base of control events and display events."""


class ControlEvent(Event):
    """Travels along edges. Subclass it to pass data from node to node."""


class StartEvent(ControlEvent):
    """Begins a run."""


class Attachment(Frozen):
    """An image or file in a message, given as bytes or by its address."""

    mime_type: str
    data: bytes | None = None
    uri: str | None = None
    name: str | None = None


class UserMessageEvent(StartEvent):
    """A person's message. A `str` given as a run's input becomes one."""

    text: str = ""
    locale: str | None = None
    attachments: tuple[Attachment, ...] = ()


class StopEvent(ControlEvent):
    """Ends its graph. Subclass it for a typed result."""

    final_message: str | None = None
    result: JsonValue = None


class ExceptionEvent(ControlEvent):
    """A node failed for good. `inputs` maps its parameters to the events that it was given."""

    node: str
    inputs: dict[str, Any] = {}
    error_type: str
    message: str
    attempts: int = 1


class EscalationEvent(ControlEvent):
    """Gives up to whatever encloses this node."""

    reason: str = ""


class Expired(ControlEvent):
    """The answer to an `InputRequest` whose deadline has passed."""


Answer = TypeVar("Answer", bound=ControlEvent)


class InputRequest(ControlEvent, Generic[Answer]):
    """Waits for the outside world to send an `Answer`. A `deadline` is a moment, or a time from now."""

    prompt: str = ""
    deadline: timedelta | AwareDatetime | None = None

    @classmethod
    def answer_types(cls) -> tuple[type[ControlEvent], ...]:
        """The classes that answer this request; empty if it was not given any."""
        for base in cls.__mro__:
            # pydantic makes a real subclass for InputRequest[A], so typing.get_args does not see A.
            generic = getattr(base, "__pydantic_generic_metadata__", None)
            if generic and generic["origin"] and issubclass(generic["origin"], InputRequest):
                answer = generic["args"][0]
                members = get_args(answer) if get_origin(answer) in (Union, UnionType) else (answer,)
                if all(isinstance(each, type) and issubclass(each, ControlEvent) for each in members):
                    return members
        return ()


class DisplayEvent(Event):
    """For the user interface; never routed. The scheduler fills in where it came from."""

    node: str = ""
    execution: str = ""
    attempt: int = 0


class ThoughtEvent(DisplayEvent):
    """What a node is thinking or doing, as opposed to its answer."""

    text: str


class ChunkEvent(DisplayEvent):
    """A piece of an answer that is being streamed."""

    text: str


class Usage(Frozen):
    """What model calls cost. `output_tokens` includes thinking; `input_tokens` includes the cached ones."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        sums = map(operator.add, self.__dict__.values(), other.__dict__.values())
        return Usage(**dict(zip(self.__dict__, sums, strict=True)))
