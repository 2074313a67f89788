"""Plays the outside world that a paused run waits for: who answers first, with what, and whose deadline passes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis.strategies import SearchStrategy

from graphflow.events import ControlEvent, Expired
from graphflow.graph.routing import OutputError
from graphflow.runtime.inputs import to_event
from graphflow.runtime.requests import Request
from graphflow.testing.choices import Choices, Draw, from_choice, outside_event, pick
from graphflow.testing.errors import CheckError, Violation, is_discard
from graphflow.testing.recorder import Recorder
from graphflow.testing.rig import Rig
from graphflow.testing.stand_ins import call_fake, is_error
from graphflow.testing.trace import Call
from graphflow.testing.virtual_time import virtual_clock

_TRIES = 4
_MAX_SHUFFLED = 8


class People:
    def __init__(self, rig: Rig, choices: Choices, on_violation: Callable[[Violation], None]) -> None:
        self._rig = rig
        self._choices = choices
        self._on_violation = on_violation

    async def answer(self, requests: Sequence[Request], recorder: Recorder) -> tuple[ControlEvent, str] | None:
        """An answer and the id of its request, or None if none was found that a guard lets through."""
        # Both machines have had the same records, so they list their open requests in the same order.
        executions = {recorder.calls[key]: each for key, each in recorder.machine.waiting.items()}
        asked = dict(zip(executions, requests, strict=True))
        call = self._first_of(sorted(asked, key=lambda each: each.label))
        request = asked.pop(call)
        if request.deadline and request.deadline.timestamp() <= virtual_clock():
            return Expired(), request.id
        call.is_generated = True
        for number in range(1, _TRIES + 1):
            event = await self._choose(call, request, f"{call.label} answer" + f" {number}" * (number > 1))
            try:
                executions[call].site.router.route(event)
            except OutputError:
                continue
            except Exception as error:
                if is_discard(error):
                    raise
                message = f"a guard after {call.node} raised {error!r} on the answer {event!r}"
                self._on_violation(Violation("exception", call.node, message, error))
                return None
            others = [each.deadline for each in asked.values() if each.deadline]
            if isinstance(event, Expired) and request.deadline and all(each > request.deadline for each in others):
                await asyncio.sleep(request.deadline.timestamp() - virtual_clock())
            return event, request.id
        return None

    def _first_of(self, calls: Sequence[Call]) -> Call:
        def lateness(call: Call) -> int:
            return self._choices.twist(f"{call.label} waits", lambda draw: pick(draw, (None, 1, 2))) or 0

        return min(calls[:_MAX_SHUFFLED], key=lateness) if len(calls) > 1 else calls[0]

    async def _choose(self, call: Call, request: Request, name: str) -> ControlEvent:
        rig, types = self._rig, request.event.answer_types()
        fake = rig.fakes.get(call.node, ...)

        def fitted(answer: Any) -> ControlEvent:
            try:
                return to_event(answer, types)
            except ValueError as error:
                raise CheckError(f"the fake of {call.node} gave an answer that does not fit: {error}") from None

        def choose(draw: Draw) -> Any:
            if fake is not ...:
                return outside_event(fitted(draw(fake)))
            kinds = [each for each in types if each is not Expired] * 2 + [Expired] * bool(request.deadline)
            return outside_event(draw(rig.events(self._choices.pick(draw, kinds, lambda kind: [kind.__name__]))))

        if is_error(fake):
            raise CheckError(f"the fake of {call.node} is an exception, but a wait cannot fail; give an answer")
        if fake is not ... and not isinstance(fake, SearchStrategy):
            return fitted(await call_fake(fake, {"request": request.event}, {}))
        event: ControlEvent = from_choice(self._choices.value(name, choose), types)
        return event
