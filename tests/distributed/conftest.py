from contextlib import AsyncExitStack, ExitStack

import pytest

from graphflow import Runner
from graphflow.distributed import Worker
from tests.conftest import _start
from tests.distributed.cluster import Temporal


@pytest.fixture(scope="session")
def temporal():
    with ExitStack() as stack:
        yield _start(stack, Temporal).address


@pytest.fixture
async def cluster(temporal, postgresql_url):
    """Makes submitters and workers in this process. Each has its own connections, as if it had its own machine."""
    async with AsyncExitStack() as stack:

        class Cluster:
            async def submitter(self, flow, **options):
                options = {"store": postgresql_url, "temporal": temporal, **options}
                return await stack.enter_async_context(Runner(flow, **options))

            async def worker(self, flow, **options):
                return await stack.enter_async_context(Worker(await self.submitter(flow, **options), grace=0))

            async def of(self, flow, **options):
                await self.worker(flow, **options)
                return await self.submitter(flow, **options)

        yield Cluster()
