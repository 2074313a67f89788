"""The tracer that a runner is given when OpenTelemetry tracing is on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from graphflow.engine.activation import Activation, Interceptor, RunScope
from graphflow.errors import GraphflowError, needs_extra
from graphflow.runtime.live import LiveRun
from graphflow.runtime.options import Tracing

with needs_extra("otel", "Tracing"):
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    from graphflow.runtime.spans import RunSpans, current

if TYPE_CHECKING:
    from graphflow.models import BaseLlm, LlmRequest, LlmResponse, OnChunk

_W3C = TraceContextTextMapPropagator()


def tracer_for(given: object, inner: Interceptor | None) -> OtelTracer:
    """`given` is a runner's `tracing=`, or the text of GRAPHFLOW_TRACING."""
    if isinstance(given, Tracing):
        return OtelTracer(given, inner)
    setting = str(given).lower()
    if setting not in ("1", "true", "content"):
        raise GraphflowError(
            f"tracing= takes a bool or a Tracing, and GRAPHFLOW_TRACING takes 1, content or 0, not {given!r}"
        )
    return OtelTracer(Tracing(content=setting == "content"), inner)


class OtelTracer:
    """It is no listener, since that would make models stream, and tracing must not change what a run does."""

    def __init__(self, tracing: Tracing, inner: Interceptor | None) -> None:
        self._tracer = trace.get_tracer("graphflow", tracer_provider=tracing.provider)
        self._content = tracing.content
        self._inner = inner
        self._runs: dict[RunScope, RunSpans] = {}

    async def drive(self, live: LiveRun, driving: Awaitable[None]) -> None:
        spans = self._runs[live.state.scope] = RunSpans(self._tracer, live.state, self._content)
        live.scheduler.on_record = spans.note
        try:
            await driving
        except Exception as error:
            spans.fail(error)
            raise
        finally:
            live.scheduler.on_record = None
            del self._runs[live.state.scope]
            spans.close(live.outcome)

    async def intercept(self, activation: Activation, proceed: Callable[[], Awaitable[Any]]) -> Any:
        call = partial(self._inner, activation, proceed) if self._inner else proceed
        with current(self._runs[activation.run].around(activation.execution)):
            return await call()

    async def generate(self, run: RunScope, llm: BaseLlm, request: LlmRequest, on_chunk: OnChunk | None) -> LlmResponse:
        from graphflow.runtime.model_spans import traced_generate

        return await traced_generate(self._tracer, self._content, run.mask, llm, request, on_chunk)

    def carrier(self) -> dict[str, str]:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        return carrier

    @contextmanager
    def under(self, carrier: Mapping[str, str]) -> Iterator[None]:
        token = context.attach(_W3C.extract(carrier))
        try:
            yield
        finally:
            context.detach(token)
