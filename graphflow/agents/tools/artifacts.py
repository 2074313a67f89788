"""`load_artifacts`: lets a model read the session's artifacts. They go in its next request, never in the history."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from graphflow.agents.context import InvocationContext, ToolContext
from graphflow.agents.errors import ToolError
from graphflow.events import Frozen
from graphflow.graph.text import suggestion
from graphflow.resources.deferred import contents, types

if TYPE_CHECKING:
    from graphflow.models import LlmRequest

_MEDIA = ("image/", "audio/", "video/", "application/pdf")
_TEXT = ("text/", "application/json", "application/xml", "image/svg")


class _Load(Frozen):
    """Call number `index` of a turn's `reply`-th reply has loaded these. Callbacks can forge or change its result."""

    reply: int
    index: int
    names: list[str]


async def load_artifacts(artifact_names: list[str], tool_context: ToolContext) -> dict[str, list[str]]:
    """Read artifacts. Their contents follow this call's result, and are gone after your next reply."""
    known = await tool_context.list_artifacts()
    for name in artifact_names:
        if name not in known:
            raise ToolError(f"There is no artifact {name!r}. {suggestion(name, known)}")
    load = _Load(reply=_replies(tool_context), index=tool_context.call.index, names=artifact_names)
    tool_context.activation.append("run", _log_name(tool_context), load)
    return {"artifact_names": artifact_names}


async def show_artifacts(tool: str, invocation_context: InvocationContext, llm_request: LlmRequest) -> None:
    """Goes ahead of the `before_model_callback`s of an agent with that tool, so that they see what it adds."""
    known = await invocation_context.list_artifacts()
    if not known:
        return
    listed = json.dumps(known, ensure_ascii=False)
    llm_request.append_instructions([f"Call {tool} whenever you need to read one of these artifacts: {listed}"])
    for name in dict.fromkeys(_just_loaded(invocation_context)):
        if artifact := await invocation_context.load_artifact(name):
            heading = contents.text_part(f"The artifact {name!r}:")
            llm_request.contents.append(contents.from_user([heading, _readable(artifact)]))


def _log_name(context: InvocationContext) -> str:
    return f"loaded.{context.chat.turn}"


def _replies(context: InvocationContext) -> int:
    return sum(each.kind == "reply" for each in context.chat.own(context.activation))


def _just_loaded(context: InvocationContext) -> list[str]:
    loads = context.activation.log("run", _log_name(context), _Load)
    if not loads or next(context.chat.own(context.activation)).kind != "result":
        return []
    reply = _replies(context)
    latest = sorted((each for each in loads if each.reply == reply), key=lambda each: each.index)
    return [name for each in latest for name in each.names]


def _readable(part: types.Part) -> types.Part:
    blob = part.inline_data
    if blob is None:
        return part if part.text else contents.text_part("(empty)")
    kind = (blob.mime_type or "").lower()
    if kind.startswith(_TEXT):
        return contents.text_part((blob.data or b"").decode("utf-8-sig", "replace") or "(empty)")
    return part if kind.startswith(_MEDIA) else contents.text_part(f"({kind} data, which cannot be shown)")
