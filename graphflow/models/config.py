"""Reads a `GenerateContentConfig` in terms that any provider understands, and refuses what one cannot do."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from google.genai import types

from graphflow.models.errors import ModelError
from graphflow.models.history import as_json
from graphflow.models.schemas import JsonSchema, json_schema

_EVERYWHERE = {
    "automatic_continuation",
    "automatic_function_calling",
    "http_options",
    "max_output_tokens",
    "response_json_schema",
    "response_schema",
    "stop_sequences",
    "system_instruction",
    "thinking_config",
    "tool_config",
    "tools",
}
_HARMLESS: dict[str, tuple[object, ...]] = {
    "candidate_count": (1,),
    "response_mime_type": ("text/plain", "application/json"),
    "response_modalities": (["TEXT"],),
}


@dataclass(slots=True)
class Tools:
    """`functions` are (name, description, parameters); `mode` is AUTO, ANY or NONE."""

    functions: list[tuple[str, str, JsonSchema]]
    mode: str = "AUTO"
    runs_code: bool = False


def refuse_other_settings(config: types.GenerateContentConfig, supported: Collection[str]) -> None:
    """A setting that a provider lacks is never dropped silently."""
    names = [
        name
        for name, value in vars(config).items()
        if value is not None
        and name not in _EVERYWHERE
        and name not in supported
        and value not in _HARMLESS.get(name, ([], {}))
    ]
    names += _others("http_options.", config.http_options, ("timeout", "headers", "extra_body"))
    names += _others("tool_config.", config.tool_config, ("function_calling_config",))
    if names:
        raise ModelError(
            f"this provider has no {', '.join(names)}: remove {'them' if names[1:] else 'it'} from "
            "generate_content_config. The provider's own settings go in http_options.extra_body."
        )


def _others(prefix: str, settings: object, known: Collection[str]) -> list[str]:
    values = getattr(settings, "__dict__", {})
    return [prefix + name for name, value in values.items() if value is not None and name not in known]


def tools_of(config: types.GenerateContentConfig) -> Tools:
    choice = config.tool_config and config.tool_config.function_calling_config
    tools = Tools([], next((mode for mode in ("ANY", "NONE") if choice and choice.mode == mode), "AUTO"))
    allowed = choice and choice.allowed_function_names
    for tool in config.tools or ():
        if not isinstance(tool, types.Tool):
            raise ModelError(f"config.tools takes types.Tool, not {type(tool).__name__}.")
        if others := _others("", tool, ("function_declarations", "code_execution")):
            raise ModelError(f"the built-in tool {others[0]} is Gemini's own.")
        tools.runs_code |= tool.code_execution is not None
        for each in tool.function_declarations or ():
            if not allowed or each.name in allowed:
                schema = each.parameters_json_schema or json_schema(each.parameters) or {}
                parameters = {"type": "object", "properties": {}} | schema
                tools.functions.append((each.name or "", each.description or "", parameters))
    return tools


def output_schema(config: types.GenerateContentConfig) -> JsonSchema | None:
    """The schema that the answer must fit; an empty one for any JSON, and None for free text."""
    schema: JsonSchema | None = config.response_json_schema
    if schema is None:
        schema = json_schema(config.response_schema)
    return {} if schema is None and config.response_mime_type == "application/json" else schema


def instruction(config: types.GenerateContentConfig, ask_for: JsonSchema | None = None) -> str:
    """The system instruction as text. `ask_for` is a schema that the server cannot enforce, so it is put in words."""
    asked = None
    if ask_for is not None:
        fits = f" It must fit this JSON Schema: {as_json(ask_for)}" if ask_for else ""
        asked = f"Give your final answer as JSON only, with no other text and no code fence.{fits}"
    return paragraphs([config.system_instruction, asked])


def paragraphs(value: object) -> str:
    """An instruction in any of google-genai's forms, as one text."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, types.Part) and value.text is not None:
        return value.text
    if isinstance(value, types.Content):
        return paragraphs(value.parts)
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(paragraphs, value)))
    raise ModelError(f"the system instruction must be text, and holds a {type(value).__name__} that is not.")
