"""The list of commands.

A command is a plain function, and its docstring is its help. So that `--help` is quick, its module imports only Typer
and `options` at the top. It fails by raising any `GraphflowError`, and prints through `terminal`.
"""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from graphflow.cli import check, draw, new, profiles, run, serve, sessions, worker
from graphflow.cli.failures import Reporting

# Typer's Rich help would more than double the time that --help takes.
app = typer.Typer(
    cls=Reporting, rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False, no_args_is_help=True
)
app.command()(new.new)
app.command()(run.run)
app.command()(run.resume)
app.command()(run.send)
app.command()(run.cancel)
app.command()(check.check)
app.command()(draw.draw)
app.command()(serve.serve)
app.command()(worker.worker)
app.add_typer(sessions.commands, name="sessions")
app.add_typer(profiles.commands, name="profiles")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"graphflow {version('graphflow-agents')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def _graphflow(
    traceback: Annotated[bool, typer.Option("--traceback", help="Show an error's traceback.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Run, check and draw agent trees and step workflows.

    A TARGET is an agent's folder, a .py file, file.py:name or module:name.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # A service may start us with it closed.
    app(arguments, prog_name="graphflow")
