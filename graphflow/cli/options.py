"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


Target = Annotated[str, argument("TARGET", "An agent's folder, a .py file, file.py:name or module:name.")]
StoreUrl = Annotated[
    str | None,
    option(
        "URL",
        "Where runs are kept: sqlite:///, postgresql://, valkey:// or memory://. "
        "By default $GRAPHFLOW_STORE, or else .graphflow/runs.db.",
        "--store",
    ),
]
App = Annotated[str | None, option("NAME", "The application's name in the store; by default the flow's.", "--app")]
Session = Annotated[str | None, option("ID", "The session, which keeps history and state between runs.", "--session")]
User = Annotated[str | None, option("ID", "Whose session it is.", "--user")]
Model = Annotated[str | None, option("NAME", "Use this model in place of the flow's own.", "--model")]
Config = Annotated[Path | None, option("FILE", "Settings for the flow's config, in YAML, JSON or TOML.", "--config")]
Profile = Annotated[str | None, option("NAME", "Run with a saved config profile.", "--profile")]
Locale = Annotated[str | None, option("TAG", "The language of texts and labels, such as de or fr-CH.", "--locale")]
View = Annotated[Path | None, option("FILE", "Write the run's viewer to this .html file, also if it fails.", "--view")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _limit(metavar: str, help: str, name: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help} 0 lifts the limit.", min=0, show_default=False)


MaxSteps = Annotated[int | None, _limit("N", "Steps along one chain of causes (10,000).", "--max-steps")]
MaxModelCalls = Annotated[int | None, _limit("N", "Model calls along one chain of causes (500).", "--max-model-calls")]
MaxLive = Annotated[int | None, _limit("N", "Work that is waiting to run (1,000,000).", "--max-live")]
MaxConcurrentModelCalls = Annotated[
    int | None, _limit("N", "Model calls of a run at once (16).", "--max-concurrent-model-calls")
]
Timeout = Annotated[float | None, _limit("SECONDS", "The time that a run may take, less its waits.", "--timeout")]


@dataclass(frozen=True)
class RunnerFlags:
    """What a `Runner` is made with. A command takes them all with one parameter of this type."""

    store: StoreUrl = None
    app: App = None
    model: Model = None
    config: Config = None
    max_steps: MaxSteps = None
    max_model_calls: MaxModelCalls = None
    max_live: MaxLive = None
    max_concurrent_model_calls: MaxConcurrentModelCalls = None
    timeout: Timeout = None


@dataclass(frozen=True)
class OutputFlags:
    json: Json = False
    view: View = None
    locale: Locale = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a dataclass into its fields, since Typer reads only a flat signature."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    flat = [
        member.replace(kind=member.KEYWORD_ONLY)
        for name, each in parameters.items()
        for member in (inspect.signature(groups[name]).parameters.values() if name in groups else [each])
    ]

    def call(**given: Any) -> None:
        made = {name: group(*(given.pop(each.name) for each in fields(group))) for name, group in groups.items()}
        command(**given, **made)

    vars(call)["__signature__"] = inspect.Signature(flat)
    call.__annotations__ = {each.name: each.annotation for each in flat}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call
