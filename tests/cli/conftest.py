"""`cli(...)` runs the command in this process, in an empty folder. `write` makes files there."""

import io
import json
import os
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple
from unittest.mock import patch

import pytest

from graphflow.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GRAPHFLOW_STORE", raising=False)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def write(name, content=""):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return name

    return write


@pytest.fixture
def cli(write, tmp_path, capsys):
    """Each call finds the environment and the user's modules as a new process would."""

    def cli(*arguments, stdin=""):
        typed = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
        fresh = patch.multiple(sys, stdin=typed, path=list(sys.path), dont_write_bytecode=True, path_importer_cache={})
        with fresh, patch.dict(os.environ), pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        for name, module in list(sys.modules.items()):
            spec = vars(module).get("__spec__") if hasattr(module, "__dict__") else None
            if spec and (name.startswith("_graphflow_") or str(tmp_path) in repr(spec)):
                del sys.modules[name]
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return cli
