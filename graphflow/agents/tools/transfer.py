"""The `transfer_to_agent` tool of the `auto` flow, and what a model is told of a transfer that is not made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphflow.agents.context import InvocationContext, ToolContext
from graphflow.agents.errors import ToolError
from graphflow.agents.events import ToolResultEvent
from graphflow.agents.tools.base import BaseTool, InvalidArguments, Supplied
from graphflow.resources.deferred import contents


def refuse_second_transfer(context: ToolContext, targets: Sequence[str]) -> None:
    """Fail a call that is sure to lose to an earlier one, so that its event says so too."""
    member = context.member
    listed = next((each for each in member.tools if each.name == context.call.tool), None)
    if member.hooks.sees_tools or (listed and (listed.require_confirmation or not listed.is_internal)):
        return  # the earlier call may not transfer after all
    reply = next(each for each in context.chat.own(context.activation) if each.kind == "reply")
    for earlier in reply.calls[: context.call.index]:
        if earlier.name == context.call.tool and any(earlier.args == {"agent_name": each} for each in targets):
            raise ToolError("Only one transfer can be made at a time, and an earlier call of this reply asks for one.")


def not_made(response: dict[str, Any], target: str, why: str = "the turn was cut short") -> dict[str, Any]:
    """A call's result as it reads unless its transfer is made, which is known only when all of the reply has run."""
    kept = {name: value for name, value in response.items() if name != "transferred_to"}
    error = f"The conversation was not transferred to {target}, because {why}."
    return kept | {"transfer_error" if "error" in kept else "error": error}


def settle_transfers(context: InvocationContext, results: Sequence[ToolResultEvent], taken: str | None) -> None:
    """Replace those results in the history, now that the transfer is `taken`, or an escalation has gone before it."""
    why = f"an earlier call of this reply transferred it to {taken}" if taken else "this reply escalated"
    for each in results:
        if each.transfer:
            response = each.response.copy() if each.transfer == taken else not_made(each.response, each.transfer, why)
            content = contents.from_user([contents.result_part(each.call_id, each.tool, response)])
            context.chat.add(context.activation, "result", content, index=each.index)


class TransferTool(BaseTool):
    name = "transfer_to_agent"
    description = "Hand the conversation to another agent, which then answers the user in your place."
    takes_context = False
    is_internal = True

    def __init__(self, targets: Sequence[str]) -> None:
        self.targets = list(targets)
        choice = {"type": "string", "enum": self.targets}
        self.parameters = {"type": "object", "properties": {"agent_name": choice}, "required": ["agent_name"]}

    def validate(self, args: dict[str, Any], supplied: Supplied = ()) -> dict[str, Any]:
        if args.get("agent_name") not in self.targets:
            raise InvalidArguments(
                f"You cannot transfer to {args.get('agent_name')!r}. agent_name is one of: {', '.join(self.targets)}."
            )
        return args

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        refuse_second_transfer(tool_context, self.targets)
        tool_context.actions.transfer_to_agent = args["agent_name"]
        return {"transferred_to": args["agent_name"]}
