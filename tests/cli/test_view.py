"""`run --view`."""

from pathlib import Path

import pytest

from tests.cli.sources import ECHO, FRAGILE


@pytest.mark.parametrize("source", [ECHO, FRAGILE], ids=["completed", "failed"])
def test_view_writes_the_run_also_when_it_fails(cli, write, source):
    cli("run", write("flow.py", source), "a rare phrase", "--view", "out/run.html")
    assert "a rare phrase" in Path("out/run.html").read_text()


def test_a_view_that_is_not_html_is_refused_before_the_run(cli, write):
    assert cli("run", write("flow.py", FRAGILE), "hi", "--view", "run.doc").code == 1
    assert not Path("charges").exists()
