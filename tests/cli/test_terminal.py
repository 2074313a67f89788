"""The command as a process of its own, on a real pseudo-terminal."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.cli.sources import APPROVAL, DESK, EXAMPLES

pty = pytest.importorskip("pty", reason="this system has no pseudo-terminals")

WAITS = """
import asyncio, os, threading
from graphflow import ControlEvent, EventDisplayer, LocaleString, StopEvent, UserMessageEvent, Workflow, step

class Charged(ControlEvent):
    pass

class Waits(Workflow):
    @step
    async def charge(self, message: UserMessageEvent) -> Charged:
        with open("charges", "a") as file:
            file.write("x")
        return Charged()

    @step(name=LocaleString(en="Ship it", de="Versenden"))
    async def ship(self, charged: Charged, displayer: EventDisplayer) -> StopEvent:
        await displayer.display_thought("[red]packing[/] \\x1b[5m")
        if not os.path.exists("go"):
            await asyncio.Event().wait()
        return StopEvent(final_message="shipped")
"""


class Terminal:
    def __init__(self, process, screen):
        self.process, self.screen, self.seen, self.read_to = process, screen, b"", 0

    def expect(self, text):
        while (found := self.seen.find(text.encode(), self.read_to)) < 0:
            more = b""
            with suppress(OSError):
                more = os.read(self.screen, 65536)
            assert more, f"it ended without {text!r}:\n{self.seen.decode()}"
            self.seen += more
        self.read_to = found + len(text.encode())

    def answer(self, prompt, line):
        self.expect(prompt)
        os.write(self.screen, line.encode())

    def end(self):
        with suppress(OSError):
            while more := os.read(self.screen, 65536):
                self.seen += more
        return self.process.wait(), re.sub(r"\x1b\[[\d;?]*\w|\r", "", self.seen.decode())


@contextmanager
def terminal(*arguments):
    screen, line = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    command = [sys.executable, "-m", "graphflow", *map(str, arguments)]
    with subprocess.Popen(command, stdin=line, stdout=line, stderr=line, env=environment) as process:
        os.close(line)
        try:
            yield Terminal(process, screen)
        finally:
            process.kill()
            os.close(screen)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_progress_is_live_and_an_interrupted_run_resumes_by_the_printed_command(cli, write, number):
    with terminal("run", write("flow.py", WAITS), "hi", "--locale", "de") as user:
        user.expect("Versenden")
        user.expect(r"1 running [red]packing[/] \x1b[5m")
        user.process.send_signal(number)
        code, text = user.end()
    assert code == 130 and "Traceback" not in text and b"\x1b[5m" not in user.seen
    write("go")
    assert cli(*shlex.split(re.search(r"graphflow (resume .*)", text)[1])).out == "shipped\n"
    assert Path("charges").read_text() == "x"


def test_a_second_ctrl_c_leaves_a_node_that_is_stuck_in_a_thread(write):
    stuck = WAITS.replace("async def ship", "def ship").replace("await displayer.display_thought", "print")
    with terminal("run", write("flow.py", stuck.replace("await asyncio.Event", "threading.Event")), "hi") as user:
        user.expect("packing")
        user.process.send_signal(signal.SIGINT)
        user.expect("Ctrl-C again")
        user.process.send_signal(signal.SIGINT)
        code, text = user.end()
    assert code == 130 and "graphflow resume flow.py" in text


def test_a_chat_asks_before_a_tool_that_needs_confirmation(write):
    with terminal("run", write("flow.py", DESK)) as user:
        user.answer("you> ", "Where is 7?\n")
        user.answer("you> ", "Refund it\n")
        user.answer("approved [y/n]: ", "perhaps\n")
        user.answer("y or n: ", "n\n")
        user.answer("you> ", "/exit\n")
        code, text = user.end()
    assert code == 0 and "refund (refused)" in text and "--session chat-" in text
    assert "[bold]late[/bold]" in text and b"\x1b[2J" not in user.seen


def test_a_run_asks_which_answer_and_can_be_left_waiting(write):
    with terminal("run", EXAMPLES / "order_machine", '{"order": "A7"}') as user:
        user.answer("3 Cancelled: ", "1\n")
        user.answer("payment: ", "pay_1\n")
        user.answer("1 Shipped, 2 Cancelled: ", "\x04")
        code, text = user.end()
    assert code == 3 and '{"Shipped": {"tracking": "..."}}' in text


def test_a_chat_picks_up_a_paused_session_and_outlives_a_change_to_the_flow(cli, write):
    cli("run", write("flow.py", APPROVAL), "it", "--session", "s")
    with terminal("run", "flow.py", "--session", "s") as user:
        user.answer("approved [y/n]: ", "y\n")
        user.expect("approved")
        user.answer("you> ", "\x04")
        assert user.end()[0] == 0
    with terminal("run", write("flow.py", APPROVAL.replace("def ask", "def enquire")), "--session", "s") as user:
        user.answer("you> ", "more\n")
        user.expect("Approve more?")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "graphflow", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "resume" in done.stdout and not imported & {"pydantic", "rich", "asyncio", "networkx", "yaml", "fastapi"}
