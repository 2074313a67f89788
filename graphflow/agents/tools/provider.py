"""Tools that the model's provider runs during the model call, so that they are not nodes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProviderTool:
    """Turns on the field of `google.genai.types.Tool` that has this name. Only Gemini has such tools."""

    name: str


google_search = ProviderTool("google_search")
url_context = ProviderTool("url_context")
