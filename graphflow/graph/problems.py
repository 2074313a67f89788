"""What compiling can find wrong with a flow, and where in the user's code."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from graphflow.errors import GraphflowError


class Source(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.line}"


class Problem(NamedTuple):
    """One fault. `message` is a sentence that begins with the node's name, and `fix` says what to do."""

    node: str
    source: Source
    message: str
    fix: str


class CompileError(GraphflowError):
    """A flow cannot be compiled. `problems` holds every fault that was found."""

    def __init__(self, flow: str, problems: Sequence[Problem]) -> None:
        super().__init__(flow, tuple(problems))
        self.flow = flow
        self.problems = tuple(problems)

    def __str__(self) -> str:
        count = len(self.problems)
        lines = [f"{count} problem{'s' * (count != 1)} in {self.flow}"]
        for problem in self.problems:
            place = f"  {problem.source}  "
            lines += [place + problem.message, " " * len(place) + problem.fix]
        return "\n".join(lines)
