"""Any text given to one of our parsers works, or is a clear error."""

import sys
from random import Random
from typing import Literal

import pytest

import graphflow
from graphflow import Agent, ControlEvent, GraphBuilder, LocaleHandler, RunError, Runner, StartEvent, StopEvent
from graphflow.cli.inputs import read_answer, read_argument, start_input
from graphflow.cli.targets import load_target
from graphflow.stores import open_store
from graphflow.testing import ScriptedModel
from tests.limits.damage import damaged_json, texts, works_or_is_refused


async def test_instructions():
    pieces = ["{", "}", "{{", "}}", "{name}", "name", "?", "artifact.", "{artifact.", "user:", ".", "/", "{gone?}"]
    for template in texts(Random(0), pieces, 150):
        model = ScriptedModel(["Done."])
        with works_or_is_refused(template):
            try:
                await graphflow.run(Agent(name="a", model=model, instruction=template), "Go.", state={"name": "{x}"})
            except RunError as error:
                raise error.__cause__ from None
            if "{" not in template:
                assert template.strip() in (model.requests[0].config.system_instruction or "")


def test_translations():
    random = Random(0)
    pieces = ["%{", "%%{", "}", "name", "%{name}", "%{count}", "{", "%s", "-", "de", "_"]
    for template, locale in zip(texts(random, pieces, 500), texts(random, pieces, 500), strict=True):
        with works_or_is_refused((template, locale)):
            text = LocaleHandler(locale, {locale: {}, "en": {"key": template}})("key", name="%{count}", count=1)
            assert "%{" in template or text == template


def test_translation_files(tmp_path):
    pieces = ["key", ": ", "\n", "  ", "- ", "&a ", "*a", "<<", "? ", "!!int ", "!!set ", "[", "]", "{", "}", "1", "|"]
    for number, text in enumerate(texts(Random(0), pieces, 300)):
        folder = tmp_path / str(number)
        folder.mkdir()
        (folder / "en.yml").write_bytes(("key: " * (number % 2) + text).encode(errors="surrogateescape"))
        with works_or_is_refused(text):
            LocaleHandler("en", folder)("key")


def test_targets(tmp_path, monkeypatch):
    (tmp_path / "work" / "zz").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("zzflow.py", "zz/agent.py"):
        (tmp_path / "work" / name).write_text("import graphflow\nroot_agent = graphflow.Agent(name='a', model='m')\n")
    pieces = ["zzflow", "zzflow.py", "zz", ".py", ":", ".", "/zz", "root_agent", "__class__", "name", "*", "["]
    for target in texts(Random(0), pieces, 400):
        with works_or_is_refused(target):
            assert hasattr(load_target(target).flow, "to_graph")


class Order(StartEvent):
    number: int
    size: Literal[1, 2] = 1
    extra: dict[str, list[float]] = {}


class Sizes(ControlEvent):
    sizes: list[int]


def test_inputs_and_answers():
    async def take(order: Order) -> StopEvent:
        return StopEvent()

    graph = GraphBuilder("orders").add_node(take).build()
    pieces = ["{", "}", "[", "]", '"number"', '{"Order":', '{"Order":' * 400, "}" * 400, ":", "1", "null", "[" * 5000]
    shapes = damaged_json(b'{"Order": {"number": 1, "size": 2, "extra": {"a": [1.5]}}}')
    buried = '{"Order":' * 900 + "{}" + "}" * 900
    for text in (*texts(Random(0), pieces, 500), *(each.decode(errors="surrogateescape") for each in shapes), buried):
        with works_or_is_refused(text):
            assert isinstance(start_input(graph, read_argument(text), None), Order)
        for types in ([Order], [Sizes], [Order, Sizes]):
            with works_or_is_refused(text):
                assert isinstance(read_answer(text, types), tuple(types))


@pytest.mark.parametrize("scheme", ["", "memory://", "sqlite:///", "postgresql://", "valkey://", "valkeys://"])
def test_store_urls(scheme, tmp_path, monkeypatch):
    """They are only read. A store connects on first use, and these are never used."""
    monkeypatch.chdir(tmp_path)
    pieces = ["127.0.0.1", "[::1]", "[", "[x]", ":", ":1", ":99999", "u:hunter2@", "/", "/0", "?", "&", "=", ",", "%00"]
    pieces += ["?lease=", "?schema=", "?prefix=", "?db=", "?socket_timeout=", "?port=", "1", "%ff", "://", "#"]
    for rest in texts(Random(0), pieces, 400):
        with works_or_is_refused(scheme + rest):
            open_store(scheme + rest)


async def test_ids_of_any_kind(sqlite_url):
    async def take(order: Order) -> StopEvent:
        return StopEvent()

    async with Runner(GraphBuilder("orders").add_node(take), store=sqlite_url) as runner:
        for name in texts(Random(0), ["s", "%41", "/", "@"], 40):
            with works_or_is_refused(name):
                await runner.run({"number": 1}, session=name, user=name, run_id=name)
                assert (await runner.session(name, user=name)).runs[0].id == name
