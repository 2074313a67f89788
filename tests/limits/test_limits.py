"""Past each limit of docs/limits.md there is a short, clear refusal, within a cap on memory and CPU time."""

import subprocess
import sys

import pytest

from tests.limits import past_limits


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("name", past_limits.CASES)
def test_going_past_a_limit_is_refused(name, tmp_path):
    command = [sys.executable, past_limits.__file__, name]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr[-2000:]
    assert past_limits.CASES[name][1] in ended.stdout
    assert len(ended.stdout) < 2000
