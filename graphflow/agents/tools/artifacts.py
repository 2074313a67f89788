"""`load_artifacts`: lets a model read the session's artifacts. They go in its next request, never in the history."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from graphflow.agents.context import InvocationContext, ToolContext
from graphflow.agents.errors import ToolError
from graphflow.graph.text import suggestion
from graphflow.resources.deferred import contents, types

if TYPE_CHECKING:
    from graphflow.models import LlmRequest

_MEDIA = ("image/", "audio/", "video/", "application/pdf")
_TEXT = ("text/", "application/json", "application/xml", "image/svg")


async def load_artifacts(artifact_names: list[str], tool_context: ToolContext) -> dict[str, list[str]]:
    """Read artifacts. Their contents follow this call's result, and are gone after your next reply."""
    known = await tool_context.list_artifacts()
    for name in artifact_names:
        if name not in known:
            raise ToolError(f"There is no artifact {name!r}. {suggestion(name, known)}")
    return {"artifact_names": artifact_names}


async def show_artifacts(invocation_context: InvocationContext, llm_request: LlmRequest) -> None:
    """Goes ahead of the `before_model_callback`s of an agent with that tool, so that they see what it adds."""
    known = await invocation_context.list_artifacts()
    if not known:
        return
    listed = json.dumps(known, ensure_ascii=False)
    llm_request.append_instructions([f"Call load_artifacts whenever you need to read one of these artifacts: {listed}"])
    asked: list[str] = []
    for part in (each for content in llm_request.contents[-1:] for each in content.parts or ()):
        if (result := part.function_response) and result.name == load_artifacts.__name__:
            asked += (result.response or {}).get("artifact_names", ())
    for name in dict.fromkeys(asked):
        if artifact := await invocation_context.load_artifact(name):
            heading = contents.text_part(f"The artifact {name!r}:")
            llm_request.contents.append(contents.from_user([heading, _readable(artifact)]))


def _readable(part: types.Part) -> types.Part:
    blob = part.inline_data
    if blob is None:
        return part if part.text else contents.text_part("(empty)")
    kind = (blob.mime_type or "").lower()
    if kind.startswith(_TEXT):
        return contents.text_part((blob.data or b"").decode("utf-8-sig", "replace") or "(empty)")
    return part if kind.startswith(_MEDIA) else contents.text_part(f"({kind} data, which cannot be shown)")
