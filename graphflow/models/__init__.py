"""Language models: one interface, and a provider for each SDK. An SDK is imported when its provider is first used."""

from typing import TYPE_CHECKING, Any

from graphflow.models.base import LOCAL_CALL_ID, BaseLlm, LlmRequest, LlmResponse
from graphflow.models.clients import close_clients
from graphflow.models.errors import MODEL_RETRY, ModelError, is_transient
from graphflow.models.names import PROVIDERS, provider_class, resolve
from graphflow.models.replies import OnChunk, check_reply, generate

if TYPE_CHECKING:
    from graphflow.models.claude import Claude
    from graphflow.models.gemini import Gemini
    from graphflow.models.openai import OpenAICompatible

__all__ = [
    "LOCAL_CALL_ID",
    "MODEL_RETRY",
    "BaseLlm",
    "Claude",
    "Gemini",
    "LlmRequest",
    "LlmResponse",
    "ModelError",
    "OnChunk",
    "OpenAICompatible",
    "check_reply",
    "close_clients",
    "generate",
    "is_transient",
    "resolve",
]


def __getattr__(name: str) -> Any:
    if name not in PROVIDERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return provider_class(name)
