"""The chat that `run` holds when it is given no input. Each line, typed or piped, is one run of the same session."""

from __future__ import annotations

import sys
from typing import Unpack

from graphflow.cli.asking import read_line, show_request
from graphflow.cli.failures import CliError, Exit, report
from graphflow.cli.inputs import read_answer, with_locale
from graphflow.cli.sitting import Sitting
from graphflow.cli.terminal import note, show
from graphflow.cli.transcript import Transcript
from graphflow.events import ControlEvent
from graphflow.runtime.errors import AnswerError, InputError
from graphflow.runtime.inputs import check_id, offered, start_event
from graphflow.runtime.options import RunOptions
from graphflow.runtime.orders import new_id
from graphflow.runtime.requests import Request

_LEAVING = ("/exit", "/quit")


def chat(sitting: Sitting, **given: Unpack[RunOptions]) -> Exit:
    """At a terminal a failed turn is reported and the chat goes on. A script stops there, so that it can be resumed."""
    runner, is_typed = sitting.runner, sys.stdin.isatty()
    check_id("session", given.get("session"))
    session = given["session"] = given.get("session") or f"chat-{new_id()[:8]}"
    if not sitting.output.json:
        sitting.watcher = Transcript(runner.graph)
    if is_typed:
        note((f"Chat with {runner.graph.name}", "bold"), (f" (session {session}). /exit or Ctrl-D leaves.", "dim"))
    else:
        sitting.ask = _next_line_answers

    def turn(text: str) -> Exit:
        event = with_locale(start_event(runner.graph, text), sitting.output.locale)
        result = sitting.start(event, **given)
        given["state"] = None
        return sitting.conclude(result)

    code = None
    known = sitting.wait(runner.store.session(runner.app, session))
    if known and known.user != given.get("user"):
        raise CliError(f"the session {session!r} belongs to another user; pass its --user")
    latest = sitting.wait(runner.store.run(runner.app, known.run)) if known and known.run else None
    if latest and latest.status == "paused" and is_typed:
        code = sitting.conclude(sitting.resume(latest.id))
    elif not (known and known.seq) and getattr(runner.graph.meta.get("agent"), "greeting_prompt", None):
        code = turn("")
    while code not in (Exit.PAUSED, Exit.INTERRUPTED) and (is_typed or code is not Exit.FAILED):
        if (text := _next_message(echo=not is_typed and not sitting.output.json)) is None:
            break
        try:
            code = turn(text)
        except InputError as error:
            report(error)
            code = Exit.FAILED
    if code is None and not is_typed:
        raise CliError("there is no input. Give one after the target, or pipe in one message on each line.")
    if is_typed and code not in (None, Exit.PAUSED, Exit.INTERRUPTED) and not runner.store.keeps_objects:
        user = ["--user", name] if (name := given.get("user")) else []
        note((f"To go on with this chat: {sitting.command('run', '--session', session, *user)}", "dim"))
    return code or Exit.DONE


def _next_message(echo: bool) -> str | None:
    text = ""
    try:
        while not text.strip():
            text = read_line("you> ")
    except (EOFError, KeyboardInterrupt) as leaving:
        if sys.stdin.isatty():
            note()
        elif isinstance(leaving, KeyboardInterrupt):
            raise
        return None
    if echo:
        show("you> ", text)
    return None if text.strip() in _LEAVING else text


def _next_line_answers(request: Request) -> ControlEvent | None:
    """Only the very next line may answer. Reading on would take a later message for an approval."""
    if not offered(request.event.answer_types()):
        return None
    try:
        line = read_line("")
        answer = read_answer(line, request.event.answer_types())
    except EOFError:
        return None
    except AnswerError as error:
        report(error)
        return None
    show_request(request)
    note(f"  {line}")
    return answer
