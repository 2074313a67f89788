"""`StandIn`: the one seam through which a test replaces what tools and code executors do to the outside world."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphflow.agents.code.base import BaseCodeExecutor, CodeResult
    from graphflow.agents.context import InvocationContext, ToolContext
    from graphflow.agents.tools.base import BaseTool


class StandIn:
    """Subclass it, and pass `Runner(resources={StandIn: mine})`. Models are replaced by `Runner(model=...)`.

    It is asked in place of a function tool's function, a `BaseTool`'s `run_async`, an MCP call and a code executor.
    Confirmation, callbacks, argument validation and the history stay real. It is not asked about tools that have no
    outside effect (`tool.is_internal`, such as `transfer_to_agent`), nor about an `AgentTool`, whose own model
    and tools are replaced. `proceed()` does the real thing, and `context.activation` is the node's attempt.

    A tool's node has `meta["tool"]` and `meta["agent"]`, and its event parameter is `call`. For generating values a
    tool has `declaration()`, `takes_context` (whether it could set `context.actions`) and `returns` (its annotation),
    and `context.member.holders` names the agents that `actions.transfer_to_agent` may be set to.
    """

    async def call_tool(
        self, tool: BaseTool, args: dict[str, Any], context: ToolContext, proceed: Callable[[], Awaitable[Any]]
    ) -> Any:
        """What the tool returns or raises. `args` are validated, and have their declared types."""
        return await proceed()

    async def execute_code(
        self,
        executor: BaseCodeExecutor,
        code: str,
        context: InvocationContext,
        proceed: Callable[[], Awaitable[CodeResult]],
    ) -> CodeResult:
        return await proceed()
