"""Turns whatever a command raises into a message and an exit code, with a traceback only if one is asked for."""

import os
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from graphflow.errors import GraphflowError

_TRACEBACK = "--traceback"


class CliError(GraphflowError):
    """A command cannot do what it was asked."""


class Exit(IntEnum):
    """Typer uses 2 for a wrong command line."""

    DONE = 0
    FAILED = 1
    PAUSED = 3
    ESCALATED = 4
    INTERRUPTED = 130


class Reporting(TyperGroup):
    shows_tracebacks = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`--traceback` may stand anywhere, since people add it to the end of the command that failed."""
        end = args.index("--") if "--" in args else len(args)
        Reporting.shows_tracebacks = _TRACEBACK in args[:end] or os.environ.get("GRAPHFLOW_TRACEBACK") == "1"
        return super().parse_args(ctx, [each for each in args[:end] if each != _TRACEBACK] + args[end:])

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(error, BrokenPipeError) or type(error).__module__.startswith(("typer.", "click.")):
                raise
            report(error)
            raise typer.Exit(Exit.FAILED) from None


def report(error: BaseException) -> None:
    import traceback

    from graphflow.cli.terminal import note

    if Reporting.shows_tracebacks:
        note("".join(traceback.format_exception(error)))
    if isinstance(error, GraphflowError):
        note(("Error: ", "bold red"), str(error))
    else:
        note(("Error: ", "bold red"), describe(error))
        if not Reporting.shows_tracebacks:
            note((f"Add {_TRACEBACK} to see how it came about.", "dim"))


def describe(error: BaseException) -> str:
    """An error that was not written for the user, with the line of their code that it came from."""
    from graphflow.graph.problems import Source
    from graphflow.runtime.outcome import raised_at

    place, message = raised_at(error), str(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        place, message = Source(error.filename, error.lineno), error.msg
    cause = f"{type(error).__name__}: {message}".removesuffix(": ")
    return f"{place}: {cause}" if place else cause
