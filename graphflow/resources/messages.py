"""`Message`, the entry of a chat's log, and the ways to make and read the `Content` in it."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from google.genai import types

from graphflow.events import Attachment, Frozen
from graphflow.models.contents import from_model, from_user, text_part
from graphflow.models.history import as_json

Kind = Literal["input", "answer", "reply", "result", "private", "handover", "output"]
Branch = tuple[tuple[int, int], ...]
"""The parallel flows around an agent, outermost first: each one's frame, and which of its children this is."""


class Message(Frozen):
    """The user's `input`, an agent's `answer`, a `reply` that calls tools, or the `result` of its call number `index`.

    A later `result` of the same call replaces the earlier one.
    A `private` message is shown to its author's model only, and a `handover` says that the author was transferred to.
    No model is shown an `output`: the text that an agent ended with and its result as JSON, if that is not its answer.
    `thread` names one use of an agent tree, and `turn` one agent's turn in that.
    """

    kind: Kind
    author: str
    thread: str
    turn: int
    content: types.Content | None = None
    index: int = 0
    branch: Branch = ()

    @property
    def parts(self) -> list[types.Part]:
        return (self.content and self.content.parts) or []

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def calls(self) -> list[types.FunctionCall]:
        return calls_in(self.content)

    @cached_property
    def as_context(self) -> types.Content | None:
        """The message as another agent's model reads it: attributed, and not in its own voice."""
        return self.content and attributed(self.content, self.author)


def calls_in(content: types.Content | None) -> list[types.FunctionCall]:
    calls = []
    for part in (content and content.parts) or ():
        if (call := part.function_call) is not None:
            calls.append(call)
    return calls


def attributed(content: types.Content, author: str) -> types.Content | None:
    parts = [each for part in content.parts or () if (each := _attributed(part, author))]
    return from_user(parts) if parts else None


def _attributed(part: types.Part, author: str) -> types.Part | None:
    if part.thought:
        return None
    if call := part.function_call:
        deed = f"called the tool {call.name} with {as_json(call.args or {})}"
    elif result := part.function_response:
        deed = f"got this from the tool {result.name}: {as_json(result.response)}"
    elif part.executable_code:
        deed = f"ran this code:\n{part.executable_code.code}"
    elif part.code_execution_result:
        deed = f"got this from its code:\n{part.code_execution_result.output}"
    elif part.text:
        deed = f"said: {part.text}"
    elif part.inline_data or part.file_data:
        return types.Part(inline_data=part.inline_data, file_data=part.file_data)
    else:
        return None
    return text_part(f"For context: [{author}] {deed}")


def answer(text: str) -> types.Content:
    return from_model([text_part(text)])


def user_content(text: str, attachments: Iterable[Attachment] = ()) -> types.Content:
    parts = [text_part(text)] if text else []
    for each in attachments:
        if each.data is not None:
            parts.append(
                types.Part(inline_data=types.Blob(data=each.data, mime_type=each.mime_type, display_name=each.name))
            )
        else:
            parts.append(
                types.Part(
                    file_data=types.FileData(file_uri=each.uri, mime_type=each.mime_type, display_name=each.name)
                )
            )
    return from_user(parts)


def attachments_of(content: types.Content) -> tuple[Attachment, ...]:
    found = []
    for part in content.parts or ():
        if blob := part.inline_data:
            found.append(Attachment(mime_type=blob.mime_type or "", data=blob.data, name=blob.display_name))
        elif file := part.file_data:
            found.append(Attachment(mime_type=file.mime_type or "", uri=file.file_uri, name=file.display_name))
    return tuple(found)


def text_of(content: types.Content | None) -> str:
    """Its text, without thoughts."""
    return "".join([part.text for part in (content and content.parts) or () if part.text and not part.thought])


def private_copy(content: types.Content) -> types.Content:
    """A deep copy, which skips the many fields of a part that are not set. A `ModelContent` becomes a plain one."""
    parts = [
        part.model_copy(update={name: copy.deepcopy(value) for name, value in vars(part).items() if value is not None})
        for part in content.parts or ()
    ]
    return types.Content(role=content.role, parts=parts)


def read_content(dumped: object) -> types.Content:
    """The content that was dumped as these JSON values."""
    return types.Content.model_validate_json(as_json(dumped))
