"""`new`."""

import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

from graphflow.cli.new import TEMPLATE
from tests.cli.sources import EXAMPLES


def files_in(folder):
    return {each.name: each.read_bytes() for each in Path(folder).iterdir() if each.is_file()}


def test_it_writes_the_empty_agent(cli):
    cli("new", "root_agent")
    assert files_in("root_agent") == files_in(EXAMPLES / "_empty_agent")


def test_the_agent_is_named_after_its_folder_and_compiles(cli):
    assert cli("new", "agents/helper").code == 0
    assert cli("check", "agents/helper").out.startswith("helper compiles")


def test_the_template_is_part_of_the_wheel():
    settings = tomllib.loads((EXAMPLES.parent / "pyproject.toml").read_text())["tool"]["setuptools"]
    for file in TEMPLATE.iterdir():
        assert any(fnmatch(f"template/{file.name}", pattern) for pattern in settings["package-data"]["*"])


@pytest.mark.parametrize("name", ["my-agent", "2fast", "class", "büro", "json", "."])
def test_a_name_that_would_not_import_is_refused(cli, name):
    assert cli("new", name).code == 1
    assert not list(Path().iterdir())


def test_nothing_is_overwritten(cli, write):
    write("helper/agent.py", "mine")
    assert cli("new", "helper").code == 1
    assert files_in("helper") == {"agent.py": b"mine"}


@pytest.mark.parametrize("name", ["user", "class"])
def test_a_reserved_name_is_called_that(cli, name):
    assert f"{name!r} is reserved" in cli("new", name).err
