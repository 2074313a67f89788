"""`InvocationContext` and `ToolContext`: what callbacks, instruction providers and tools are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

from graphflow.agents.errors import AgentError
from graphflow.agents.events import Call, ContentMessageEvent
from graphflow.engine.activation import Activation, Provider
from graphflow.engine.state import State
from graphflow.engine.work import Frame
from graphflow.events import UserMessageEvent
from graphflow.resources.artifacts import ArtifactError, Artifacts
from graphflow.resources.binding import Binding, MissingResource
from graphflow.resources.deferred import contents, messages, types
from graphflow.resources.history import SESSION_LOG, Chat, branch_of, own_log, thread_name
from graphflow.resources.model_calls import config_of

if TYPE_CHECKING:
    from graphflow.agents.agent import BaseAgent
    from graphflow.agents.tree import Member


@dataclass(frozen=True, slots=True)
class SessionView:
    """`context.session`, under ADK's names."""

    id: str
    app_name: str
    user_id: str | None
    state: State = field(repr=False)

    @property
    def events(self) -> NoReturn:
        raise AgentError(
            "session.events cannot be read during a run. A before_model_callback has the history in "
            "llm_request.contents, and afterwards the events are in `await runner.session(id)`."
        )


class InvocationContext:
    """One node's view of an agent's turn. What it writes is committed with that node, or not at all."""

    def __init__(self, binding: Binding, activation: Activation) -> None:
        self.binding = binding
        self.activation = activation
        self.member: Member = binding.graph.meta["member"]

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        if "member" not in binding.graph.meta or cls is ToolContext:
            raise MissingResource("Only an agent's callbacks, tools and flow get that; a step takes a ThreadContext.")
        return partial(cls, binding)

    @property
    def agent(self) -> BaseAgent:
        self.member.settle_parents()
        return self.member.agent

    @property
    def agent_name(self) -> str:
        return self.member.name

    @property
    def state(self) -> State:
        """The session's state."""
        return self.activation.state()

    @property
    def config(self) -> Any:
        """The run's `AgentConfig`, if it has one."""
        return config_of(self.binding, self.activation)

    @property
    def invocation_id(self) -> str:
        """The run's id."""
        return self.activation.run.run_id

    run_id = invocation_id

    @property
    def session_id(self) -> str:
        return self.activation.run.session_id

    @property
    def user_id(self) -> str | None:
        return self.activation.run.user

    @property
    def session(self) -> SessionView:
        return SessionView(self.session_id, self.activation.run.settings.app, self.user_id, self.state)

    @cached_property
    def idempotency_key(self) -> str:
        """The same for every attempt of this node's execution, also after a crash, and for no other."""
        return self.activation.idempotency_key

    @property
    def user_message(self) -> UserMessageEvent:
        """The message that the tree was started with."""
        start = _entry(self.activation.execution.frame)[0].start
        assert isinstance(start, UserMessageEvent)
        return start

    @property
    def user_content(self) -> types.Content:
        """The same, as a model gets it."""
        message = self.user_message
        if type(message) is ContentMessageEvent:
            return contents.from_user(messages.read_content(message.content).parts or [])
        return messages.user_content(message.text, message.attachments)

    def get_artifact(self, name: str, version: int | None = None) -> str | bytes | None:
        """An artifact's content, by default the latest; None if there is none."""
        return self._artifacts.load(name, version)

    def set_artifact(self, name: str, value: str | bytes | types.Part, mime_type: str | None = None) -> None:
        """Add a version."""
        if isinstance(value, str | bytes | bytearray):
            content: Any = value
        elif blob := getattr(value, "inline_data", None):
            content, mime_type = blob.data, mime_type or blob.mime_type
        elif (content := getattr(value, "text", None)) is None:
            raise ArtifactError(f"the artifact {name!r} must be text, bytes or a Part, not {type(value).__name__}")
        self._artifacts.save(name, content, mime_type)

    async def save_artifact(self, filename: str, artifact: str | bytes | types.Part) -> int:
        """ADK's spelling of `set_artifact`. Returns the version."""
        self.set_artifact(filename, artifact)
        return len(self._artifacts.versions(filename)) - 1

    async def load_artifact(self, filename: str, version: int | None = None) -> types.Part | None:
        """ADK's spelling of `get_artifact`, which gives a `Part`."""
        content = self.get_artifact(filename, version)
        if not isinstance(content, bytes):
            return None if content is None else contents.text_part(content)
        mime_type = self._artifacts.versions(filename)[-1 if version is None else version]["mime_type"]
        return types.Part.from_bytes(data=content, mime_type=mime_type or _type_by_name(filename))

    async def list_artifacts(self) -> list[str]:
        return list(self._artifacts)

    @cached_property
    def _artifacts(self) -> Artifacts:
        return Artifacts(self.activation)

    @property
    def chat(self) -> Chat:
        """This turn's place in the history. It is worked out from the frames, so a resume finds the same one."""
        activation = self.activation
        frame, scratch = activation.execution.frame, activation.run.scratch
        chat: Chat | None = scratch.get(frame)
        if chat is None:
            entry, branch, follows = _entry(frame)
            is_shared = entry.parent is None or entry.parent.site.node.history == "session"
            chat = scratch[frame] = Chat(
                SESSION_LOG if is_shared else own_log(entry.number),
                self.member.name,
                thread_name(activation.run.run_id, entry.number),
                frame.number,
                branch,
                recalls=self.member.agent.include_contents != "none",
                follows=follows,
                unfinished=partial(_threads_beside, entry, activation.run.run_id)
                if is_shared and entry.parent
                else None,
            )
        return chat


CallbackContext = InvocationContext
ReadonlyContext = InvocationContext


def _type_by_name(filename: str) -> str:
    import mimetypes

    kind, compression = mimetypes.guess_type(filename)
    return kind if kind and not compression else "application/octet-stream"


def _threads_beside(entry: Frame, run_id: str) -> set[str]:
    """The threads of the other trees that are running, and that this one is not a part of."""
    frames: list[Frame] = []
    while parent := entry.parent:
        entry = parent.frame
        frames += [each.child for each in entry.live.values() if each.child and each is not parent]
    for frame in frames:
        frames += [each.child for each in frame.live.values() if each.child]
    return {thread_name(run_id, frame.number) for frame in frames if frame.layout.graph.meta.get("is_entry")}


def _entry(frame: Frame) -> tuple[Frame, tuple[tuple[int, int], ...], dict[int, Callable[[int], bool]]]:
    """The frame in which the tree was given its message, and the parallel flows between that one and this."""
    branch: tuple[tuple[int, int], ...] = ()
    before = {}
    while not frame.layout.graph.meta.get("is_entry"):
        parent = frame.parent
        assert parent is not None
        frame = parent.frame
        child, follows = branch_of(parent)
        if child is not None:
            branch = ((frame.number, child), *branch)
        if follows:
            before[frame.number] = follows
    return frame, branch, before


@dataclass(slots=True)
class EventActions:
    """What a tool can ask for. Escalation goes before transfer, and transfer before `skip_summarization`."""

    skip_summarization: bool = False
    transfer_to_agent: str | None = None
    escalate: bool = False
    state_delta: dict[str, Any] = field(default_factory=dict)
    """Values to put in the state when the call ends."""


class ToolContext(InvocationContext):
    """One tool call's context. A tool takes it by this annotation, or by the name `tool_context`."""

    def __init__(self, context: InvocationContext, call: Call, resources: dict[str, Any]) -> None:
        self.binding, self.activation, self.member = context.binding, context.activation, context.member
        self.call = call
        self.resources = resources
        """What was injected for the tool's other parameters."""
        self.asked: EventActions | None = None
        """Its `actions`, once somebody has looked at them."""

    @property
    def actions(self) -> EventActions:
        self.asked = self.asked or EventActions()
        return self.asked

    @actions.setter
    def actions(self, actions: EventActions) -> None:
        self.asked = actions

    @property
    def function_call_id(self) -> str:
        return self.call.call_id

    @property
    def function_call_event_id(self) -> str:
        """Names the model's reply, so the calls of one reply share it."""
        return self.call.event_id

    def request_confirmation(self, **_: Any) -> NoReturn:
        """ADK's way to ask from inside a tool, which is refused: a wait is a node that comes before the tool's."""
        raise AgentError(
            f"{self.call.tool} cannot ask for confirmation while it runs. Remove request_confirmation and "
            f"tool_confirmation, and give the agent FunctionTool({self.call.tool}, require_confirmation=True), or a "
            "function of the arguments in place of True: the tool then runs only once the call is approved."
        )

    @property
    def tool_confirmation(self) -> NoReturn:
        self.request_confirmation()
