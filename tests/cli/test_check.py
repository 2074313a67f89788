"""`check`."""

import re
from pathlib import Path

from tests.cli.sources import APPROVAL, ECHO, EXAMPLES, FRAGILE


def test_it_runs_nothing_and_leaves_no_store(cli, write):
    assert cli("check", write("flow.py", FRAGILE)) == (0, "Fragile compiles: 2 nodes, 0 joins.\n", "")
    assert [each.name for each in Path().iterdir()] == ["flow.py"]


def test_explain_says_how_each_join_is_matched(cli):
    assert "  summarise: once per Document; terms: " in cli("check", EXAMPLES / "doc_digest", "--explain").out


def test_a_wrong_annotation_is_named_with_its_line(cli, write):
    outcome = cli("check", write("flow.py", ECHO.replace("-> StopEvent", "-> str")))
    assert outcome.code == 1 and re.search(r"flow.py:\d+  echo .*str", outcome.err) and "Traceback" not in outcome.err


def test_a_misspelt_node_gets_a_suggestion(cli, write):
    source = """
        from graphflow import START, GraphBuilder, StopEvent, UserMessageEvent
        async def reply(message: UserMessageEvent) -> StopEvent: ...
        graph = GraphBuilder("g").add_node(reply).add_edge(START, "replly").build()
    """
    outcome = cli("check", write("flow.py", source))
    assert outcome.code == 1 and "flow.py:3" in outcome.err and "Did you mean 'reply'?" in outcome.err


def test_a_broken_translation_is_found(cli, write):
    write("translations/de.yml", "a: b: c")
    source = "from graphflow import LocaleHandler" + ECHO.replace("ThreadContext)", "ThreadContext, t: LocaleHandler)")
    outcome = cli("check", write("flow.py", source))
    assert outcome.code == 1 and "de.yml: line 1" in outcome.err


def test_store_lists_the_runs_that_a_change_would_strand(cli, write, sqlite_url):
    run = cli("run", write("flow.py", APPROVAL), "it", "--store", sqlite_url, "--json").json["run_id"]
    write("flow.py", APPROVAL.replace("Approve ", "Allow "))
    assert "1 unfinished run, which can go on" in cli("check", "flow.py", "--store", sqlite_url).out
    write("flow.py", APPROVAL.replace("def ask", "def enquire"))
    outcome = cli("check", "flow.py", "--store", sqlite_url)
    assert outcome.code == 1 and run in outcome.out and "ask is gone" in outcome.out


def test_a_misspelt_store_does_not_pass_for_an_empty_one(cli, write):
    outcome = cli("check", write("flow.py", ECHO), "--store", "sqlite:///typo.db")
    assert outcome.code == 1 and "no store at typo.db" in outcome.err


def test_explain_has_no_recovery_path_for_a_handler_that_only_stands_in(cli, write):
    source = """
        from graphflow import ControlEvent, ExceptionEvent, GraphBuilder, StopEvent, UserMessageEvent
        class Word(ControlEvent): ...
        class Count(ControlEvent): ...
        async def split(message: UserMessageEvent) -> list[Word]: ...
        async def count(word: Word) -> Count: ...
        async def zero(failure: ExceptionEvent) -> RETURNS: ...
        async def add(counts: list[Count]) -> StopEvent: ...
        graph = GraphBuilder("g").add_node(split).add_node(count).add_node(zero, handles=["count"]).add_node(add)
    """
    out = cli("check", write("stands_in.py", source.replace("RETURNS", "Count")), "--explain").out
    assert "add: once per" in out and "recovered" not in out
    out = cli("check", write("recovers.py", source.replace("RETURNS", "Count | Word")), "--explain").out
    assert "after zero has recovered" in out
