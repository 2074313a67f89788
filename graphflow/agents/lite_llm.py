"""`LiteLlm`: ADK's way to name another vendor's model, for the vendors that have a provider here."""

from __future__ import annotations

from typing import Any

from graphflow.models import BaseLlm, ModelError
from graphflow.models.names import provider_class

_PROVIDERS = {"openai": "OpenAICompatible", "anthropic": "Claude", "gemini": "Gemini"}


def LiteLlm(model: str, *, api_key: str | None = None, api_base: str | None = None, **others: Any) -> BaseLlm:
    """Our provider for `openai/NAME`, `anthropic/NAME` or `gemini/NAME`. The LiteLLM library is not used."""
    vendor, _, name = model.partition("/")
    if vendor not in _PROVIDERS or not name or (api_base and vendor != "openai"):
        raise ModelError(
            "LiteLlm takes 'openai/NAME' (with api_base= if you like), 'anthropic/NAME' or 'gemini/NAME'. "
            f"For {model!r} use OpenAICompatible(NAME, base_url=...), Claude or Gemini, from graphflow.models."
        )
    if others:
        raise ModelError(
            f"LiteLlm has no option {min(others)!r}. Put sampling options in the agent's generate_content_config; for "
            f"headers= or timeout=, use graphflow.models.{_PROVIDERS[vendor]}."
        )
    provider: Any = provider_class(_PROVIDERS[vendor])
    options = {"vertex": False} if vendor != "openai" else {"base_url": api_base}  # these prefixes never mean Vertex
    name = model if vendor == "openai" else name  # that provider takes its own prefix off, once
    llm: BaseLlm = provider(name, api_key=api_key, **options)
    return llm
