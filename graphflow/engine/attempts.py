"""Makes one attempt of an execution, and turns what came of it into a record."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, cast

from graphflow.engine.activation import Activation, Interceptor, RunScope
from graphflow.engine.fates import fate_after, fate_of, steps_for_lost_lists
from graphflow.engine.faults import (
    FatalError,
    FinalError,
    JoinError,
    LimitError,
    RunLimitError,
    timed_out,
    too_wide,
)
from graphflow.engine.records import Effects, Entered, Failed, Finished
from graphflow.engine.retries import delay_before_next
from graphflow.engine.stalls import stall
from graphflow.engine.threads import call_plain, untimed
from graphflow.engine.timing import Countdown
from graphflow.engine.work import Execution, Frame
from graphflow.events import ControlEvent, StopEvent, UserMessageEvent
from graphflow.graph.endings import echoed_port, ending_port, unwraps_result
from graphflow.graph.model import Body, Sent
from graphflow.graph.routing import OutputError
from graphflow.graph.text import type_names

_NO_LIMIT = 2**62
_new = object.__new__


class Attempts:
    """Makes attempts one after another, for one of the scheduler's tasks."""

    __slots__ = ("_activation", "_began", "_clock", "_max_steps", "_run", "_settings", "countdowns", "delay")

    def __init__(self, run: RunScope) -> None:
        self._run = run
        self._settings = run.settings
        self._clock = run.settings.clock
        self._max_steps = run.settings.limits.max_steps or _NO_LIMIT
        self._activation: Activation | None = None
        self._began = 0.0
        self.countdowns: Sequence[Countdown] = ()
        """The timeouts of the run and of the sub-graphs around the execution."""
        self.delay = 0.0
        """The seconds to wait before the next attempt of the execution that has just failed."""

    def begin(self, execution: Execution) -> Awaitable[Any]:
        """Await this, and give what comes of it to `end`. Whatever any of the three raises goes to `failed`."""
        clock = self._clock
        self._began, self._activation = clock(), None
        site = execution.site
        if execution.steps > self._max_steps or execution.fault or site.max_executions:
            self._check_limits(execution)
        if (body := site.body) is None:
            return self._enter(execution) if execution.child is None else self._leave(execution, execution.child)
        if site.bare_input is None or self._settings.intercept is not None:
            return self._call(execution, body, execution.args)
        call: Callable[[Any], Awaitable[Any]] = body.call
        return call(execution.args[site.bare_input])

    def end(self, execution: Execution, value: Any) -> Finished | Entered:
        site = execution.site
        if site.body is None:
            return cast("Finished | Entered", value)
        if type(value) is list and (max_live := self._settings.limits.max_live) and len(value) > max_live:
            raise too_wide(max_live)  # before each item is routed
        if execution.handling is not None:
            return self._handled(execution, value)
        sent, clock = site.router.route(value), self._clock
        effects = None if self._activation is None else self._activation.close()
        record = _new(Finished)  # and not by its `__init__`, which costs a fortieth of a step
        record.key, record.began, record.at = execution.key, self._began, clock()
        record.sent, record.effects = sent, effects
        record.stands_in = record.echo = False
        record.then = ()
        return record

    def failed(self, execution: Execution, error: BaseException) -> Failed:
        effects = self._activation.close(has_failed=True) if self._activation else None
        try:
            delay = delay_before_next(execution.site.node.policy.retry, execution.attempts + 1, error)
        except Exception as broken:
            broken.__cause__ = error
            error, delay = broken, None
        record = failure_record(execution, error, self._began, self._clock())
        record.message = self._run.mask(record.message)
        record.effects = effects
        if delay is not None:
            record.verdict = "retry"
        elif record.verdict == "final":
            record.then = fate_of(execution)
        self.delay = delay or 0.0
        return record

    def stop_countdowns(self) -> None:
        for countdown in self.countdowns:
            countdown.stop()
        self.countdowns = ()

    def _check_limits(self, execution: Execution) -> None:
        if execution.fault:
            raise JoinError(execution.fault)
        if execution.steps > self._max_steps:
            raise RunLimitError(f"the run passed max_steps={self._max_steps}; end the loop sooner, or raise the limit")
        limit = execution.site.max_executions
        if limit and execution.key[2] >= limit:
            raise LimitError(f"it would run more than max_executions={limit} times")

    def _call(self, execution: Execution, body: Body, args: dict[str, Any]) -> Awaitable[Any]:
        site, settings = execution.site, self._settings
        if site.takes_lists:  # its own to change: a retry, a handler or an adapter gets the whole list again
            args = args.copy()
            for name, value in args.items():
                if type(value) is list:
                    args[name] = value.copy()
        call: Callable[..., Awaitable[Any]] = body.call if body.is_async else partial(call_plain, body.call)
        if body.resources or settings.intercept or site.timeout:
            args = args.copy()
            activation = self._activation = Activation(self._run, execution, body, args, self.countdowns)
            if body.resources:
                for name, provide in settings.providers[body]:
                    args[name] = provide(activation)
            if settings.intercept or site.timeout:
                return _watched(call, activation, settings.intercept, site.timeout)
        return call(**args)

    def _effects(self) -> Effects | None:
        return self._activation.close() if self._activation else None

    async def _enter(self, execution: Execution) -> Entered:
        site = execution.site
        adapter = site.node.input_adapter
        if adapter is None:
            event = execution.args["start"]
        else:
            event = await self._call(execution, adapter, execution.args)
            event = UserMessageEvent(text=event) if isinstance(event, str) else event
            allowed = tuple(outlet.types[0] for outlet in adapter.outlets)
            if not isinstance(event, allowed):
                raise OutputError(f"its input= adapter returned {type(event).__name__}, not {type_names(allowed)}")
        sent = site.inner.start.route(event)
        return Entered(execution.key, self._began, self._clock(), sent, self._effects(), adapter is None)

    async def _leave(self, execution: Execution, frame: Frame) -> Finished:
        if frame.ending is None:
            raise stall(frame)
        node, graph = execution.site.node, frame.layout.graph
        adapter = node.output_adapter
        value: Any = frame.ending
        if graph.result and isinstance(value, StopEvent) and unwraps_result(graph, adapter):
            value = graph.result.extract(value)
        port = adapter and ending_port(adapter, graph)
        if adapter and port and isinstance(value, port.types):
            args = {port.name: value}
            for other in adapter.inputs:
                if other is not port and (given := echoed_port(other, node.inputs)):
                    args[other.name] = execution.args[given.name]
            value = await self._call(execution, adapter, args)
        echo = value is frame.ending
        if execution.handling is not None:
            return self._handled(execution, value, echo)
        sent = execution.site.router.route(value)
        return Finished(execution.key, self._began, self._clock(), sent, self._effects(), echo=echo)

    def _handled(self, handler: Execution, value: Any, echo: bool = False) -> Finished:
        sent, stands_in = _route_for_handler(handler, value)
        then: Sequence[str] = ()
        if not sent:
            then = fate_after(handler)
        elif not stands_in:
            then = steps_for_lost_lists(handler)
        return Finished(handler.key, self._began, self._clock(), sent, self._effects(), stands_in, echo, then)


def _watched(
    call: Callable[..., Awaitable[Any]], activation: Activation, intercept: Interceptor | None, timeout: float | None
) -> Awaitable[Any]:
    def proceed() -> Awaitable[Any]:
        return call(**activation.arguments)

    work = intercept(activation, proceed) if intercept else proceed()
    return _within(timeout, work, activation) if timeout else work


async def _within(seconds: float, call: Awaitable[Any], activation: Activation) -> Any:
    lane = activation.execution.lane
    assert lane is not None

    def expire() -> None:
        if not lane.is_unwinding:
            lane.is_unwinding = True
            scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            countdown = Countdown(seconds, expire)
            activation.countdowns = (*activation.countdowns, countdown)
            countdown.start()
            untimed[lane.task] = activation.untimed
            try:
                value = await call
            finally:
                del untimed[lane.task]
                countdown.close()
                lane.is_unwinding = lane.is_cancelled
    except TimeoutError:
        if not scope.expired():
            raise
    if scope.expired():
        raise timed_out(seconds)
    return value


def _route_for_handler(handler: Execution, value: ControlEvent | None) -> tuple[Sequence[Sent], bool]:
    """What a handler sends, and whether that stands in for the failed node's output."""
    assert handler.handling is not None
    own, failed = handler.site, handler.handling.execution.site
    if value is None:
        return (), False
    value = own.router.specialised(value, own.node.shapes)
    if own.router.allows(value) and failed.router.allows(value):
        return failed.router.route(value), True
    sent = own.router.route(value)
    if refusal := own.layout.graph.regions[own.node.name].refusal:
        raise FinalError(f"{failed.name} could not have returned that, and there is no recovery path: {refusal}")
    return sent, False


def failure_record(execution: Execution, error: BaseException, began: float, at: float) -> Failed:
    message = _message(error).encode(errors="backslashreplace").decode()
    verdict = "fatal" if isinstance(error, FatalError) else "final"
    return Failed(execution.key, began, at, verdict, type(error).__name__, message, error=error)  # type: ignore[arg-type]


def _message(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):  # its own text only counts them
        return "; ".join(f"{type(each).__name__}: {_message(each)}" for each in error.exceptions[:5])
    try:
        return str(error)
    except Exception:
        return "(its __str__ failed)"
