"""Makes the store and the runner that a command line asks for."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from graphflow.cli.failures import CliError
from graphflow.cli.targets import load_env, load_target
from graphflow.runtime.runner import Runner
from graphflow.stores import Store, open_store

T = TypeVar("T")
DEFAULT_FILE = Path(".graphflow/runs.db")
STORE_VARIABLE = "GRAPHFLOW_STORE"


def store_url(given: str | None, *, create: bool = True) -> str:
    """`--store`, else the environment's, else the default file. Without `create`, looking leaves no file behind."""
    if url := given or os.environ.get(STORE_VARIABLE):
        file = url.removeprefix("sqlite:///").partition("?")[0]
        if not create and url.startswith("sqlite:///") and not os.path.exists(file):
            raise CliError(f"there is no store at {file}")
        return url
    if not DEFAULT_FILE.exists():
        if not create:
            return "memory://"
        try:
            DEFAULT_FILE.parent.mkdir(exist_ok=True)
            # Runs hold what users wrote, which does not belong in a repository.
            DEFAULT_FILE.with_name(".gitignore").write_text("*\n")
        except OSError as error:
            raise CliError(
                f"{DEFAULT_FILE.parent} cannot be made here ({error.strerror}). Pass --store URL, or --store memory://."
            ) from None
    return f"sqlite:///{DEFAULT_FILE.absolute()}"


def with_store(given: str | None, work: Callable[[Store], Awaitable[T]]) -> T:
    """For commands that need no flow."""
    load_env()
    store = open_store(store_url(given, create=False))
    return _then_close(store, work)


def with_runner(runner: Runner, work: Callable[[Runner], Awaitable[T]]) -> T:
    return _then_close(runner, work)


async def run_named(runner: Runner, name: str) -> str:
    """The id of that run, or else of that session's latest."""
    store, app = runner.store, runner.app
    if await store.run(app, name):
        return name
    if (session := await store.session(app, name)) and session.run:
        return session.run
    raise CliError(f"{app} has no run or session {name!r} in this store. `graphflow sessions list` shows them.")


def _then_close(thing: Any, work: Callable[[Any], Awaitable[T]]) -> T:
    async def call() -> T:
        try:
            return await work(thing)
        finally:
            await thing.close()

    return asyncio.run(call())


def make_runner(
    target: str, store: str | None = None, *, config: Path | None = None, create: bool = True, **given: Any
) -> Runner:
    """`given` are `Runner`'s options as the command line has them: None if left out, and 0 for no limit."""
    flow, own = load_target(target)
    options: Any = {**own, **{name: value or None for name, value in given.items() if value is not None}}
    if config is not None:
        held = options.get("config") or []
        options["config"] = [*held, config] if isinstance(held, list | tuple) else [held, config]
    if store or os.environ.get(STORE_VARIABLE) or "store" not in options:
        options["store"] = store_url(store, create=create)
    return Runner(flow, **options)
