"""What a code executor is, and the one that stands for the model's own code execution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError


@dataclass(frozen=True)
class CodeResult:
    """What the code printed, and the `files` that it wrote, which become artifacts."""

    stdout: str = ""
    stderr: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)


class BaseCodeExecutor(ABC):
    """Runs the Python that a model writes."""

    is_built_in: ClassVar[bool] = False

    @abstractmethod
    def execute_code(self, invocation_context: InvocationContext, code: str) -> CodeResult | Awaitable[CodeResult]:
        """Sync or async. An error in the code belongs in `stderr`; raise only if it could not be run at all."""


class BuiltInCodeExecutor(BaseCodeExecutor):
    """Has the provider run the code during the model call, so the agent gets no `code` node."""

    is_built_in = True

    def execute_code(self, invocation_context: InvocationContext, code: str) -> CodeResult:
        raise AgentError("BuiltInCodeExecutor runs no code here: the model's provider does")
