"""The `code` node: runs a model's code, and tells the model what came of it."""

from __future__ import annotations

import mimetypes
from functools import partial

from graphflow.agents.callbacks import awaitable
from graphflow.agents.code.base import BaseCodeExecutor, CodeResult
from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError
from graphflow.agents.events import CodeEvent, Turn
from graphflow.agents.stand_in import StandIn
from graphflow.resources.deferred import messages


async def run_code(executor: BaseCodeExecutor, event: CodeEvent, context: InvocationContext) -> Turn:
    proceed = partial(awaitable(executor.execute_code), context, event.code)
    stand_in = context.binding.supplies.resources.get(StandIn)
    result = await (stand_in.execute_code(executor, event.code, context, proceed) if stand_in else proceed())
    if not isinstance(result, CodeResult):
        raise AgentError(f"{type(executor).__name__}.execute_code returned {type(result).__name__}, not a CodeResult")
    for name, content in result.files.items():
        context.set_artifact(name, content, mimetypes.guess_type(name)[0])
    sections = [
        result.stdout and f"The code printed:\n{result.stdout}",
        result.stderr and f"Its errors and warnings:\n{result.stderr}",
        result.files and f"These files were saved as artifacts: {', '.join(result.files)}",
    ]
    report = "\n\n".join(each for each in sections if isinstance(each, str) and each)
    context.chat.add(context.activation, "private", messages.user_content(report or "The code printed nothing."))
    return Turn()
