"""`LlmHistory`: the chat that `Llm.complete(history=True)` reads and adds to, which depends on where its node is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphflow.engine.activation import Activation
from graphflow.engine.records import SpaceName
from graphflow.engine.work import Execution, Frame
from graphflow.resources.deferred import messages, types
from graphflow.resources.history import SESSION_LOG, Chat, branch_of, own_log, thread_name

if TYPE_CHECKING:
    from graphflow.resources.messages import Branch, Message

_AUTHOR = "assistant"


class LlmHistory(Chat):
    """The session's log or, under an `AgentTool`, that tool's own.

    It reads under a thread of its own, and so sees what every finished node has said.
    """

    def __init__(self, activation: Activation) -> None:
        execution, run_id = activation.execution, activation.run.run_id
        guest: tuple[str, int] | None = None
        branch: Branch = ()
        follows = {}
        frame = execution.frame
        while not frame.layout.graph.meta.get("is_entry") and (parent := frame.parent) and not _is_tool(parent):
            if "member" in parent.frame.layout.graph.meta:
                if "member" not in frame.layout.graph.meta:
                    guest = parent.site.node.name, frame.number
                child, is_after = branch_of(parent)
                if child is not None:
                    branch = ((parent.frame.number, child), *branch)
                if is_after:
                    follows[parent.frame.number] = is_after
            frame = parent.frame
        is_shared = frame.parent is None or frame.parent.site.node.history == "session"
        log = _log_around(execution.frame)
        if log != (SESSION_LOG if is_shared else own_log(frame.number)):  # the tree is a step, with a chat of its own
            guest, branch, follows = None, (), {}
        thread = thread_name(run_id, execution.key)
        super().__init__(log, guest[0] if guest else _AUTHOR, thread, 0, branch, follows=follows)
        self._activation = activation
        self._settled = activation.run.ledger.settled.get(log, 0)
        self._tree = thread_name(run_id, frame.number)
        self._as_child = guest and Chat(log, guest[0], self._tree, guest[1], branch)
        """In a workflow that is an agent's child, that child's place in the tree's thread."""
        self._before: list[types.Content] | None = None
        self._said: list[types.Content] = []
        """What this node has added, which is not in the log until it commits."""

    def log(self, activation: Activation) -> Sequence[Message]:
        """Without what runs beside the node: other parallel children and, in a tool, the calls that are under way."""
        log = super().log(activation)
        recent = [each for each in log[self._settled :] if not (each.thread == self._tree and self._is_beside(each))]
        if _is_tool(activation.execution):
            turn = self._tree, activation.execution.frame.number
            for position in reversed(range(len(recent))):
                message = recent[position]
                if (message.thread, message.turn) == turn:
                    del recent[position]
                    if message.kind == "reply":
                        break
        return [*log[: self._settled], *recent]

    def ending_with(self, question: types.Content) -> tuple[list[types.Content], bool]:
        """The messages that ask the question, and whether it had to be added: an agent may have logged it already."""
        if self._before is None:
            self._before = _without_echoes(self.contents(self._activation))
        chat = [*self._before, *self._said]
        if chat and chat[-1].role != "model" and self._is_logged(question):
            return chat, False
        return [*chat, question], True

    def _is_logged(self, question: types.Content) -> bool:
        """Whether it is the latest message that an agent was given in this run."""
        recent = self.log(self._activation)[self._settled :]
        given = next((each for each in reversed(recent) if each.kind == "input"), None)
        # An Llm's own questions have the turn 0, as has only the agent at the top of a run.
        if given is None or given.content is None or not (given.turn or given.thread == self._tree):
            return False
        return given.text == messages.text_of(question) and _files(question) <= _files(given.content)

    def record(self, question: types.Content | None, answer: types.Content) -> None:
        """Add an exchange. A child's is its own business: the other agents read its `final_message`."""
        activation = self._activation
        if question is not None:
            self._said.append(question)
            if self._as_child:
                self._as_child.add(activation, "private", question)
            else:
                self.add(activation, "input", question, "user")
        self._said.append(messages.answer(messages.text_of(answer)))
        (self._as_child or self).add(activation, "private" if self._as_child else "answer", answer)


def _log_around(frame: Frame) -> tuple[SpaceName, str]:
    while parent := frame.parent:
        if _is_tool(parent):
            return own_log(frame.number)
        frame = parent.frame
    return SESSION_LOG


def _is_tool(execution: Execution) -> bool:
    return "tool" in execution.site.node.meta


def _files(content: types.Content) -> set[bytes | str | None]:
    return {each.uri or each.data for each in messages.attachments_of(content)}


def _without_echoes(chat: list[types.Content]) -> list[types.Content]:
    """A child's `final_message` is logged as its answer, and is often just what its model said last."""
    return [
        each
        for before, each in zip([None, *chat], chat, strict=False)
        if not (before and before.role == each.role == "model" and messages.text_of(before) == messages.text_of(each))
    ]
