"""`graphflow worker`: work on the runs that are submitted through Temporal."""

from typing import Annotated

import typer

from graphflow.cli import options


def worker(
    target: options.Target,
    temporal: Annotated[str, options.option("HOST:PORT", "Temporal's address.", "--temporal")],
    store: Annotated[
        str | None, options.option("URL", "The shared postgresql:// store; by default $GRAPHFLOW_STORE.", "--store")
    ] = None,
    max_runs: Annotated[int, typer.Option(metavar="N", min=1, help="Runs to work on at once.")] = 100,
    grace: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long runs may go on here once it is told to stop.")
    ] = 10,
    app: options.App = None,
    model: options.Model = None,
    config: options.Config = None,
    max_steps: options.MaxSteps = None,
    max_model_calls: options.MaxModelCalls = None,
    max_live: options.MaxLive = None,
    max_concurrent_model_calls: options.MaxConcurrentModelCalls = None,
    timeout: options.Timeout = None,
) -> None:
    """Work on runs submitted through Temporal, until SIGTERM or Ctrl-C."""
    import asyncio
    import signal

    from graphflow.cli.runners import make_runner
    from graphflow.cli.terminal import note
    from graphflow.distributed import Worker

    runner = make_runner(
        target,
        store,
        create=False,
        temporal=temporal,
        app=app,
        model=model,
        config=config,
        max_steps=max_steps,
        max_model_calls=max_model_calls,
        max_live=max_live,
        max_concurrent_model_calls=max_concurrent_model_calls,
        timeout=timeout,
    )

    async def work() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        signals = signal.SIGTERM, signal.SIGINT
        async with runner, Worker(runner, max_runs=max_runs, grace=grace) as working:
            for each in signals:
                loop.add_signal_handler(each, stop.set)
            note(f"Working on runs of {runner.app}, from Temporal at {temporal}.")
            await working.serve(stop)
            for each in signals:  # a second one ends the process, and other workers take over as after a crash
                loop.remove_signal_handler(each)
                signal.signal(each, signal.SIG_DFL)
            note(f"Stopping. Runs that go on for more than {grace:g} s are left to other workers.")

    asyncio.run(work())
