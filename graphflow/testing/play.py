"""`Play`: one story, run once through a real `Runner`, turn by turn."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hypothesis.strategies import SearchStrategy
from pydantic_core import from_json

from graphflow.agents.stand_in import StandIn
from graphflow.engine.encoding import KINDS
from graphflow.engine.records import Failed, Finished, Record, Started
from graphflow.events import ControlEvent, DisplayEvent, Expired
from graphflow.runtime.errors import RunError
from graphflow.runtime.runner import Runner
from graphflow.testing import isolation, story
from graphflow.testing.answering import People
from graphflow.testing.calling import Caller
from graphflow.testing.choices import (
    Choices,
    Draw,
    EdgeName,
    Interrupted,
    chance,
    from_choice,
    pick,
)
from graphflow.testing.comparing import Ending
from graphflow.testing.crashing import CrashingStore
from graphflow.testing.errors import NetworkBlocked, Violation, is_discard
from graphflow.testing.faked_models import models_for
from graphflow.testing.invariants import judge
from graphflow.testing.recorder import Labels, Recorder
from graphflow.testing.rig import Rig
from graphflow.testing.stand_ins import GeneratedTools, current
from graphflow.testing.trace import Call, Trace
from graphflow.testing.verdicts import Judge
from graphflow.testing.virtual_time import virtual_clock

_MAX_ANSWERS = 24
"""In one turn, beside those that were open at once. Generated people need not ever be content."""
_MOMENTS = {"start": "the start", "resume": "the resume", "end": "the end"}


class Play:
    """Plain by default. A `disturbed` play of the same choices has delays and crashes too."""

    violation: Violation | None = None
    is_concurrent = False
    longest_chain = 0

    def __init__(self, rig: Rig, choices: Choices, labels: Labels, disturbed: bool = False) -> None:
        self.resources = rig.resources()
        self.trace = Trace(rig.graph, self.resources)
        self.endings: list[Ending] = []
        self.commits: list[str] = []
        """The places at which it could crash."""
        self.edges: list[EdgeName] = []
        self.exercised: set[int] = set()
        self.taken_errors: list[Call] = []
        """Failures of real code that a handler took, or that were tolerated."""
        self.depths: dict[str, int] = {}
        """For each node, how many choices had been made when it first finished."""
        self._rig = rig
        self._choices = choices
        self._labels = labels
        self._error: Exception | None = None
        self._crashes: list[str] = list(choices.made.get("crashes", ())) if disturbed else []
        self._caller = Caller(rig, choices, self.trace, disturbed, self._stop)
        self._people = People(rig, choices, self._on_bad_guard)
        self._store = CrashingStore(self._dies_at)
        # Ids are new for each play, so that a fake which remembers idempotency keys is not confused.
        self._session = os.urandom(8).hex()
        self._starts: list[Any] = []
        self._task: asyncio.Task[Any] | None = None

    def run(self, turns: int) -> Play:
        loop = self._rig.loop
        loop.on_idle = self._caller.pacer.on_idle
        try:
            self._rig.run(self._main(turns))
        finally:
            loop.on_idle = None
        if error := self._choices.interruption or self._error:
            raise error
        self.trace.choices = self._choices.made
        return self

    async def _main(self, turns: int) -> None:
        if not self._rig.options.get("allow_network"):
            isolation.on_network.set(self._refuse_network)
        others = asyncio.all_tasks()
        self._task = asyncio.create_task(self._turns(turns))
        await asyncio.wait([self._task])
        if strays := asyncio.all_tasks() - others if not self._rig.real_tools else None:
            for task in strays:
                task.cancel()
            await asyncio.wait(strays, timeout=1)
        with suppress(asyncio.CancelledError, Interrupted):
            self._task.result()

    async def _turns(self, turns: int) -> None:
        self._runner = self._new_runner()
        for turn in range(1, turns + 1):
            recorder = self._caller.recorder = Recorder(
                self._rig.layout, self.trace, self._labels, turn, self._rig.is_telling
            )
            self._judge = Judge(self._caller.faults.is_own, self._rig.allowed)
            self._caller.had_fault = self._is_open = False
            self._run_id = f"{self._session}-{turn}"
            try:
                await self._turn(turn)
            finally:
                recorder.close()
                self.edges += recorder.edges
                self.is_concurrent |= recorder.is_concurrent
                self.longest_chain = max(self.longest_chain, recorder.longest_chain)
                if len(self.trace.runs) < turn and await self._store.run(self._runner.app, self._run_id):
                    self.trace.runs.append(await self._runner.result(self._run_id))
            if self._is_stopped:
                return
            is_open = self._is_open or (recorder.cut_work and self._judge.had_final_failure)
            is_done = self.trace.status in ("completed", "escalated")
            self.endings.append(Ending(self.trace.result, recorder.cut_work, is_open or not is_done))
            self.violation = judge(self._rig.invariants, self.trace, self.exercised)
            if self.violation:
                return

    async def _turn(self, turn: int) -> None:
        event = self._start(turn)
        state = self._initial_state() if turn == 1 else None
        user = self._rig.options.get("user", "user")
        answered: tuple[ControlEvent, str] | None = None
        answers = most_open = resumes = 0
        while not self._is_stopped:
            try:
                if answered:
                    result = await self._runner.resume(
                        self._run_id, answered[0], request=answered[1], listener=self._hear
                    )
                else:  # with a run_id, this also resumes
                    result = await self._runner.run(
                        event,
                        listener=self._hear,
                        session=self._session,
                        user=user,
                        run_id=self._run_id,
                        state=state,
                        if_paused="cancel",
                    )
            except Exception as error:
                answered = None
                if self._store.is_down:
                    self._restart()
                    continue
                if not isinstance(error, RunError):
                    raise
                result = error.result
                if self._has_failed(error) and not resumes and self._resumes_after_failure(turn):
                    resumes += 1
                    continue
            most_open = max(most_open, len(result.requests))
            if result.status != "paused" or answers >= _MAX_ANSWERS + most_open:
                break
            answers += 1
            self._forget()
            answered = await self._people.answer(result.requests, self._caller.recorder)
            if not answered:
                break
        else:
            return
        self.trace.runs.append(result)

    @property
    def _is_stopped(self) -> bool:
        return bool(self.violation or self._error or self._choices.interruption)

    def _stop(self, reason: Violation | Exception) -> None:
        if not self._is_stopped:
            if isinstance(reason, Exception):
                self._error = reason
            else:
                self.violation = reason
        if self._task:
            self._task.cancel()

    def _on_bad_guard(self, violation: Violation) -> None:
        self.violation = violation

    def _new_runner(self) -> Runner:
        rig, choices = self._rig, self._choices
        options: Any = {
            **rig.runner_options,
            "model": models_for(rig, choices, self._labels, self._caller.faults),
            "resources": {StandIn: GeneratedTools(rig, choices), **self.resources},
            "max_steps": rig.max_steps,
        }
        runner = Runner(rig.graph, store=self._store, clock=virtual_clock, intercept=self._caller, **options)
        runner.conductor.poll = None  # an hour's sleep would cost thousands of looks at an empty inbox
        return runner

    def _start(self, turn: int) -> ControlEvent:
        graph = self._rig.graph

        def choose(draw: Draw) -> Any:
            if self._starts and chance(draw, 1, 3):
                return pick(draw, self._starts)
            return self._rig.start_choice(draw(self._rig.inputs))

        self._starts.append(self._choices.value(f"{turn}:start", choose))
        event: ControlEvent = from_choice(self._starts[-1], graph.start_events)
        return event

    def _initial_state(self) -> Mapping[str, Any] | None:
        given = self._rig.options.get("state")
        state: Any = (
            self._choices.value("state", lambda draw: draw(given)) if isinstance(given, SearchStrategy) else given
        )
        return state or None

    def _has_failed(self, error: RunError) -> bool:
        """Judge a failed run. True if an injected fault ended it, so that it can be resumed."""
        self._judge.had_fault = self._caller.had_fault
        # An exception does not outlive a crash, but the recorder still has it.
        failure = self._caller.recorder.machine.failure
        cause = error.__cause__ or (failure and failure.record.error) or error
        calls = [each for each in self.trace.executions if each.turn == self._caller.recorder.turn]
        if not self._is_stopped:
            self.violation = self._judge.of_run(error, cause, calls)
            if self.violation and self.violation.kind == "stall":
                self.trace.happenings.append("Nothing is left to do, and nothing has stopped the run.")
            elif self.violation and self.violation.kind == "limit":
                story.cut_loop(self.trace.happenings, len(calls))
        self._is_open = True
        return not self._is_stopped and self._caller.faults.is_own(cause)

    def _resumes_after_failure(self, turn: int) -> bool:
        if resumes := self._choices.twist(f"{turn}:resumed after failure", lambda draw: chance(draw, 2, 3) or None):
            self.trace.happenings.append("The run fails, and is resumed.")
            self._forget()
        return bool(resumes)

    def _hear(self, _: int, record: Record | DisplayEvent) -> None:
        if isinstance(record, DisplayEvent) or self._store.is_down or self._is_stopped:
            return
        try:
            self._follow(record)
        except Exception as error:  # a runner would only log a listener's failure
            self._stop(error)

    def _follow(self, record: Record) -> None:
        recorder = self._caller.recorder
        if not recorder.machine.position and not isinstance(record, Started):
            return
        if isinstance(record, Failed) and record.error and is_discard(record.error):
            raise record.error
        call = recorder.follow(record)
        self._caller.pacer.note_progress()
        self.commits.append(self._place(KINDS[type(record)], call))
        if call and isinstance(record, Finished):
            self.depths.setdefault(call.node, self._choices.count)
            self._is_open |= isinstance(call.result, Expired) and not call.is_generated
        elif call and isinstance(record, Failed) and record.verdict != "retry" and record.error:
            self._judge.had_fault = self._caller.had_fault
            if violation := self._judge.of_failure(call, record.error):
                self._stop(violation)
            elif not recorder.machine.failure and not self._judge.excuses(record.error):
                self.taken_errors.append(call)

    def _place(self, kind: str, call: Call | None) -> str:
        if call is None:
            return f"{self._caller.recorder.turn}:({kind})"
        return call.label if kind == "done" else f"{call.label} ({kind})"

    def _dies_at(self, payload: bytes) -> bool:
        if not self._crashes:
            return False
        body = from_json(payload)
        call = self._caller.recorder.calls.get(tuple(body["key"])) if "key" in body else None
        if (place := self._place(body["is"], call)) not in self._crashes or body.get("status") == "cancelled":
            return False
        self._crashes.remove(place)
        self.trace.crashes += 1
        if call is None:
            lost = f"just before {_MOMENTS[body['is']]} of the run is recorded"
        else:
            lost = f"after {call.node} has {'run' if call.attempts else 'its answer'}, and before that is recorded"
            call.notes.clear()
        self.trace.happenings.append(f"The process crashes {lost}. Another one resumes the run.")
        return True

    def _restart(self) -> None:
        self._store.restart()
        self._forget()
        self._runner = self._new_runner()

    def _forget(self) -> None:
        if restart := self._rig.options.get("restart"):
            restart(self.resources)

    def _refuse_network(self, address: str) -> None:
        attempt = current.get(None)
        name = attempt.call.node if attempt else "the flow"
        error = NetworkBlocked(
            f"{name} tried to reach {address}. Steps and callbacks run for real under check, but stay off the network: "
            f'give it a stand-in with fakes={{"{name}": ...}} or a fake resource, or pass allow_network=True.'
        )
        self._error = self._error or error
        raise error
