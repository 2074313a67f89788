"""Finding the flow that a command line names, and saying why when it cannot be."""

import pytest

from tests.cli.sources import ADD, ECHO

SHOWS_ENV = ECHO.replace("message.text", "__import__('os').environ['GREETING']") + "root_agent = Echo\n"


@pytest.mark.parametrize("target", ["flow.py", "flow.py:Echo", "flow:Echo", "flow", "./flow.py"])
def test_a_file_or_a_module_is_a_target(cli, write, target):
    write("flow.py", ECHO)
    assert cli("run", target, "hi")[:2] == (0, "hi\n")


@pytest.mark.parametrize("folder", ["helper", "my-agent", "deep/down/helper", "json", "Büro 2"])
@pytest.mark.parametrize("is_package", [True, False])
def test_a_folder_imports_its_own_files_whatever_it_is_called(cli, write, folder, is_package):
    write(f"{folder}/flows.py", ECHO)
    write(f"{folder}/agent.py", "import json\nfrom .flows import Echo as root_agent\nassert json.dumps(1) == '1'")
    if is_package:
        write(f"{folder}/__init__.py", "from . import agent")
    assert cli("run", f"{folder}/", "hi")[:2] == (0, "hi\n")


def test_a_folder_inside_a_package_imports_upwards_and_by_full_name(cli, write):
    write("src/shop/__init__.py")
    write("src/shop/flows.py", ECHO)
    write("src/shop/desk/__init__.py")
    write("src/shop/desk/agent.py", "import shop.flows\nfrom ..flows import Echo\nassert Echo is shop.flows.Echo")
    assert cli("run", "src/shop/desk", "hi").out == "hi\n"


def test_of_several_flows_the_outermost_is_taken(cli, write):
    write("flow.py", ECHO + "class Outer(Workflow):\n    inner = step.call(Echo)\n")
    assert cli("run", "flow.py", "hi", "--json").json["path"] == ["inner/echo", "inner"]


def test_unrelated_flows_are_not_guessed_between(cli, write):
    outcome = cli("check", write("flow.py", ECHO + ADD))
    assert outcome.code == 1
    assert "several flows (Echo, Add)" in outcome.err and "flow.py:Add" in outcome.err


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("\nimport no_such_package", "flow.py", "flow.py:1: ModuleNotFoundError: No module named 'no_such_package'"),
        ("import no_such_package", "flow:x", "flow.py:1: ModuleNotFoundError"),
        ("x = 1\ndef f(:", "flow.py", "flow.py:2: SyntaxError"),
        ("def f():\n    1 / 0\nf()", "flow.py", "flow.py:2: ZeroDivisionError"),
        ("raise SystemExit(0)", "flow.py", "flow.py:1: SystemExit"),
        ("x = 1", "flow.py", "defines no root_agent"),
        ("root_agent = 3", "flow.py", "root_agent in flow.py is a int"),
        (ECHO, "flow.py:Ecko", "Did you mean 'Echo'?"),
        (ECHO, "flwo.py", "Did you mean 'flow.py'?"),
        (ECHO, "nowhere.deep:x", "no file, folder or module 'nowhere.deep'"),
        (ECHO, ".", "has no agent.py"),
    ],
)
def test_a_target_that_does_not_load_gives_cause_and_place(cli, write, source, target, message):
    write("flow.py", source)
    outcome = cli("check", target)
    assert outcome.code == 1 and message in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize("arguments", [("--traceback", "check", "flow.py"), ("check", "flow.py", "--traceback")])
def test_a_traceback_is_shown_when_asked_for(cli, write, arguments):
    write("flow.py", "1 / 0")
    assert "Traceback (most recent call last)" in cli(*arguments).err


@pytest.mark.parametrize(
    "content",
    ["GREETING=Grüezi\n", "\ufeffGREETING=Grüezi\r\n", '# note\r\nexport GREETING = "Grüezi"', "GREETING=Grüezi\r"],
)
def test_the_env_beside_the_agent_is_loaded_as_people_save_it(cli, write, content):
    write("desk/agent.py", SHOWS_ENV)
    write("desk/.env", content.encode())
    write(".env", "GREETING=outer")
    assert cli("run", "desk", "hi").out == "Grüezi\n"


def test_the_environment_goes_before_the_env_file(cli, write, monkeypatch):
    write("desk/agent.py", SHOWS_ENV)
    write("desk/.env", "GREETING=file")
    monkeypatch.setenv("GREETING", "shell")
    assert cli("run", "desk", "hi").out == "shell\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b'A=1\n\nKEY="hunter2\n', ".env:3: expected NAME=value"), ("KEY=hunter2".encode("utf-16"), "UTF-8")],
)
def test_a_broken_env_is_named_but_not_quoted(cli, write, content, message):
    write("desk/agent.py", SHOWS_ENV)
    write("desk/.env", content)
    outcome = cli("run", "desk", "hi")
    assert outcome.code == 1 and message in outcome.err and "hunter2" not in outcome.err


def test_runner_options_give_what_a_command_line_cannot(cli, write):
    source = "class Db:\n    name = 'main'\n" + ECHO.replace("ThreadContext)", "ThreadContext, db: Db)").replace(
        "message.text", "db.name"
    )
    assert "takes db: Db" in cli("run", write("flow.py", source), "hi").err
    assert cli("run", write("flow.py", source + "runner_options = {'resources': {Db: Db()}}"), "hi").out == "main\n"


@pytest.mark.parametrize("line", ["sk-hunter2", "KEY:hunter2", '"KEY=hunter2"', '$env:KEY="hunter2"'])
def test_an_env_line_that_sets_nothing_is_named_but_not_quoted(cli, write, line):
    write(".env", f"# keys\nDb:Host=\nPASSED_ON\n{line}\n")
    outcome = cli("run", write("flow.py", ECHO), "hi")
    assert outcome.code == 1 and ".env:4: expected NAME=value" in outcome.err and "hunter2" not in outcome.err


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_target_in_another_encoding_is_to_be_saved_as_utf8(cli, write, encoding):
    outcome = cli("run", write("flow.py", f"{ECHO}city = 'Zürich'".encode(encoding)), "hi")
    assert outcome.code == 1 and "Save the Python file as UTF-8" in outcome.err
