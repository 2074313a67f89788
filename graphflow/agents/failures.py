"""Decides which errors `on_model_error_callback` and `on_tool_error_callback` see, and asks them."""

from __future__ import annotations

from typing import Any

from graphflow.agents.callbacks import Chain
from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import ToolError
from graphflow.engine.faults import FinalError
from graphflow.engine.retries import delay_before_next
from graphflow.errors import GraphflowError


async def stand_in_for(error: Exception, chain: Chain, expected: type, context: InvocationContext, *values: Any) -> Any:
    """What the callback gives in place of the failed call. Raises the error if it gives nothing or may not see it."""
    if _is_offered(error, context) and (value := await chain(expected, context, *values, error)) is not None:
        return value
    raise error


def _is_offered(error: Exception, context: InvocationContext) -> bool:
    if isinstance(error, GraphflowError) and type(error).__module__.startswith("graphflow.testing."):
        return False  # a test's own mistake, such as a script that ran out, which a catch-all would hide
    if error is context.failure:
        return True
    if isinstance(error, ToolError | FinalError):  # an answer for the model; a limit, or a misuse of graphflow
        return False
    activation = context.activation
    return delay_before_next(activation.execution.site.node.policy.retry, activation.attempt, error) is None
