"""Stands around every call of a node's function in a story: delays it, fakes it, fails it, and watches its inputs."""

from __future__ import annotations

import asyncio
import copy
import random
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from hypothesis.strategies import SearchStrategy
from pydantic_core import to_json

from graphflow.agents.function_flow import FunctionFlow
from graphflow.engine.activation import Activation
from graphflow.testing import faults
from graphflow.testing.choices import Choices, Draw, from_choice, pick, to_choice
from graphflow.testing.errors import CannotGenerate, CheckError, Violation, is_failure
from graphflow.testing.pacing import DELAYS, Pacer
from graphflow.testing.recorder import Recorder
from graphflow.testing.rig import Rig
from graphflow.testing.stand_ins import Attempt, call_fake, current
from graphflow.testing.story import Line, shown
from graphflow.testing.substitutes import Substitute
from graphflow.testing.trace import Call, Trace

_MAX_DELAYS = 100
_NO_DELAY = (0, 0)
_FROM_A_BAD_GUESS = (LookupError, TypeError, AttributeError, ValueError)


class Caller:
    """One play's. With `reorders` it holds calls back. `stop` ends the play."""

    recorder: Recorder
    had_fault = False

    def __init__(
        self, rig: Rig, choices: Choices, trace: Trace, reorders: bool, stop: Callable[[Violation | Exception], None]
    ) -> None:
        self.faults = faults.Faults(choices)
        self.pacer = Pacer(self._on_stuck)
        self._rig = rig
        self._choices = choices
        self._trace = trace
        self._delays_left = _MAX_DELAYS if reorders else 0
        self._stop = stop

    async def __call__(self, activation: Activation, proceed: Callable[[], Awaitable[Any]]) -> Any:
        execution = activation.execution
        call = self.recorder.calls.get(execution.key)
        if call is None or call.outcome == "done":
            self._stop(Violation("repeated", activation.node, f"{activation.node} had finished, and was run again"))
            raise asyncio.CancelledError
        call.idempotency_key = call.idempotency_key or activation.idempotency_key
        # A flow function goes on between its node's executions, so they cannot be failed or held one by one.
        member = execution.site.layout.graph.meta.get("member")
        is_ours = call.spec.plumbing or call.spec.graph is not None or (member and type(member.flow) is FunctionFlow)
        can_wait = self._delays_left and self.recorder.has_company and (not is_ours or _has_callbacks(call, member))
        start, finish = self._delay(call) if can_wait else _NO_DELAY
        attempt = Attempt(call, activation)
        token = current.set(attempt)
        self.pacer.active[activation] = None
        try:
            if start:
                call.notes.append("it starts late")
                await self.pacer.hold(start)
            call.attempts += 1
            try:
                return await self._watched(attempt, proceed, self._rig.faults and not is_ours)
            finally:
                task = asyncio.current_task()
                if finish and task and not task.cancelling():
                    call.notes.append("it is slow to finish")
                    await self.pacer.hold(finish)
        finally:
            del self.pacer.active[activation]
            current.reset(token)

    def _delay(self, call: Call) -> Any:
        self._delays_left -= 1

        def choose(draw: Draw) -> list[int] | None:
            delay = [pick(draw, DELAYS), pick(draw, DELAYS)]
            return delay if any(delay) else None

        return self._choices.twist(f"{call.label} is delayed", choose) or _NO_DELAY

    async def _watched(self, attempt: Attempt, proceed: Callable[[], Awaitable[Any]], can_fail: bool) -> Any:
        call, activation = attempt.call, attempt.activation
        inputs = {port.name: activation.arguments[port.name] for port in activation.body.inputs}
        # A collector may sort its own list, so each event is watched by itself.
        events = [each for value in inputs.values() for each in (value if type(value) is list else [value]) if each]
        before = [_snapshot(each) for each in events] if not call.spec.plumbing else []
        fault = self.faults.for_attempt(call, activation) if can_fail else None
        if fault:
            self.had_fault = True
            self._trace.faults.append(call.node)
        if fault == faults.TIMEOUT:
            call.notes.append("it was made to hang")
            await asyncio.Event().wait()
        if fault == faults.ERROR:
            raise self.faults.error_for(call, False)
        if self._rig.uses_random:
            seed = self._choices.twist("random seed", lambda draw: pick(draw, range(1000)) or None)
            random.seed(f"{seed} {call.label} {call.failures}")
        try:
            value = await (self._fake(attempt, inputs) if self._is_faked(call) else proceed())
        except CheckError as error:
            self._stop(error)
            raise
        except Exception as error:
            fake = self._rig.fakes.get(call.node)
            if error is fake or type(error) is fake:  # the test asked for this failure
                self.had_fault = True
                self.faults.own(error)
            elif not isinstance(error, _FROM_A_BAD_GUESS):
                pass
            elif attempt.results and attempt.results.may_have_caused(error):
                reason = f"its annotation does not say what it returns, and a guess made a callback raise {error!r}"
                self._stop(CannotGenerate(f"{call.spec.name}.result", reason))
            elif guesser := self._guesser(call, error):
                message = (
                    f"{call.node} raised {error!r}, perhaps only because the state that {guesser} sets was guessed. "
                    f'To know, run that tool with real_tools=["{guesser}"], or give it a stand-in with fakes=.'
                )
                self._stop(CheckError(message))
            raise
        except BaseException as error:
            if not is_failure(error):
                raise
            problem = f"{call.node} raised {type(error).__name__}: {error}"
            self._trace.happenings.append(f"{problem}.")
            self._stop(Violation("exception", f"{call.node} {type(error).__name__}", problem, error))
            raise asyncio.CancelledError from None
        finally:
            for event, snapshot in zip(events, before, strict=False):
                if _snapshot(event) != snapshot:
                    self._report_change(call, event, snapshot)
        if fault:
            raise self.faults.error_for(call, True)
        return value

    def _guesser(self, call: Call, error: Exception) -> str | None:
        """A generated tool whose real code might have left the state without this error in it."""
        missing = {str(each) for each in error.args[:1] if isinstance(error, KeyError)}
        guessers = [each for each in self._trace.executions if each.has_guessed_state]
        guessers += [each for each in (*self._trace.executions, call) if missing & each.unset_keys]
        return guessers[0].spec.name if guessers else None

    def _is_faked(self, call: Call) -> bool:
        return call.node in self._rig.fakes and "agent" not in call.spec.meta

    async def _fake(self, attempt: Attempt, inputs: Mapping[str, Any]) -> Any:
        call, fake = attempt.call, self._rig.fakes[attempt.call.node]
        if substitute := call.spec.meta.get("substitute"):
            return await self._substitute(attempt, substitute, fake)
        if fake is not ... and not isinstance(fake, SearchStrategy):
            router = attempt.activation.execution.site.router
            value = router.specialised(await call_fake(fake, inputs, attempt.activation.arguments), call.spec.shapes)
            if not router.allows(value):
                raise CheckError(f"the fake of {call.node} gave {shown(value)}, which its annotation does not allow")
            return value
        strategy = self._rig.outputs(call.spec) if fake is ... else fake
        return self._generated(call, lambda draw: draw(strategy))

    async def _substitute(self, attempt: Attempt, substitute: Substitute, fake: Any) -> Any:
        call, activation = attempt.call, attempt.activation
        if keys := substitute.output_keys(self._rig):
            written = self._choices.value(f"{call.label} sets", lambda draw: {key: draw(keys[key]) for key in keys})
            activation.state().update(copy.deepcopy(written))
        if fake is ... or isinstance(fake, SearchStrategy):
            strategy = self._rig.once(substitute, lambda: substitute.outputs(self._rig)) if fake is ... else fake
            ending = self._generated(call, lambda draw: substitute.fitted(draw(strategy)))
        else:
            given = await call_fake(fake, substitute.arguments(activation), substitute.extras(activation))
            ending = substitute.fitted(given)
        call.told = Line(substitute.told, ending)
        return ending

    def _generated(self, call: Call, make: Callable[[Draw], Any]) -> Any:
        chosen = self._choices.value(f"{call.label} gives", lambda draw: [to_choice(make(draw))])
        call.is_generated = True
        try:
            return from_choice(chosen[0], [each for outlet in call.spec.outlets for each in outlet.types])
        except Exception as error:
            self._stop(error)
            raise

    def _report_change(self, call: Call, event: Any, snapshot: bytes) -> None:
        name = type(event).__name__
        old, new = (each.decode()[:200] for each in (snapshot, _snapshot(event)))
        self._trace.happenings.append(f"{call.node} changes its {name} from {old} to {new}.")
        message = (
            f"{call.node} ({call.spec.source}) changed the {name} that it was given. "
            "Other nodes share that event, and a resume brings back the original; change a copy."
        )
        self._stop(Violation("changed event", call.node, message))

    def _on_stuck(self, what: str) -> None:
        names = list(dict.fromkeys(each.node for each in self.pacer.active))
        who = " and ".join(names) or "the run"
        self._trace.happenings.append(f"Nothing more comes from {who}.")
        self._stop(Violation("stall", who, f"the run hangs in {who}, {what}"))


def _has_callbacks(call: Call, member: Any) -> bool:
    if not member or type(member.flow) is FunctionFlow or call.spec.graph is not None:
        return False
    return bool(member.hooks.before_agent or member.hooks.after_agent)


def _snapshot(event: Any) -> bytes:
    try:
        return to_json(event, bytes_mode="base64", fallback=repr)
    except ValueError:  # such an event fails when it is recorded
        return b""
