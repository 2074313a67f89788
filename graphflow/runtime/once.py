"""`run`, `run_sync` and `stream`: one run, with a runner made for it."""

from __future__ import annotations

import asyncio
from typing import Any, Unpack

from graphflow.graph.model import Flow
from graphflow.runtime.options import RunnerOptions, RunOptions
from graphflow.runtime.result import RunResult
from graphflow.runtime.runner import Runner
from graphflow.runtime.stream import RunStream

_OF_THE_RUN = RunOptions.__optional_keys__ - RunnerOptions.__optional_keys__


class Options(RunnerOptions, RunOptions, total=False):
    """Those of `Runner` and those of `Runner.run`."""


def _split(flow: Flow, options: Options) -> tuple[Runner, Any]:
    given: dict[str, Any] = dict(options)
    of_the_run = {name: given.pop(name) for name in _OF_THE_RUN if name in given} if given else {}
    return Runner(flow, **given), of_the_run


async def run(flow: Flow, input: Any = None, **options: Unpack[Options]) -> RunResult:
    """Run a flow once, in memory unless a `store` is given. Raises `RunError`."""
    runner, of_the_run = _split(flow, options)
    try:
        return await runner.run(input, **of_the_run)
    finally:
        await runner.close()


def run_sync(flow: Flow, input: Any = None, **options: Unpack[Options]) -> RunResult:
    """`run`, for code that has no event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise RuntimeError("run_sync would block the running event loop; use `await graphflow.run(...)` here")
    return asyncio.run(run(flow, input, **options))


def stream(flow: Flow, input: Any = None, **options: Unpack[Options]) -> RunStream:
    """`run`, as live events."""
    runner, of_the_run = _split(flow, options)
    return runner.stream(input, **of_the_run).then(runner.close)
