"""`check`: compile a flow without running it, and say what was found."""

from typing import TYPE_CHECKING, Annotated

import typer

from graphflow.cli import options
from graphflow.cli.options import option

if TYPE_CHECKING:
    from graphflow.graph.model import Graph


def check(
    target: options.Target,
    explain: Annotated[bool, typer.Option("--explain", help="Say in words how each join is matched.")] = False,
    store: Annotated[
        str | None, option("URL", "Also list this store's unfinished runs that could not be resumed.", "--store")
    ] = None,
    app: options.App = None,
    config: options.Config = None,
) -> None:
    """Compile a flow and report every problem, without running it."""
    from graphflow.cli.failures import CliError
    from graphflow.cli.runners import make_runner, with_runner
    from graphflow.cli.targets import load_flow
    from graphflow.cli.terminal import count, note, say
    from graphflow.graph.compiler import compile
    from graphflow.models import ModelError
    from graphflow.resources.binding import MissingResource
    from graphflow.resources.needed_models import check_models
    from graphflow.runtime.runner import Runner

    graph = compile(load_flow(target))
    nodes = [node for _, node, _ in graph.walk() if not node.plumbing]
    joins = sum(node.is_join for node in nodes)
    try:
        runner = make_runner(target, store or "memory://", app=app, config=config, create=False)
        if runner.supplies.model is None:
            check_models(graph)
    except ModelError as error:
        note(("Warning: ", "bold yellow"), f"`graphflow run` would need --model:\n{error}")
    except MissingResource as error:
        if store:
            raise
        # The program that runs the flow may well pass them.
        note(("Warning: ", "bold yellow"), f"`graphflow run` would need these in runner_options:\n{error}")
    say(f"{graph.name} compiles: {count(len(nodes), 'node')}, {count(joins, 'join')}.")
    if explain:
        _explain(graph)
    if store:

        async def look(runner: Runner) -> tuple[int, dict[str, str]]:
            return len(await runner.unfinished()), await runner.stranded()

        unfinished, stranded = with_runner(runner, look)
        for reason in stranded.values():
            say(f"  {reason}")
        if stranded:
            raise CliError(f"{len(stranded):,} of {count(unfinished, 'unfinished run')} could not be resumed.")
        say(f"The store has {count(unfinished, 'unfinished run')}{', which can go on' * bool(unfinished)}.")


def _explain(graph: "Graph") -> None:
    from graphflow.cli.terminal import say
    from graphflow.graph.model import START

    for each in graph.graphs():
        for root, region in each.regions.items():
            joins = region.joins.explain() if region.joins and not region.only_stands_in else {}
            lines = [f"  {name}: {how}" for name, how in joins.items() if not each.nodes[name].plumbing]
            if lines:
                say("\n".join([each.name if root == START else f"{each.name}, after {root} has recovered", *lines]))
