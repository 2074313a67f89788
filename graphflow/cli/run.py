"""The commands that move a run on: `run`, `resume`, `send` and `cancel`."""

from typing import Annotated

import typer

from graphflow.cli import options
from graphflow.cli.options import OutputFlags, RunnerFlags, argument, grouped, option


@grouped
def run(
    target: options.Target,
    input: Annotated[
        str | None, argument("INPUT", "Text, or JSON for a custom start event; - reads it from standard input.")
    ] = None,
    *,
    session: options.Session = None,
    user: options.User = None,
    profile: options.Profile = None,
    state: Annotated[str | None, option("JSON", "Values to put in the session's state first.", "--state")] = None,
    run_id: Annotated[str | None, option("ID", "Name the run, so that it is done only once.", "--run-id")] = None,
    output: OutputFlags,
    flags: RunnerFlags,
) -> None:
    """Run a flow on an input, or chat with it if there is none.

    The exit code is 0 if the run completed, 1 if it failed, 3 if it waits for an answer, 4 if it escalated and 130 if
    it was interrupted.
    """
    from graphflow.cli.chat import chat
    from graphflow.cli.inputs import read_argument, read_object, start_input
    from graphflow.cli.sitting import Sitting
    from graphflow.runtime.inputs import takes_text

    with Sitting(target, flags, output) as sitting:
        graph = sitting.runner.graph
        values = None if state is None else read_object(state, "--state")
        if input is None and takes_text(graph):
            if run_id is not None:
                raise typer.BadParameter("it names one run, so it needs an INPUT", param_hint="--run-id")
            raise typer.Exit(chat(sitting, session=session, user=user, profile=profile, state=values))
        event = start_input(graph, read_argument(input), output.locale)
        result = sitting.start(event, session=session, user=user, profile=profile, state=values, run_id=run_id)
        raise typer.Exit(sitting.conclude(result))


@grouped
def resume(
    target: options.Target,
    run: Annotated[
        str | None, argument("RUN", "A run's id, or its session's; not needed if only one can go on.")
    ] = None,
    answer: Annotated[
        str | None, argument("ANSWER", "JSON, or the value of the answer's one field, such as yes.")
    ] = None,
    *,
    request: Annotated[str | None, option("ID", "Which request the answer is for, of several.", "--request")] = None,
    output: OutputFlags,
    flags: RunnerFlags,
) -> None:
    """Go on with a run that waits, failed or was interrupted.

    No node that has finished runs again. A deadline that has passed is delivered.
    """
    from graphflow.cli.inputs import read_argument
    from graphflow.cli.sitting import Sitting

    with Sitting(target, flags, output, create=False) as sitting:
        raise typer.Exit(sitting.conclude(sitting.resume(sitting.find_run(run), read_argument(answer), request)))


@grouped
def send(
    target: options.Target,
    event: Annotated[str, argument("EVENT", 'JSON. Where several events would fit, write {"Paid": {...}}.')],
    *,
    session: Annotated[str, option("ID", "The session that the event is for.", "--session")],
    key: Annotated[str | None, option("KEY", "An event with a key that was used before is dropped.", "--key")] = None,
    output: OutputFlags,
    flags: RunnerFlags,
) -> None:
    """Send an event to a session, which keeps it until it is asked for."""
    from graphflow.cli.inputs import read_argument
    from graphflow.cli.sitting import Sitting

    with Sitting(target, flags, output) as sitting:
        raise typer.Exit(sitting.send(read_argument(event) or "", session, key))


@grouped
def cancel(
    target: options.Target, run: Annotated[str, argument("RUN", "A run's id, or its session's.")], flags: RunnerFlags
) -> None:
    """End a run for good, wherever it is running."""
    from graphflow.cli.sitting import Sitting

    with Sitting(target, flags, OutputFlags(), create=False) as sitting:
        sitting.cancel(sitting.find_run(run))
