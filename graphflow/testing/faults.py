"""Chooses the failures that a story gives its nodes, and makes them."""

from __future__ import annotations

import contextlib
from typing import Any

from graphflow.engine.activation import Activation
from graphflow.testing.choices import Choices, Draw, chance, pick
from graphflow.testing.errors import InjectedFault
from graphflow.testing.trace import Call

FAULTY_STORIES = (1, 3)
_MAX_CANDIDATES = 40
ERROR, LATE_ERROR, TIMEOUT = "error", "error after its work", "timeout"


class Faults:
    """A fault is a list with one entry for each attempt that fails."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._candidates = 0
        self._made: list[BaseException] = []

    def for_attempt(self, call: Call, activation: Activation) -> str | None:
        site = activation.execution.site
        policy = site.node.policy

        def choose(draw: Draw) -> Any:
            self._candidates += 1
            if self._candidates > _MAX_CANDIDATES or not self._choices.mood("faults", FAULTY_STORIES):
                return None
            is_prepared = site.handlers or not policy.stop_on_error or (policy.retry and site.node.kind != "llm")
            if not chance(draw, 3 if is_prepared else 1, 8):
                return None
            kind = pick(draw, [ERROR, LATE_ERROR, *[TIMEOUT] * bool(activation.countdowns)])
            return [kind] * pick(draw, [1, min(policy.retry.attempts, 20)] if policy.retry else [1])

        planned = self._choices.twist(f"{call.label} fails", choose) or ()
        kind: str | None = planned[call.failures] if call.failures < len(planned) else None
        return ERROR if kind == TIMEOUT and not activation.countdowns else kind

    def error_for(self, call: Call, is_late: bool) -> BaseException:
        """Of a class that the node retries, if it names any."""
        message = "injected after the work was done" if is_late else "injected"
        error: BaseException = InjectedFault(message)
        retried = call.spec.policy.retry and call.spec.policy.retry.on
        if isinstance(retried, type | tuple) and retried and not isinstance(error, retried):
            with contextlib.suppress(Exception):
                error = (retried[0] if isinstance(retried, tuple) else retried)(message)
        return self.own(error)

    def own(self, error: BaseException) -> BaseException:
        self._made.append(error)
        return error

    def is_own(self, error: BaseException) -> bool:
        return any(error is each for each in self._made)
