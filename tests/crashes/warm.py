"""Imported by the process that victims are forked from, so that none of them builds the graph and schemas again."""

import asyncio
import tempfile

from graphflow import Runner
from tests.crashes.scenario import Scenario, complete


async def _run_once():
    with tempfile.TemporaryDirectory() as folder:
        async with Runner(Scenario, store=f"sqlite:///{folder}/warm.db") as runner:
            await complete(runner, "warm")


asyncio.run(_run_once())
