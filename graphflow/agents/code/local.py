"""`UnsafeLocalCodeExecutor`: runs a model's code in a child process on this machine."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from graphflow.agents.code.base import BaseCodeExecutor, CodeResult
from graphflow.agents.context import InvocationContext
from graphflow.engine.threads import in_thread, outlast
from graphflow.graph.policy import require_positive

MAX_FILES = 100
_BASICS = ("PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT")
_DRAINING = 1.0
"""Seconds to wait for the last output, if something that escaped the kill keeps a pipe open."""


class UnsafeLocalCodeExecutor(BaseCodeExecutor):
    """For prototypes: it is no sandbox, and the code can do whatever your user account can.

    Each block gets a new interpreter and an empty working folder. It is stopped after `timeout` seconds, or once it has
    printed `max_output` bytes. Of the environment it gets only the variables named in `env`; a dict gives their
    values, beside a few basic ones such as `PATH`.
    """

    def __init__(
        self,
        *,
        timeout: float = 30.0,
        max_output: int = 100_000,
        max_file_bytes: int = 50 * 2**20,
        env: Collection[str] | Mapping[str, str] = _BASICS,
    ) -> None:
        if isinstance(env, str):
            raise TypeError("env takes a list of names, or a dict of values, not one text.")
        for name, value in env.items() if isinstance(env, Mapping) else ():
            if not isinstance(value, str | bytes | os.PathLike):
                raise TypeError(f"env[{name!r}] must be a text, not {type(value).__name__}.")
        require_positive("timeout", timeout, whole=False)
        require_positive("max_output", max_output)
        require_positive("max_file_bytes", max_file_bytes)
        self.timeout, self.max_output, self.max_file_bytes, self.env = timeout, max_output, max_file_bytes, env

    async def execute_code(self, invocation_context: InvocationContext, code: str) -> CodeResult:
        with tempfile.TemporaryDirectory(prefix="graphflow-", ignore_cleanup_errors=True) as name:
            script, folder = Path(name, "code.py"), Path(name, "work")
            script.write_text(code, encoding="utf-8")
            folder.mkdir()
            output = await self._run(script, folder)
            files = await in_thread(self._collect, folder, output.notes)
        stdout, stderr = (output.streams[each].decode(errors="replace") for each in (1, 2))
        return CodeResult(stdout, "\n".join(filter(None, [stderr, *output.notes])), files)

    async def _run(self, script: Path, folder: Path) -> _Output:
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(self.max_output),
            *(sys.executable, "-u", "-P", "-X", "utf8", str(script)),  # without -P it would hide the module `code`
            stdin=asyncio.subprocess.DEVNULL,
            cwd=folder,
            env=self._environment(),
            start_new_session=True,
        )
        try:
            ends = [output.exited, output.overflowed]
            if not (await asyncio.wait(ends, timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED))[0]:
                output.notes.append(f"The code was stopped after {self.timeout:g} seconds.")
            elif status := transport.get_returncode():
                output.notes.append(f"The exit status was {status}.")
        finally:
            # The whole group, so that nothing which the code started goes on running.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL) if hasattr(os, "killpg") else transport.kill()
            cancelled = await outlast(
                [output.exited, asyncio.create_task(asyncio.wait([output.closed], timeout=_DRAINING))]
            )
            transport.close()
        if cancelled:
            raise asyncio.CancelledError
        return output

    def _environment(self) -> dict[str, str]:
        names, given = (_BASICS, self.env) if isinstance(self.env, Mapping) else (self.env, {})
        return {**{name: os.environ[name] for name in names if name in os.environ}, **given}

    def _collect(self, folder: Path, notes: list[str]) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        room = self.max_file_bytes
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for path in (Path(parent, name) for name in sorted(names)):
                if path.is_symlink() or not path.is_file():
                    continue
                name = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="replace")
                room -= path.stat().st_size
                if room < 0 or len(files) == MAX_FILES:
                    notes.append(
                        f"Files from {name} on were not kept (at most {MAX_FILES}, and {self.max_file_bytes} bytes)."
                    )
                    return files
                files[name] = path.read_bytes()
        return files


class _Output(asyncio.SubprocessProtocol):
    """What a process prints, up to a limit."""

    def __init__(self, limit: int) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.overflowed: asyncio.Future[None] = loop.create_future()
        self.closed: asyncio.Future[None] = loop.create_future()
        self.streams = {1: bytearray(), 2: bytearray()}
        self.notes: list[str] = []
        self._limit = self._room = limit

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd] += data[: max(self._room, 0)]
        self._room -= len(data)
        if self._room < 0 and not self.overflowed.done():
            self.notes.append(f"The code was stopped, since it printed more than {self._limit} bytes.")
            self.overflowed.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
