"""What the lower layers ask of tracing. With tracing off there is no tracer, and nothing of it is imported."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol


class Tracer(Protocol):
    async def drive(self, live: Any, driving: Awaitable[None]) -> None:
        """Await a live run's `drive` inside a span for the run."""

    async def generate(self, run: Any, llm: Any, request: Any, on_chunk: Any) -> Any:
        """`graphflow.models.generate`, inside a span for the call."""

    def carrier(self) -> dict[str, str]:
        """The current span, in a form that another process can take."""

    def under(self, carrier: Mapping[str, str]) -> AbstractContextManager[None]:
        """Make that span the current one."""
