"""`new`: write an agent's folder from the template."""

import keyword
import shlex
import sys
from pathlib import Path
from typing import Annotated

from graphflow.cli.failures import CliError
from graphflow.cli.options import argument

TEMPLATE = Path(__file__).with_name("template")


def new(name: Annotated[Path, argument("NAME", "The agent's name, or a path that ends in it.")]) -> None:
    """Make a folder with a new agent in it."""
    from graphflow.cli.terminal import say

    agent = name.name
    if not (agent.isascii() and agent.isidentifier()):
        raise CliError(f"{agent!r} cannot name an agent. Use ASCII letters, digits and _, as in support_desk.")
    if keyword.iskeyword(agent) or agent == "user":
        owner = "for the person in a chat" if agent == "user" else "by Python"
        raise CliError(f"the name {agent!r} is reserved {owner}. Try {agent}_agent.")
    if agent in sys.stdlib_module_names or agent == "graphflow":
        raise CliError(f"a folder called {agent} would hide Python's module of that name. Try {agent}_agent.")
    try:
        if name.exists() and (not name.is_dir() or any(name.iterdir())):
            raise CliError(f"{name} exists already, and nothing was written.")
        name.mkdir(parents=True, exist_ok=True)
        for source in sorted(TEMPLATE.glob("*.template")):
            file = name / source.stem
            # The name is also the application's in a store, so two new agents must not share one.
            file.write_bytes(source.read_bytes().replace(b'name="root_agent"', f'name="{agent}"'.encode()))
            say(f"Wrote {file}")
    except OSError as error:
        raise CliError(f"{name} cannot be written: {error.strerror}") from None
    say(f"Chat with it: {shlex.join(['graphflow', 'run', str(name)])}")
