"""Shows on a terminal how far a run has got, and leaves nothing behind when it ends."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from graphflow.cli.terminal import console, count, one_line, say, styled
from graphflow.engine.records import Failed, Finished, Record
from graphflow.events import ChunkEvent, DisplayEvent, ThoughtEvent
from graphflow.graph.text import LocaleString
from graphflow.runtime.runner import Runner

_TAIL_LINES = 6
_TAIL_CHARACTERS = 2000


class Progress:
    """Hearing a record costs a count. Rich's own thread draws, so a node that blocks does not freeze the display."""

    def __init__(self, runner: Runner, locale: str | None) -> None:
        self._runner = runner
        self._console = console()
        self._locale = locale
        self._done: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._remarks: dict[str, str] = {}
        self._speaker: ChunkEvent | None = None
        self._tail = ""
        self._spinner = Spinner("dots" if self._console.encoding.startswith("utf") else "line", style="cyan")

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Not made sooner, since opening the runner may add nodes, such as an MCP server's tools."""
        return {
            name: node.label.in_locale(self._locale) if isinstance(node.label, LocaleString) else node.label or name
            for name, node, _ in self._runner.graph.walk()
            if not node.plumbing and node.graph is None
        }

    def __call__(self, seq: int, item: Record | DisplayEvent) -> None:
        if isinstance(item, Finished | Failed) and self._speaker and self._speaker.node == item.key[1]:
            self._speaker = None
        if isinstance(item, Finished):
            self._done[item.key[1]] += 1
            self._remarks.pop(item.key[1], None)
        elif isinstance(item, Failed):
            self._failed[item.key[1]] += item.verdict != "retry"
            self._remarks[item.key[1]] = (
                f"{'retrying after ' * (item.verdict == 'retry')}{item.error_type}: {item.message}"
            )
        elif isinstance(item, ThoughtEvent):
            self._remarks[item.node] = item.text
        elif isinstance(item, ChunkEvent):
            if self._speaker is None:
                self._speaker, self._tail = item, ""
            if item.execution == self._speaker.execution:
                self._tail = (self._tail + item.text)[-_TAIL_CHARACTERS:]

    @contextmanager
    def watching(self, run_id: str) -> Iterator[Progress | None]:
        """Gives no listener if there is no terminal, so that the run pays nothing."""
        if not (sys.stderr.isatty() and self._console.is_interactive):
            yield None
            return
        began = time.monotonic()
        with Live(
            console=self._console,
            get_renderable=lambda: self._draw(run_id, time.monotonic() - began),
            refresh_per_second=8,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        ):
            yield self

    def show_output(self, text: str) -> None:
        say(text.removesuffix("\n"))

    def _draw(self, run_id: str, seconds: float) -> Group:
        live = self._runner.conductor.live.get(run_id)
        running = Counter(each.site.name for each in live.scheduler.running) if live else Counter()
        done, failed, remarks = dict(self._done), dict(self._failed), dict(self._remarks)
        tail = styled(self._tail).wrap(self._console, self._console.width)[-_TAIL_LINES:] if self._tail else []
        seen = [name for name in self._labels if name in done or name in failed or name in running]
        room = max(self._console.height - len(tail) - 3, 1)
        shown = set(sorted(seen, key=lambda name: (name in running, bool(failed.get(name))))[-room:])
        table = Table.grid(padding=(0, 1))
        for _ in range(3):
            table.add_column(no_wrap=True)
        width = self._console.width
        for name in filter(shown.__contains__, seen):
            counts = {"done": done.get(name), "running": running.get(name), "failed": failed.get(name)}
            mark = self._spinner if name in running else Text("x", "red") if failed.get(name) else Text("+", "green")
            status = ", ".join(f"{number:,} {word}" for word, number in counts.items() if number)
            remark = one_line(f"{status}  {remarks.get(name, '')}", max(width // 2, 20))
            table.add_row(mark, styled(one_line(self._labels[name], max(width // 2 - 4, 10))), styled((remark, "dim")))
        facts = f"  {count(sum(done.values()), 'step')}, {seconds:.1f} s"
        return Group(styled((self._runner.graph.name, "bold"), (facts, "dim")), table, *tail)
