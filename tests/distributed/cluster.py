"""A real Temporal server and `graphflow worker` processes on loopback, for the tests and the benchmark."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.services import MissingService, Server, find_program

ROOT = Path(__file__).resolve().parent.parent.parent


def _await_line(process, log, text):
    deadline = time.monotonic() + 60
    while text not in log.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            process.wait()
            raise ChildProcessError(f"{process.args[0]} did not start:\n{log.read_text()}")
        time.sleep(0.02)


class Temporal(Server):
    """The development server. It keeps its workflows in memory, so `kill` loses them."""

    def __init__(self):
        try:
            self.program = find_program("temporal", ROOT / ".services/temporal/bin/temporal", "temporal")
        except MissingService:
            raise MissingService("Temporal is not installed: run .ci/temporal") from None

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        log = self.folder / "log"
        command = [self.program, "server", "start-dev", "--ip", "127.0.0.1", "--port", str(self.port), "--headless"]
        environment = {"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with log.open("w") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        _await_line(self.process, log, "Server:")


@contextmanager
def worker_process(target, address, store, log, *options, **environment):
    """A worker that is ready. Whatever state it is left in, it is killed."""
    command = [sys.executable, "-m", "graphflow", "worker", target, "--temporal", address, "--store", store, *options]
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, stderr=output)
    try:
        _await_line(process, log, "Working on")
        yield process
    finally:
        process.send_signal(signal.SIGKILL)
        process.wait()
