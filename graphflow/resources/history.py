"""`Chat`: one turn's place in a chat's log, and the log as that turn's model reads it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import TYPE_CHECKING

from graphflow.engine.activation import Activation
from graphflow.engine.ledger import Ledger
from graphflow.engine.records import SpaceName
from graphflow.engine.work import Execution
from graphflow.models.assembly import assembled
from graphflow.resources.deferred import contents as plain
from graphflow.resources.deferred import messages, types

if TYPE_CHECKING:
    from graphflow.resources.messages import Branch, Kind, Message

SESSION_LOG: tuple[SpaceName, str] = ("session", "history")
_ALL_FIELDS = {"kind", "author", "thread", "turn", "content", "index", "branch"}


def own_log(frame: int) -> tuple[SpaceName, str]:
    """The history of a flow that does not share the session's."""
    return "run", f"history.{frame}"


def thread_name(run_id: str, place: object) -> str:
    """A short name for one place in one run, which a resume does not change."""
    return hashlib.blake2s(repr((run_id, place)).encode(), digest_size=6).hexdigest()


def branch_of(execution: Execution) -> tuple[int | None, Callable[[int], bool] | None]:
    """If an agent's children can run at once, which of them this is; under a flow function, also which it follows."""
    for event in execution.args.values():
        if "follows" in vars(type(event)) and "number" in vars(event):  # a flow function's `ChildCall`
            return event.number, event.follows
    return execution.site.node.meta.get("branch"), None


@dataclass(slots=True)
class _Round:
    """A reply that calls tools, the results so far, and where in the request they go."""

    reply: Message
    results: list[types.Content | None]
    position: int


class Chat:
    """A turn reads the log as it was when the turn began, and from then on only what it adds itself.

    It reads nothing of those that run beside it: the other children at each fork of its `branch`, save those that it
    `follows` there, and the threads that are `unfinished`.
    """

    def __init__(
        self,
        log: tuple[SpaceName, str],
        author: str,
        thread: str,
        turn: int,
        branch: Branch = (),
        *,
        recalls: bool = True,
        follows: Mapping[int, Callable[[int], bool]] | None = None,
        unfinished: Callable[[], set[str]] | None = None,
    ) -> None:
        self._space, self._name = log
        self.author = author
        self.thread = thread
        self.turn = turn
        self._place = thread, turn
        self._branch = branch
        self._recalls = recalls
        self._follows = follows or {}
        self._unfinished = unfinished
        self._log: Sequence[Message] | None = None
        self._read = 0
        self._contents: list[types.Content] = []
        self._rounds: dict[tuple[str, int], _Round] = {}

    def on_branch(self, child: int, follows: Callable[[int], bool] | None = None) -> Chat:
        """The place of one of the children that this turn runs at once."""
        branch = (*self._branch, (self.turn, child))
        before = {**self._follows, self.turn: follows} if follows else self._follows
        return Chat((self._space, self._name), self.author, self.thread, self.turn, branch, follows=before)

    def log(self, activation: Activation) -> Sequence[Message]:
        if self._log is None:
            self._log = activation.log(self._space, self._name, messages.Message)
        return self._log

    def add(
        self, activation: Activation, kind: Kind, content: types.Content | None, author: str = "", index: int = 0
    ) -> None:
        """Append a message when the node commits."""
        fields = {
            "kind": kind,
            "author": author or self.author,
            "thread": self.thread,
            "turn": self.turn,
            "content": content,
            "index": index,
            "branch": self._branch,
        }
        activation.append(self._space, self._name, assembled(messages.Message, fields, _ALL_FIELDS))

    def recent(self, activation: Activation) -> Iterator[Message]:
        """The messages of this thread that this turn may see, newest first, back to the input that began it."""
        for message in reversed(self.log(activation)):
            if message.thread == self.thread and not (self._branch and self._is_beside(message)):
                yield message
                if message.kind == "input":
                    return

    def latest(self, found: Iterator[Message]) -> Message | None:
        """The newest of these, which come newest first. Of children that ran at once, the last one's counts."""
        newest = next(found, None)
        if newest is None or not newest.branch:
            return newest
        forks = [fork for fork, _ in newest.branch]
        for (fork, child), mine in zip(newest.branch, self._branch, strict=False):
            if (fork, child) == mine:
                forks.remove(fork)
        together = takewhile(lambda each: any(fork in forks for fork, _ in each.branch), found)
        return _in_order([*reversed(list(together)), newest])[-1]

    def own(self, activation: Activation) -> Iterator[Message]:
        """What this turn has added, newest first."""
        return (message for message in self.recent(activation) if message.turn == self.turn)

    def contents(self, activation: Activation) -> list[types.Content]:
        """The request's messages. Each call reads only what is new, and every tool call gets a result."""
        log = self.log(activation)
        if self._read:
            self._absorb(log[self._read :], True)
        else:
            ledger = activation.run.ledger
            settled = ledger.settled.get((self._space, self._name), 0)
            if settled and self._recalls:
                self._contents = self._earlier_runs(ledger, log, settled).copy()
            self._absorb(_in_order(self._visible(log[settled:])), False)
        self._read = len(log)
        return self._contents.copy()

    def _earlier_runs(self, ledger: Ledger, log: Sequence[Message], settled: int) -> list[types.Content]:
        """No thread outlives its run, so these read the same in all of this author's turns, and are read only once."""
        key = (Chat, self._space, self._name, self.author)
        reader = Chat((self._space, self._name), self.author, "", 0)
        read, contents = ledger.views.get(key, (0, ()))
        reader._contents += contents
        reader._absorb(_in_order(list(log[read:settled])), False)
        ledger.keep_view(key, (settled, reader._contents))
        return reader._contents

    def _visible(self, log: Sequence[Message]) -> list[Message]:
        in_thread = in_turn = False
        beside = self._threads_beside(log, self._unfinished()) if self._unfinished else ()
        visible = []
        for message in log:
            if message.thread != self.thread:
                if self._recalls and not in_thread and message.thread not in beside:
                    visible.append(message)
                continue
            in_thread = True
            if message.kind == "input":
                visible.append(message)
            elif message.turn == self.turn:
                in_turn = True
                visible.append(message)
            elif self._recalls and not in_turn and not self._is_beside(message):
                visible.append(message)
        return visible

    def _threads_beside(self, log: Sequence[Message], unfinished: set[str]) -> set[str]:
        """Those that had not ended when this one began, such as the other items of a fan-out."""
        first = next((position for position, each in enumerate(log) if each.thread == self.thread), len(log))
        return unfinished | {each.thread for each in log[first:]}

    def _is_beside(self, message: Message) -> bool:
        """Whether it is from another child of a parallel flow that this turn is in."""
        for (fork, child), (its_fork, its_child) in zip(self._branch, message.branch, strict=False):
            if fork == its_fork and child != its_child:
                return not (fork in self._follows and self._follows[fork](its_child))
        return False

    def _absorb(self, fresh: Sequence[Message], only_own: bool) -> None:
        contents, rounds = self._contents, self._rounds
        changed: list[_Round] = []
        for message in fresh:
            kind, content, place = message.kind, message.content, (message.thread, message.turn)
            if only_own and place != self._place:
                continue
            if message.author != self.author and kind != "input":
                content = None if kind == "private" else message.as_context
            if kind == "result":
                if (answered := rounds.get(place)) is not None:
                    answered.results[message.index] = content
                    if not changed or changed[-1] is not answered:
                        changed.append(answered)
                continue
            if content is None or kind == "output" or not (parts := content.parts):
                continue
            if parts[0].thought and contents and _is_answer(contents[-1]):
                # As the provider put it at the time. Without it the two would merge, and so would their thoughts.
                contents.append(messages.user_content("Continue."))
            contents.append(content)
            if kind == "reply" and (calls := messages.calls_in(message.content)):
                opened = rounds[place] = _Round(message, [None] * len(calls), len(contents))
                changed.append(opened)
                contents.append(content)  # holds the place of the results
        for each in changed:
            alone = each.results[0] if len(each.results) == 1 else None
            contents[each.position] = self._results(each) if alone is None else alone

    def _results(self, answered: _Round) -> types.Content:
        """One message with a reply's results, in the order of its calls."""
        reply = answered.reply
        parts: list[types.Part] = []
        for call, result in zip(reply.calls, answered.results, strict=True):
            if result is None:
                result = plain.from_user([plain.result_part(call.id, call.name, plain.NO_RESULT)])
                result = result if reply.author == self.author else messages.attributed(result, reply.author)
            parts += (result and result.parts) or ()
        return plain.from_user(parts)


def _is_answer(content: types.Content) -> bool:
    return content.role == "model" and not any(part.function_call for part in content.parts or ())


def _in_order(log: list[Message]) -> list[Message]:
    """Messages thread by thread, and parallel children's child by child, whichever of them was quicker."""
    if len(log) < 2:
        return log
    threads = [thread for thread, _ in groupby([message.thread for message in log])]
    if len(threads) == len(set(threads)) and not any(message.branch for message in log):
        return log
    began: dict[object, int] = {}
    keys = []
    for position, message in enumerate(log):
        forks = ((began.setdefault((message.thread, fork), position), child) for fork, child in message.branch)
        keys.append(((began.setdefault(message.thread, position), 0), *forks, (position, 0)))
    return [log[key[-1][0]] for key in sorted(keys)]
