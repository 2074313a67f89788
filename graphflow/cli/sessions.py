"""`sessions`: list, show, fork and prune what a store holds. None of them needs the flow."""

import re
import time
from typing import TYPE_CHECKING, Annotated

import typer

from graphflow.cli import options
from graphflow.cli.failures import CliError
from graphflow.cli.options import argument, option

if TYPE_CHECKING:
    from graphflow.engine.store import SessionInfo, Store

commands = typer.Typer(help="List, show, fork and prune stored sessions.", no_args_is_help=True, rich_markup_mode=None)

AnyApp = Annotated[str | None, option("NAME", "Only this application's, which is named after its flow.", "--app")]
Name = Annotated[str, argument("SESSION", "A session's id, or that of one of its runs.")]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@commands.command("list")
def list_sessions(
    store: options.StoreUrl = None,
    app: AnyApp = None,
    user: Annotated[str | None, option("ID", "Only this user's.", "--user")] = None,
    json: options.Json = False,
) -> None:
    """List sessions, the most recent first, each with its latest run."""
    from graphflow.cli.runners import with_store
    from graphflow.cli.session_views import say_sessions

    with_store(store, lambda opened: say_sessions(opened, app, user, json))


@commands.command()
def show(
    session: Name,
    store: options.StoreUrl = None,
    app: AnyApp = None,
    at: Annotated[int | None, option("N", "Show it as it was just after record N.", "--at")] = None,
    json: options.Json = False,
) -> None:
    """Show a session's runs, events, state and artifacts."""
    from graphflow.cli.runners import with_store
    from graphflow.cli.session_views import say_session
    from graphflow.runtime.sessions import read_session

    async def work(opened: "Store") -> None:
        info = await _find(opened, app, session)
        say_session(await read_session(opened, info.app, info.id), at, json)

    with_store(store, work)


@commands.command()
def fork(
    session: Name,
    into: Annotated[str, option("ID", "The new session's id.", "--into")],
    after: Annotated[
        str | None, option("RUN", "Copy up to the end of this run, and not the latest.", "--after")
    ] = None,
    store: options.StoreUrl = None,
    app: AnyApp = None,
) -> None:
    """Copy a session's history and state into a new one."""
    from graphflow.cli.runners import with_store
    from graphflow.cli.terminal import say
    from graphflow.runtime.sessions import fork_session

    async def work(opened: "Store") -> None:
        info = await _find(opened, app, session)
        run = after or (info.run if info.id == session else session)
        await fork_session(opened, info.app, info.id, run, into)
        say(f"{into} has the history and state of {info.id} up to the end of the run {run}.")

    with_store(store, work)


@commands.command()
def prune(
    older_than: Annotated[str, option("AGE", "Such as 30d, 12h or 15m.", "--older-than")],
    everything: Annotated[
        bool, typer.Option("--everything", help="Delete old sessions whole: state, artifacts and paused runs too.")
    ] = False,
    session: Annotated[str | None, option("ID", "Only this session.", "--session")] = None,
    store: options.StoreUrl = None,
    app: AnyApp = None,
) -> None:
    """Forget old runs. Session state, chat history, artifacts and paused runs stay."""
    from graphflow.cli.runners import with_store
    from graphflow.cli.terminal import count, say
    from graphflow.runtime.sessions import prune_session

    age = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", older_than.strip())
    if age is None:
        raise typer.BadParameter("give a number and one of s, m, h, d or w, as in 30d", param_hint="--older-than")
    before = time.time() - float(age[1]) * _SECONDS[age[2]]

    async def work(opened: "Store") -> None:
        chosen = await opened.sessions(app) if session is None else [await _find(opened, app, session)]
        gone = [await prune_session(opened, info, before, everything=everything) for info in chosen]
        say(f"Pruned {count(sum(gone), 'run')} from {count(sum(map(bool, gone)), 'session')}.")

    with_store(store, work)


async def _find(store: "Store", app: str | None, name: str) -> "SessionInfo":
    from graphflow.graph.text import suggestion

    sessions = await store.sessions(app)
    found = [each for each in sessions if each.id == name]
    for each in dict.fromkeys(each.app for each in sessions) if not found else ():
        if (run := await store.run(each, name)) and (info := await store.session(each, run.session)):
            found.append(info)
    if len(found) > 1:
        raise CliError(f"{name!r} is in several applications ({', '.join(each.app for each in found)}); pass --app")
    if not found:
        raise CliError(f"this store has no session {name!r}. {suggestion(name, (each.id for each in sessions[:1000]))}")
    return found[0]
