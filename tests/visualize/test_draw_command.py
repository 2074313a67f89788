"""`graphflow draw`."""

from pathlib import Path

import pytest

from graphflow import Runner
from graphflow.cli import main
from tests.visualize.flows import report


@pytest.fixture
def draw(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("tests.visualize.flows.flow", report(), raising=False)

    def draw(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["draw", "tests.visualize.flows:flow", *arguments])
        return ending.value.code or 0, "".join(capsys.readouterr())

    return draw


@pytest.fixture
async def stored(sqlite_url):
    async with Runner(report(), store=sqlite_url) as runner:
        return "--store", sqlite_url, "--run", (await runner.run("a b")).run_id


def test_with_no_file_it_prints_text_or_the_format_asked_for(draw):
    assert "▢ write" in draw()[1]
    assert "write" not in draw("--depth", "0")[1]
    assert "je Document" in draw("--locale", "de")[1]
    assert draw("-f", "mermaid", "--direction", "right")[1].startswith("flowchart LR")


def test_check_fails_only_if_the_file_is_missing_or_out_of_date(draw):
    file = Path("docs/flow.mmd")
    assert draw("-o", str(file), "--check")[0] == 1
    assert draw("-o", str(file))[0] == 0
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert draw("-o", str(file), "--check")[0] == 0
    file.write_bytes(stale := file.read_bytes().replace(b'"merge"', b'"older"'))
    code, said = draw("-o", str(file), "--check")
    assert (code, file.read_bytes()) == (1, stale)
    assert "out of date" in said
    assert "older" in said


def test_it_draws_a_stored_run(stored, draw):
    assert "each Document ×2" in draw(*stored)[1]
    assert draw(*stored, "-o", "run.seq.mmd")[0] == 0
    assert Path("run.seq.mmd").read_text(encoding="utf-8").startswith("sequenceDiagram")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o flow.jpg", ".png"),
        ("--check", "-o FILE"),
        ("-f png", "-o FILE"),
        ("-f ascii", "mermaid"),
        ("--depth -1", "depth"),
        ("--run nope", "nope"),
        ("-o run.seq.mmd", "--run"),
    ],
)
def test_a_mistake_gets_a_plain_message(draw, arguments, message):
    code, said = draw(*arguments.split())
    assert code == 1
    assert message in said
    assert "Traceback" not in said
