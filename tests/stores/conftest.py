import subprocess
import sys
from pathlib import Path

import pytest

from graphflow.stores import open_store


@pytest.fixture
async def opened():
    """`open_store`, for stores that are closed after the test."""
    stores = []

    def open_one(url):
        stores.append(open_store(url))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()


class WriterProcess(subprocess.Popen):
    def __init__(self, act, url):
        command = [sys.executable, "-P", Path(__file__).with_name("writer_process.py"), act, url]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def hear(self):
        return self.stdout.readline().strip()

    def go_on(self):
        print(file=self.stdin, flush=True)


@pytest.fixture
def spawn():
    """`spawn(act, url)` starts writer_process.py."""
    processes = []

    def spawn_one(act, url):
        processes.append(WriterProcess(act, url))
        return processes[-1]

    yield spawn_one
    for process in processes:
        process.kill()
        process.communicate()
