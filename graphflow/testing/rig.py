"""`Rig`: a flow made ready for stories, with the test's options checked and its strategies built once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict, TypeVar

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from pydantic import BaseModel

from graphflow.agents.tools.base import BaseTool
from graphflow.engine.activation import Limits
from graphflow.engine.layout import layout_of
from graphflow.engine.threads import thread_stand_in
from graphflow.graph.compiler import compile
from graphflow.graph.model import SEPARATOR, Flow, Graph, Node, Shape
from graphflow.models import BaseLlm
from graphflow.runtime.errors import InputError
from graphflow.runtime.inputs import start_event
from graphflow.runtime.options import RunnerOptions, check_names
from graphflow.runtime.runner import Runner
from graphflow.testing import isolation
from graphflow.testing.choices import outside_event
from graphflow.testing.errors import CheckError
from graphflow.testing.instances import instances
from graphflow.testing.invariants import Rule
from graphflow.testing.mentions import Mentions
from graphflow.testing.names import is_agents_model, nodes_named
from graphflow.testing.replies import Schemas
from graphflow.testing.results import Results, code_of
from graphflow.testing.substitutes import FAKE, with_substitutes
from graphflow.testing.trace import Trace
from graphflow.testing.values import Values
from graphflow.testing.virtual_time import VirtualLoop

T = TypeVar("T")
Invariant = Callable[[Trace], object]
_RANDOM = frozenset({"random", "randint", "randrange", "choice", "choices", "shuffle", "uniform", "gauss"})
_PATIENCE = 30.0
"""Real work must not be overtaken by a virtual timeout."""
_OURS = {"store": "keeps the journal itself", "clock": "runs in virtual time", "intercept": "intercepts every call"}


class Options(TypedDict, total=False):
    """What `check` and `replay` take beside `Runner`'s options. See docs/testing.md."""

    strategies: Mapping[Any, SearchStrategy[Any]]
    state: Mapping[str, Any] | SearchStrategy[Mapping[str, Any]] | None
    user: str | None
    allow: type[BaseException] | Sequence[type[BaseException]]
    allow_races: bool
    allow_network: bool
    threads: bool
    restart: Callable[[Mapping[Any, Any]], object] | None


class Rig:
    is_telling = False
    """Whether the stories that are played now will be shown."""

    def __init__(
        self,
        flow: Flow,
        loop: VirtualLoop,
        inputs: Any,
        invariants: Iterable[Invariant],
        fakes: Mapping[Any, Any] | None,
        real_tools: Iterable[Any],
        faults: bool,
        options: Mapping[str, Any],
    ) -> None:
        _check_options(options)
        self.loop = loop
        self.options = options
        self.faults = faults
        self._inputs = inputs
        self.listed_inputs = [] if isinstance(inputs, SearchStrategy) else _listed(inputs)
        if any(isinstance(each, Rule) for each in self.listed_inputs):
            raise CheckError("check's second argument is inputs; pass the rules as invariants=[...]")
        self._context = loop.new_context()
        self._opened: Runner | None = None
        self._real_calls = 0
        self._idle_sockets = 0
        self._made: dict[Any, Any] = {}
        self.runner_options = {name: value for name, value in options.items() if name not in Options.__optional_keys__}
        real_tools = _listed(real_tools)
        if not isinstance(fakes := fakes or {}, Mapping):
            raise CheckError(f'fakes maps each node to its stand-in, as in fakes={{"send": ...}}; it is not {fakes!r}')
        self.graph = self._open(_without_faked_insides(compile(flow), fakes), keep_open=bool(real_tools))
        if not options.get("threads"):
            self._context.run(thread_stand_in.set, isolation.without_thread)
        self.layout = layout_of(self.graph)
        self.nodes = {name: node for name, node, _ in self.graph.walk()}
        self.invariants = [invariants] if callable(invariants) else _listed(invariants)
        for each in self.invariants:
            if isinstance(each, Rule):
                each.validate(self.graph)
            elif not callable(each):
                raise CheckError(f"an invariant is a function of the trace, not {each!r}")
        self.fakes = {full: fake for name, fake in fakes.items() for full in self._fakeable(name)}
        self.faked_models = [name for name in self.fakes if is_agents_model(self.nodes[name])]
        self.real_tools = {full for name in real_tools for full in self._tools_named(name)}
        if both := self.real_tools & self.fakes.keys():
            raise CheckError(f"{min(both)} is in both fakes and real_tools")
        self.allowed = tuple(_listed(options.get("allow")))
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in self.allowed):
            raise CheckError(f"allow takes exception classes, as in allow=[KeyError], not {options['allow']!r}")
        self.mentions = mentions_of(self.graph)
        self.mentions.add(options.get("config"))
        for each in self.invariants:
            self.mentions.add(each.predicates if isinstance(each, Rule) else each)
        self.uses_random = not _RANDOM.isdisjoint(self.mentions.names)
        self.values = Values(self.mentions, options.get("strategies"))
        self.max_steps: int | None = options.get("max_steps", Limits().max_steps)
        # A generated model need not ever be content, so its loops are cut far sooner than a real one's.
        models = sum(node.kind == "llm" for node in self.nodes.values())
        members = (each.meta["member"] for each in self.graph.graphs() if "member" in each.meta)
        rounds = [each.agent.max_iterations or 0 for each in members]
        rounds += [node.policy.max_executions or 0 for node in self.nodes.values()]
        self.runner_options.setdefault("max_model_calls", min(20 + models * (3 + max(rounds, default=0)), 500))

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        return self.loop.run_until_complete(self.loop.create_task(main, context=self._context.copy()))

    def close(self) -> None:
        if self._opened:
            self.loop.idle_sockets = 0
            self.run(self._opened.close())
            self._opened = None

    async def for_real(self, proceed: Callable[[], Awaitable[Any]]) -> Any:
        """Run a tool that the test named, which may use the network."""
        token = isolation.on_network.set(None)
        self._real_calls += 1
        self.loop.idle_sockets = 0
        try:
            return await proceed()
        finally:
            self._real_calls -= 1
            self.loop.idle_sockets = 0 if self._real_calls else self._idle_sockets
            isolation.on_network.reset(token)

    def resources(self) -> Mapping[Any, Any]:
        given = self.options.get("resources") or {}
        made: Mapping[Any, Any] = given() if callable(given) else given
        return made

    @cached_property
    def schemas(self) -> Schemas:
        return Schemas(self.values, (self.nodes[name].name for name in self.real_tools))

    @cached_property
    def inputs(self) -> SearchStrategy[Any]:
        given = self._inputs
        if isinstance(given, SearchStrategy):
            return given
        if given is not None:
            if not self.listed_inputs:
                raise CheckError("inputs is empty")
            return st.sampled_from(self.listed_inputs)
        return start_strategy(self.graph, self.values)

    def start_choice(self, given: Any) -> Any:
        try:
            return outside_event(start_event(self.graph, given))
        except InputError as error:
            raise CheckError(f"inputs= gave something that cannot start a run: {error}") from None

    def events(self, event: type) -> SearchStrategy[Any]:
        return self.once(event, lambda: instances(event, self.values))

    def results(self, tool: BaseTool) -> Results:
        return self.once(id(tool), lambda: Results(tool, self.values.harmless()))

    def outputs(self, node: Node) -> SearchStrategy[Any]:
        """Whatever the node's annotation allows."""

        def shaped(shape: Shape) -> SearchStrategy[Any]:
            if shape is None or isinstance(shape, tuple):
                return st.none() if shape is None else st.tuples(*map(shaped, shape))
            one = st.one_of([self.events(each) for each in node.outlets[shape].types])
            return st.lists(one, max_size=3) if node.outlets[shape].many else one

        return self.once(node, lambda: st.one_of([shaped(each) for each in node.shapes]))

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def _open(self, graph: Graph, keep_open: bool) -> Graph:
        """Ask MCP servers for their tools once, and not for every story."""
        self.loop.patience = _PATIENCE
        if not graph.setups:
            return graph
        given = {name: self.options[name] for name in ("config", "translations", "embedder") if name in self.options}
        runner = self._opened = Runner(graph, resources=self.resources(), **given)
        self.run(runner.open())
        if not keep_open:
            self.close()
        self._idle_sockets = self.loop.idle_sockets = self.loop.open_sockets
        return replace(runner.graph, setups={})

    def _fakeable(self, name: Any) -> list[str]:
        names = sorted(nodes_named(self.graph, name))
        for each in names:
            if self.nodes[each].plumbing:
                raise CheckError(f"{each} only holds an agent together; fake the agent, its model or a tool")
        return [each + SEPARATOR + FAKE if self.nodes[each].graph else each for each in names]

    def _tools_named(self, name: Any) -> frozenset[str]:
        names = nodes_named(self.graph, name)
        for each in names:
            if self.nodes[each].kind not in ("tool", "code") or self.nodes[each].graph:
                raise CheckError(f"{each} is in real_tools, but is no function tool or code node; steps always run")
        return names


@contextmanager
def rigged(flow: Flow, *arguments: Any) -> Iterator[Rig]:
    """Use it where no event loop is running."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner, isolation.watching():
        loop = runner.get_loop()
        assert isinstance(loop, VirtualLoop)
        rig = Rig(flow, loop, *arguments)
        try:
            yield rig
        finally:
            rig.close()


def _listed(given: Any) -> list[Any]:
    """Several things, one or none. Texts, dicts and events can be iterated too, but each is one thing."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | BaseModel | type)
    return list(given) if is_several else [] if given is None else [given]


def _without_faked_insides(graph: Graph, fakes: Iterable[Any]) -> Graph:
    names: set[str] = set()
    for name in fakes:
        with suppress(CheckError):  # names are checked later, once MCP servers have listed their tools
            names |= nodes_named(graph, name)
    return with_substitutes(graph, [name for name, node, _ in graph.walk() if node.graph and name in names])


def _check_options(options: Mapping[str, Any]) -> None:
    known = Options.__optional_keys__ | RunnerOptions.__optional_keys__
    for name in options:
        if name in _OURS:
            raise CheckError(f"check takes no {name}=, since it {_OURS[name]}")
    check_names("check", options, known.difference(_OURS))
    if not isinstance(model := options.get("model"), str | BaseLlm | None) and not callable(model):
        raise CheckError(f"model must be a model, as in model=ScriptedModel([...]), not {model!r}")


def mentions_of(graph: Graph) -> Mentions:
    mentions = Mentions()
    mentions.add_graph(graph)
    for each in graph.graphs():
        if member := each.meta.get("member"):
            for value in (*vars(member.agent).values(), *map(code_of, member.tools)):
                if callable(value) or isinstance(value, list):
                    mentions.add(value)
            mentions.add([tool.require_confirmation for tool in member.tools])
    return mentions


def start_strategy(graph: Graph, values: Values) -> SearchStrategy[Any]:
    member = graph.meta.get("member")
    while member and not member.agent.input_schema and not member.is_llm and member.children:
        member = member.children[0]
    if member and (schema := member.agent.input_schema):
        return instances(schema, values).map(lambda each: each.model_dump_json(by_alias=True))
    return st.one_of([instances(each, values) for each in graph.start_events])
