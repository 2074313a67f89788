"""A flow that is a function: `async def flow(ctx)`, which calls `await ctx.run(child)`.

It is one node, with an edge to and from each child. An execution of that node lets the coroutine go on until it waits
for children, and sends them their calls; the coroutine stays parked in the run's scratch space. Each execution logs a
`Stretch`, so that after a restart the function can be run again up to the same point.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError
from graphflow.agents.events import AgentReply, ChildCall, Done, TransferEvent, Turn
from graphflow.agents.flow_state import FlowState
from graphflow.agents.flow_timeouts import REPLAY_PATIENCE, Timeouts, Timing
from graphflow.agents.flows import BaseFlow
from graphflow.agents.typed import typed
from graphflow.engine.faults import FlowChanged
from graphflow.engine.state import State
from graphflow.engine.threads import outlast
from graphflow.events import ControlEvent, EscalationEvent, Frozen, StopEvent
from graphflow.graph import hints
from graphflow.graph.compiler import flow_name
from graphflow.graph.model import END, START, Flow
from graphflow.graph.text import suggestion
from graphflow.resources.artifacts import Artifacts
from graphflow.resources.deferred import messages, types

if TYPE_CHECKING:
    from graphflow.agents.flow_builder import FlowBuilder

Exit = AgentReply | EscalationEvent | TransferEvent
FlowCallable = Callable[["FlowContext"], Awaitable[Any]]

_SETTLING_TICKS = 16
"""Turns of the event loop in which calls that are made together, as by `asyncio.gather`, can all arrive."""


class ChildExit(ControlEvent):
    number: int
    exit: Exit


class Stretch(Frozen):
    """One execution: the exit that the function was given, the state that it read, and the children that it called."""

    order: int
    given: ChildExit | None = None
    timing: Timing = Timing()
    reads: dict[str, dict[str, list[JsonValue]]] = {}
    keys: dict[str, tuple[str, ...]] = {}
    calls: tuple[str, ...] = ()


class FlowContext(InvocationContext):
    """What a flow function is given. Its writes are committed at each `run`, and when it returns."""

    def __init__(self, parked: _Parked, context: InvocationContext) -> None:
        super().__init__(context.binding, context.activation)
        self._parked = parked

    @property
    def children(self) -> list[Flow]:
        return list(self.agent.children)

    @property
    def state(self) -> State:
        return self._parked.session

    @property
    def _artifacts(self) -> Artifacts:
        return self._parked.artifacts

    async def run(self, child: Flow | str) -> Exit:
        """Run a child, or the child of that name, and return how it ended. Several may be awaited at once."""
        names = [each.name for each in self.member.children]
        name = child if isinstance(child, str) else flow_name(child)
        if name not in names:
            raise AgentError(f"the flow of {self.agent_name} runs {name!r}, not its child. {suggestion(name, names)}")
        return await self._parked.call(name)


class _Artifacts(Artifacts):
    """Artifacts whose index is replayed like the state, and whose new bytes wait for the next commit."""

    def __init__(self, index: FlowState, context: InvocationContext) -> None:
        super().__init__(context.activation)
        self._index = self._state = index
        self._activation = self  # type: ignore[assignment]
        self._read = self.get_blob
        self.activation = context.activation
        self.unsaved: dict[str, bytes] = {}

    def put_blob(self, content: bytes) -> str:
        digest = self.activation.put_blob(content)
        self.unsaved[digest] = content
        return digest

    def get_blob(self, digest: str) -> bytes:
        return self.unsaved[digest] if digest in self.unsaved else self.activation.get_blob(digest)


class _Parked:
    """One turn of a flow function in this process."""

    def __init__(self, function: FlowCallable, context: InvocationContext) -> None:
        self.turn = asyncio.Lock()
        self.session, self._index = FlowState(context.activation, "session"), FlowState(context.activation, "artifacts")
        self.artifacts = _Artifacts(self._index, context)
        self._states = {"session": self.session, "artifacts": self._index}
        self._function, self._context = function, FlowContext(self, context)
        self._log = f"flow.{context.activation.execution.frame.number}"
        self._calls: list[tuple[str, asyncio.Future[Exit]]] = []
        self._sent = self._answered = self._stretches = 0
        self._running: dict[int, None] = {}
        """The calls that have been sent and have not ended."""
        self._timeouts = Timeouts(context.agent_name, self.turn.locked)
        self._news = asyncio.Event()
        self._task: asyncio.Task[Any] | None = None
        self._is_over = False

    def call(self, name: str) -> asyncio.Future[Exit]:
        future: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        self._timeouts.watch(future)
        self._calls.append((name, future))
        self._news.set()
        return future

    async def advance(self, given: ChildExit | None, context: InvocationContext) -> list[ChildCall] | Done | None:
        activation = context.activation
        if self._is_over:
            return None
        self._context.activation = self.artifacts.activation = activation
        if self._task is None:
            await self._replay(sorted(activation.log("run", self._log, Stretch), key=lambda each: each.order))
        for state in self._states.values():
            state.go_live()
        timing = self._timeouts.timing(given.number, len(self._running) > 1) if given else Timing()
        task = self._resume(given)
        if self._answered == self._sent:
            await self._until_call(self._sent)
        await self._settle()

        calls = self._new_calls()
        done = _ending(task.result(), context) if task.done() else None
        seen = {space: state.commit(activation) for space, state in self._states.items()}
        for content in self.artifacts.unsaved.values():
            activation.put_blob(content)
        self.artifacts.unsaved.clear()
        if done:
            self._is_over = True
            return done
        stretch = Stretch(
            order=self._stretches,
            given=given,
            timing=timing,
            reads={space: reads for space, (reads, _) in seen.items() if reads},
            keys={space: keys for space, (_, keys) in seen.items() if keys},
            calls=tuple(each.child for each in calls),
        )
        activation.append("run", self._log, stretch)
        self._sent, self._stretches = len(self._calls), self._stretches + 1
        return calls or None

    def _new_calls(self) -> list[ChildCall]:
        first, running = self._sent, tuple(self._running)
        made = range(first, len(self._calls))
        self._running |= dict.fromkeys(made)
        if made and len(self._running) > 1:
            self._refuse_races()
        return [ChildCall(child=self._calls[each][0], number=each, first=first, running=running) for each in made]

    def _refuse_races(self) -> None:
        """What compiling refuses in a parallel flow can only be seen here, once the calls are made."""
        nodes, writers = self._context.binding.graph.nodes, dict[str, str]()
        for name in (self._calls[number][0] for number in self._running):
            for key in nodes[name].meta["output_keys"]:
                if key in writers:
                    raise AgentError(
                        f"the flow of {self._context.agent_name} runs {writers[key]} and {name} at once, and both "
                        f"write the output_key {key!r}; give each its own, or use the replies that ctx.run returns"
                    )
                writers[key] = name

    async def stop(self) -> None:
        self._is_over = True
        if self._task and not self._task.done():
            self._task.cancel()
            await outlast([self._task])

    def _resume(self, given: ChildExit | None) -> asyncio.Task[Any]:
        if self._task is None:

            async def run() -> Any:
                return await self._function(self._context)

            self._task = asyncio.get_running_loop().create_task(run(), context=contextvars.copy_context())
            self._task.add_done_callback(self._on_done)
        if given:
            self._answered += 1
            self._running.pop(given.number, None)
            if not (future := self._calls[given.number][1]).done():
                future.set_result(given.exit)
        return self._task

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # marks it as seen; the execution that is under way, or the next, raises it
        self._news.set()

    async def _until_call(self, number: int) -> None:
        """Wait until the function has made that call, or has ended."""
        while len(self._calls) <= number and self._task and not self._task.done():
            self._news.clear()
            await self._news.wait()

    async def _settle(self) -> None:
        quiet = 0
        while quiet < _SETTLING_TICKS and self._task and not self._task.done():
            before = len(self._calls)
            await asyncio.sleep(0)
            quiet = quiet + 1 if before == len(self._calls) else 0

    async def _replay(self, stretches: Sequence[Stretch]) -> None:
        self._timeouts.expect([each.timing for each in stretches])
        for stretch in stretches:
            for space, state in self._states.items():
                state.replay(stretch.reads.get(space, {}), stretch.keys.get(space, ()))
            if stretch.given:
                await self._context.activation.untimed(self._timeouts.repeat(stretch.order, stretch.given.number))
                if stretch.timing.dropped:
                    await self._settle()
            task = self._resume(stretch.given)
            for name in stretch.calls:
                try:
                    # With a call still open it may be waiting for that, and then the recorded one never comes.
                    async with asyncio.timeout(REPLAY_PATIENCE if self._answered < len(self._calls) else None):
                        await self._until_call(self._sent)
                except TimeoutError:
                    pass
                made = self._calls[self._sent][0] if self._sent < len(self._calls) else None
                if made != name:
                    if task.done():
                        task.result()
                    raise FlowChanged(
                        f"the flow of {self._context.agent_name} ran {name} as its call {self._sent + 1}, but now runs "
                        f"{made or 'nothing'}; to be resumed, it must make the same calls from the same state"
                    )
                self._running[self._sent] = None
                self._sent += 1
            await self._settle()
            self._stretches += 1
        self.artifacts.unsaved.clear()


def _ending(returned: Any, context: InvocationContext) -> Done:
    if returned is None or isinstance(returned, Done):
        return returned or Done()
    if isinstance(returned, EscalationEvent):
        return Done(escalate=returned.reason)
    if isinstance(returned, TransferEvent) and returned.to in context.member.holders:
        return Done(transfer=returned.to)
    if isinstance(returned, AgentReply):
        return Done(output=returned.final_message, result=returned.result)
    if isinstance(returned, StopEvent) and not isinstance(returned, TransferEvent):
        return Done(text=returned.final_message, result=returned.result)
    if isinstance(returned, str | types.Content):
        return Done(text=returned if isinstance(returned, str) else messages.text_of(returned))
    raise AgentError(
        f"the flow of {context.agent_name} returned {type(returned).__name__}; "
        "return a text, a child's exit event, an EscalationEvent, or None"
    )


class FunctionFlow(BaseFlow):
    def __init__(self, function: FlowCallable) -> None:
        self._function = function

    def wire(self, builder: FlowBuilder) -> None:
        flow = builder.free_name("flow")
        outputs: list[Any] = [list[ChildCall], Done, None] if builder.children else [Done]
        takes = Turn | ChildExit if builder.children else Turn
        source = hints.defined_at(self._function) or builder.agent.source
        builder.add_node(typed(self._advance, outputs, event=takes, context=InvocationContext), flow, source=source)
        builder.add_edge(START, flow).add_edge(flow, END, on=Done)
        builder.may_end_with(EscalationEvent, possible=True)
        if builder.member.holders:
            builder.may_end_with(TransferEvent, possible=True)
        for child in builder.children:
            name = builder.add_call(child, ChildCall, ChildExit, _exit)
            builder.add_edge(flow, name, on=ChildCall, when={"child": name}, possible=True)
            builder.add_edge(name, flow, on=ChildExit, possible=True)

    async def _advance(self, event: Turn | ChildExit, context: InvocationContext) -> Any:
        run, key = context.activation.run, (FunctionFlow, context.activation.execution.frame)
        parked = run.scratch.get(key)
        if parked is None:
            parked = run.scratch[key] = _Parked(self._function, context)
            run.defer(parked.stop)
        async with parked.turn:
            try:
                return await parked.advance(event if isinstance(event, ChildExit) else None, context)
            except BaseException:
                await parked.stop()
                raise


def _exit(ending: ControlEvent, call: ChildCall) -> ChildExit:
    assert isinstance(ending, Exit)
    return ChildExit(number=call.number, exit=ending)
