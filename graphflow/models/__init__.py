"""Language models: one interface, and a provider for each SDK. An SDK is imported when its provider is first used."""

from graphflow.models.base import LOCAL_CALL_ID, BaseLlm, LlmRequest, LlmResponse
from graphflow.models.clients import close_clients
from graphflow.models.errors import MODEL_RETRY, ModelError, is_transient
from graphflow.models.names import resolve
from graphflow.models.replies import OnChunk, check_reply, generate

__all__ = [
    "LOCAL_CALL_ID",
    "MODEL_RETRY",
    "BaseLlm",
    "LlmRequest",
    "LlmResponse",
    "ModelError",
    "OnChunk",
    "check_reply",
    "close_clients",
    "generate",
    "is_transient",
    "resolve",
]
