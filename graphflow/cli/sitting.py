"""One command's use of a runner: it drives runs, asks when they wait, and says how they ended.

The event loop stands still while a person types. That is safe, because a run that waits holds no lease.
"""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from dataclasses import asdict
from typing import Any, Protocol, Self, TypeVar, Unpack

import typer

from graphflow.cli.asking import ask
from graphflow.cli.failures import CliError, Exit, describe, report
from graphflow.cli.inputs import read_answer
from graphflow.cli.interrupts import run_interruptibly
from graphflow.cli.options import OutputFlags, RunnerFlags
from graphflow.cli.progress import Progress
from graphflow.cli.results import command, note_requests, note_tolerated, output_text, result_json
from graphflow.cli.runners import make_runner, run_named
from graphflow.cli.terminal import as_json, console, count, note, say
from graphflow.engine.activation import Listener
from graphflow.engine.faults import RunLimitError
from graphflow.events import ControlEvent, Expired
from graphflow.runtime.errors import AnswerError, NotFound, RunError, SessionPaused, WrongUser
from graphflow.runtime.options import RunOptions
from graphflow.runtime.orders import new_id
from graphflow.runtime.requests import Request
from graphflow.runtime.result import RunResult

T = TypeVar("T")
_CODES = {"completed": Exit.DONE, "paused": Exit.PAUSED, "escalated": Exit.ESCALATED, "running": Exit.INTERRUPTED}


class Watcher(Protocol):
    def watching(self, run_id: str) -> AbstractContextManager[Listener | None]: ...

    def show_output(self, text: str) -> None: ...


class Sitting:
    def __init__(self, target: str, flags: RunnerFlags, output: OutputFlags, *, create: bool = True) -> None:
        if output.view and output.view.suffix.lower() not in (".html", ".htm"):
            raise CliError(
                f"--view writes a web page, so name it {output.view.stem}.html; `draw --run` has other formats"
            )
        self.runner = make_runner(target, create=create, **asdict(flags))
        self.output = output
        self.watcher: Watcher = Progress(self.runner, output.locale)
        self.ask: Callable[[Request], ControlEvent | None] | None = ask if _is_attended() and not output.json else None
        self._target, self._flags = target, flags
        self._loop = asyncio.Runner()
        self._error: RunError | None = None

    def __enter__(self) -> Self:
        try:
            self.wait(self.runner.open())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._loop:
            self.wait(self.runner.close())

    def wait(self, work: Coroutine[Any, Any, T], farewell: Callable[[], None] = lambda: None) -> T:
        # What nodes print would otherwise end up inside the JSON.
        with redirect_stdout(sys.stderr) if self.output.json else nullcontext():
            return run_interruptibly(self._loop, work, farewell)

    def start(self, event: ControlEvent, **given: Unpack[RunOptions]) -> RunResult:
        """A run that failed or was interrupted is returned too, for `conclude` to say so."""
        if (run_id := given.get("run_id")) is None:
            run_id = given["run_id"] = new_id()
        try:
            return self._drive(run_id, lambda listener: self.runner.run(event, listener=listener, **given))
        except WrongUser:
            raise CliError(f"the session {given.get('session')!r} belongs to another user; pass its --user") from None
        except SessionPaused as paused:
            raise CliError(
                f"the session {given.get('session')!r} waits for an answer. Give it, or drop that run:\n"
                f"  {self.command('resume', paused.run_id)}\n  {self.command('cancel', paused.run_id)}"
            ) from None

    def resume(self, run_id: str, text: str | None = None, request: str | None = None) -> RunResult:
        answer: Any = text
        chosen: list[Request] = []
        if text is not None:
            requests = self.wait(self.runner.result(run_id)).requests
            chosen = [each for each in requests if request in (None, each.id)]
            if len(chosen) > 1:
                note_requests(chosen, self._target, self._flags)
                raise CliError(f"the run has {count(len(chosen), 'open request')}; say which, with --request")
            if chosen:
                answer, request = read_answer(text, chosen[0].event.answer_types()), chosen[0].id
        try:
            return self._go_on(run_id, answer, request)
        except AnswerError as error:
            if any(map(_is_overdue, chosen)):
                raise CliError(f"{error}:\n  {self.command('resume', run_id)}") from None
            raise

    def send(self, text: str, session: str, key: str | None) -> Exit:
        event = read_answer(text, self.runner.answer_types())
        self._error = None
        try:
            result = self.wait(self.runner.send(event, session=session, key=key))
        except RunError as error:
            self._error, result = error, error.result
        if result is not None:
            self.ask = None
            code = self.conclude(result)
            return Exit.DONE if code is Exit.PAUSED else code
        if self.output.json:
            say(as_json({"status": "kept", "session_id": session}))
        known = self.wait(self.runner.store.session(self.runner.app, session))
        about = f"The session {session!r}{'' if known else ', which has no run yet,'}"
        unless = ", unless its key was used before" if key else ""
        note(f"{about} keeps this {type(event).__name__} until a run asks for one{unless}.")
        return Exit.DONE

    def cancel(self, run_id: str) -> None:
        self.wait(self.runner.cancel(run_id))
        _, run = self.wait(self.runner.conductor.locate(run_id))
        if run.status != "cancelled":
            raise CliError(f"the run {run_id} had ended already, as {run.status}")
        say(f"The run {run_id} is cancelled.")

    def find_run(self, name: str | None) -> str:
        return self.wait(self._find_run(name))

    def conclude(self, result: RunResult) -> Exit:
        """Ask for what the run waits for, if there is someone to ask. Then print how it ended, and how to go on."""
        while result.status == "paused" and self.ask and (answered := self._answer(result)):
            result = answered
        error = self._error if result.status in ("failed", "cancelled") else None
        if self.output.json:
            say(as_json(result_json(result, str(error) if error else None)))
        elif result.status == "escalated":
            note(("Escalated: ", "bold yellow"), result.text or "no reason was given")
        elif text := output_text(result):
            self.watcher.show_output(text)
        note_tolerated(result)
        if error:
            report(error)
        self._note_way_on(result)
        self._write_view(result)
        return _CODES.get(result.status, Exit.FAILED)

    def command(self, verb: str, *arguments: str) -> str:
        return command(verb, self._target, self._flags, *arguments)

    def _answer(self, result: RunResult) -> RunResult | None:
        for request in _in_call_order(result):
            while self.ask and not _is_overdue(request):
                if (answer := self.ask(request)) is None:
                    break
                try:
                    return self._go_on(result.run_id, answer, request.id)
                except AnswerError as error:
                    note((f"  {error}", "red"))
                    now = self.wait(self.runner.result(result.run_id))
                    if request not in now.requests:
                        return self._go_on(result.run_id)
            if _is_overdue(request):
                return self._go_on(result.run_id)
            if request.event.answer_types() != (Expired,):
                break
        return None

    def _go_on(self, run_id: str, answer: Any = None, request: str | None = None) -> RunResult:
        return self._drive(
            run_id, lambda listener: self.runner.resume(run_id, answer, request=request, listener=listener)
        )

    def _drive(self, run_id: str, begin: Callable[[Listener | None], Coroutine[Any, Any, RunResult]]) -> RunResult:
        def farewell() -> None:
            # The signal may have come in the middle of a write, so this goes past Python's buffers.
            if sys.__stderr__ and sys.__stderr__.isatty():
                os.write(2, b"\x1b[?25h")
            os.write(2, os.fsencode(f"\nInterrupted. {self._how_to_resume(run_id)}\n"))

        try:
            with self.watcher.watching(run_id) as listener:
                return self.wait(begin(listener), farewell)
        except RunError as error:
            self._error = error
            return error.result
        except SystemExit as error:  # Its code may be 0, which would pass for a run that is done.
            raise CliError(f"a node ended the process: {describe(error)}\n{self._how_to_resume(run_id)}") from error
        except KeyboardInterrupt:
            with suppress(NotFound):
                return self.wait(self.runner.result(run_id))
            note("Interrupted before the run began.")
            raise typer.Exit(Exit.INTERRUPTED) from None

    def _how_to_resume(self, run_id: str) -> str:
        if self.runner.store.keeps_objects:
            return "The store is in memory, so the run cannot be resumed."
        return f"To go on from where it stopped:\n  {self.command('resume', run_id)}"

    def _note_way_on(self, result: RunResult) -> None:
        if result.status == "running":
            note(("\n" * console().is_terminal + "Interrupted. ", "bold yellow"), self._how_to_resume(result.run_id))
        elif result.status == "failed" and not self.runner.store.keeps_objects:
            is_limit = self._error is not None and isinstance(self._error.__cause__, RunLimitError)
            first = "Raise the limit with its option, or lift it with 0. " if is_limit else ""
            note((first + self._how_to_resume(result.run_id), "dim"))
        elif result.status == "paused" and self.runner.store.keeps_objects:
            note(("Paused: ", "bold yellow"), "the run waits for an answer. ", self._how_to_resume(result.run_id))
        elif result.status == "paused":
            note(("Paused: ", "bold yellow"), "the run waits for an answer, and needs no process meanwhile.")
            note_requests(result.requests, self._target, self._flags)

    def _write_view(self, result: RunResult) -> None:
        if path := self.output.view:
            from graphflow.visualize import export

            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                export(self.runner.graph, path, run=result, locale=self.output.locale)
            except OSError as error:
                raise CliError(f"{path} cannot be written: {error.strerror}") from None
            note((f"The run's viewer is in {path}", "dim"))

    async def _find_run(self, name: str | None) -> str:
        app = self.runner.app
        if name is None:
            runs = await self.runner.unfinished()
            if len(runs) == 1:
                return runs[0].id
            listed = "".join(f"\n  {self.command('resume', run.id)}  # {run.status}" for run in runs[:20])
            raise CliError(f"{app} has {count(len(runs), 'run')} that can go on{'. Say which:' * bool(runs)}{listed}")
        return await run_named(self.runner, name)


def _is_attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _in_call_order(result: RunResult) -> list[Request]:
    """Confirmations open in any order, and piped answers must meet the calls that they were meant for."""
    if len(result.requests) < 2:
        return result.requests
    from graphflow.agents.events import ToolCallEvent

    places = {each.call_id: place for place, each in enumerate(result.events) if isinstance(each, ToolCallEvent)}
    return sorted(result.requests, key=lambda request: places.get(getattr(request.event, "call_id", ""), -1))


def _is_overdue(request: Request) -> bool:
    return request.deadline is not None and request.deadline.timestamp() <= time.time()
