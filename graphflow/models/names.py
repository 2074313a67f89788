"""From a model's name to its provider."""

from importlib import import_module

from graphflow.models.base import BaseLlm
from graphflow.models.errors import ModelError


def resolve(model: str | BaseLlm) -> BaseLlm:
    """The model that `gemini-*`, `claude-*` or `openai/NAME` names. Keys are looked for when it is first called."""
    if isinstance(model, BaseLlm):
        return model
    if isinstance(model, str):
        if model.startswith("openai/") and model != "openai/":
            return _provider("openai", "OpenAICompatible", model)
        if model.startswith("claude-"):
            return _provider("claude", "Claude", model)
        if model.startswith(("gemini-", "models/", "tunedModels/", "projects/")):
            return _provider("gemini", "Gemini", model)
    raise ModelError(
        f"Unknown model {model!r}. Use 'gemini-...', 'claude-...', 'openai/NAME' for any OpenAI-compatible server, "
        "or an instance of BaseLlm."
    )


def _provider(module: str, name: str, model: str) -> BaseLlm:
    llm: BaseLlm = getattr(import_module(f"graphflow.models.{module}"), name)(model)
    return llm
