"""Texts and files, between google-genai's parts and the providers' own formats."""

from __future__ import annotations

import base64
from dataclasses import dataclass

from google.genai import types

from graphflow.models.assembly import changed
from graphflow.models.contents import text_part
from graphflow.models.errors import ModelError

AnyPart = types.Part | types.FunctionResponsePart

_TEXT_TYPES = ("json", "xml", "yaml", "toml", "javascript", "sql", "csv")


@dataclass(frozen=True, slots=True)
class File:
    """An attachment: `data`, or else the address `uri`."""

    mime_type: str
    name: str | None
    data: bytes | None = None
    uri: str | None = None

    @property
    def on_the_web(self) -> bool:
        return (self.uri or "").startswith(("https://", "http://"))

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data or b"").decode()

    def refused(self, takes: str) -> ModelError:
        scheme = "" if self.uri is None else f", at a {self.uri.partition(':')[0]}: address"
        return ModelError(f"cannot send {self.name or 'a file'} ({self.mime_type}{scheme}). This model takes {takes}.")


def text_or_file(part: AnyPart, by_model: bool = False) -> str | File:
    """A part as text where that loses nothing, or else as the file that it holds."""
    if isinstance(part, types.Part):
        if part.text is not None:
            return part.text
        if code := part.executable_code:
            return f"```{'python' if code.language == types.Language.PYTHON else ''}\n{code.code}\n```"
        if result := part.code_execution_result:
            failed = "" if result.outcome in (None, types.Outcome.OUTCOME_OK) else " (it failed)"
            return f"The code's output{failed}:\n```\n{result.output or ''}\n```"
    if blob := part.inline_data:
        file = File(_plain(blob.mime_type), blob.display_name, data=blob.data or b"")
    elif link := part.file_data:
        file = File(_plain(link.mime_type), link.display_name, uri=link.file_uri or "")
    else:
        raise ModelError("a tool's result has a file with neither inline_data nor file_data.")
    if by_model:  # These providers take files from the user only.
        return f"[{file.name or 'a file'}, {file.mime_type}]"
    if file.data is not None and (file.mime_type.startswith("text/") or file.mime_type.endswith(_TEXT_TYPES)):
        try:
            return f"{file.name or 'An attached file'} ({file.mime_type}):\n{file.data.decode('utf-8-sig')}"
        except UnicodeDecodeError:
            raise file.refused("text files in UTF-8 only") from None
    if file.data == b"":
        raise file.refused("no empty files")
    return file


def reply_text(text: object, thought: bool = False) -> types.Part:
    """A server's text as a part. A stream makes one for each word, so google-genai's validators are left out."""
    if not isinstance(text, str):
        raise TypeError(f"a text is a {type(text).__name__}")
    return changed(text_part(text), thought=True) if thought else text_part(text)


def _plain(mime_type: str | None) -> str:
    plain = (mime_type or "application/octet-stream").partition(";")[0].strip().lower()
    return "image/jpeg" if plain == "image/jpg" else plain
