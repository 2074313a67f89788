"""From a model's name to its provider."""

from importlib import import_module

from graphflow.models.base import BaseLlm
from graphflow.models.errors import ModelError

PROVIDERS = {"Gemini": "gemini", "Claude": "claude", "OpenAICompatible": "openai"}
"""Each class's module."""

PREFIXES = {
    "Gemini": ("gemini-", "gemma-", "models/", "tunedModels/", "projects/"),
    "Claude": ("claude-",),
    "OpenAICompatible": ("openai/",),
}
"""How the names of each one's models begin."""


def provider_class(name: str) -> type[BaseLlm]:
    found: type[BaseLlm] = getattr(import_module(f"graphflow.models.{PROVIDERS[name]}"), name)
    return found


def resolve(model: str | BaseLlm) -> BaseLlm:
    """The model that `gemini-*`, `claude-*` or `openai/NAME` names. Keys are looked for when it is first called."""
    if isinstance(model, BaseLlm):
        return model
    for name, prefixes in PREFIXES.items():
        if isinstance(model, str) and model.startswith(prefixes) and model not in prefixes:
            return provider_class(name)(model)
    raise ModelError(
        f"Unknown model {model!r}. Use 'gemini-...', 'claude-...', 'openai/NAME' for any OpenAI-compatible server, "
        "or an instance of BaseLlm."
    )
