"""Makes the store and the runner that a command line asks for."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from graphflow.cli.failures import CliError
from graphflow.cli.targets import load_target
from graphflow.runtime.runner import Runner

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
