"""`profiles`: save, list, show and delete a flow's named config profiles."""

from pathlib import Path
from typing import Annotated, Any

import typer

from graphflow.cli import options
from graphflow.cli.failures import CliError
from graphflow.cli.options import argument, option

commands = typer.Typer(help="Save and list named config profiles.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, argument("NAME", "The profile's name.")]


@commands.command()
def save(
    target: options.Target,
    name: Name,
    file: Annotated[Path | None, argument("FILE", "Its values, in YAML, JSON or TOML.")] = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "One value, such as summary.length=200. May be repeated.", "--set")
    ] = None,
    store: options.StoreUrl = None,
    app: options.App = None,
    config: options.Config = None,
) -> None:
    """Create or replace a profile. It is checked against the flow's config, and holds no secrets."""
    from graphflow.cli.runners import make_runner, with_runner
    from graphflow.cli.terminal import as_json, note, say
    from graphflow.resources.files import read_mapping

    if file is None and not settings:
        raise typer.BadParameter("give the profile's values in a file, or with --set KEY=VALUE", param_hint="FILE")
    values = read_mapping(file) if file else {}
    for setting in settings or ():
        _put(values, setting)
    runner = make_runner(target, store, app=app, config=config)

    async def replace(_: object) -> tuple[Any, Any]:
        return (await runner.profiles.list()).get(name), await runner.profiles.save(name, values)

    old, saved = with_runner(runner, replace)
    say(f"Saved {name}: {as_json(saved)}")
    if old and old != saved:
        note((f"It replaces {as_json(old)}", "yellow"))


@commands.command("list")
def list_profiles(
    target: options.Target,
    store: options.StoreUrl = None,
    app: options.App = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """List the profiles, each with the values that it sets."""
    from graphflow.cli.runners import make_runner, with_runner
    from graphflow.cli.terminal import as_json, note, one_line, say, say_table

    runner = make_runner(target, store, app=app, config=config, create=False)
    saved = with_runner(runner, lambda _: runner.profiles.list())
    if json:
        say(as_json(saved))
    elif saved:
        say_table(("PROFILE", "VALUES"), ((name, one_line(as_json(values))) for name, values in saved.items()))
    else:
        note(f"{runner.app} has no profiles in this store.")


@commands.command()
def show(
    target: options.Target,
    name: Annotated[str | None, argument("NAME", "The profile's name; with none, the flow's own config.")] = None,
    store: options.StoreUrl = None,
    app: options.App = None,
    config: options.Config = None,
) -> None:
    """Print, as JSON, every value that a run with the profile would have, but for secrets."""
    from graphflow.cli.runners import make_runner, with_runner
    from graphflow.cli.terminal import as_json, say

    runner = make_runner(target, store, app=app, config=config, create=False)
    say(as_json(with_runner(runner, lambda _: runner.profiles.values(name)), indent=2))


@commands.command()
def delete(
    target: options.Target,
    name: Name,
    store: options.StoreUrl = None,
    app: options.App = None,
    config: options.Config = None,
) -> None:
    """Delete a profile. Runs that began with it keep their values."""
    from graphflow.cli.runners import make_runner, with_runner
    from graphflow.cli.terminal import say

    runner = make_runner(target, store, app=app, config=config, create=False)
    with_runner(runner, lambda _: runner.profiles.delete(name))
    say(f"Deleted {name}.")


def _put(values: dict[str, Any], setting: str) -> None:
    from graphflow.resources.yaml_text import Bare, load_yaml

    key, is_pair, text = setting.partition("=")
    *outer, last = key.strip().split(".")
    for step in outer:
        values = values.setdefault(step, {})
        if not isinstance(values, dict):
            raise CliError(f"--set {key}: {step} has been given a single value, so it has no fields")
    if not is_pair:
        raise CliError(f"--set takes KEY=VALUE, and {key!r} has no =")
    try:
        values[last] = load_yaml(text) if text.startswith(("[", "{")) else Bare(text)
    except ValueError as error:
        raise CliError(f"--set {key}: {error}") from None
