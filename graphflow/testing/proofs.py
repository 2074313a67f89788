"""`prove`: decides an invariant from the graph alone, where its shape is enough."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from graphflow.events import StopEvent
from graphflow.graph.compiler import compile
from graphflow.graph.model import END, START, Flow, Graph, related
from graphflow.graph.reach import reachable
from graphflow.testing.errors import CheckError
from graphflow.testing.invariants import Rule, at_most, before, eventually, never
from graphflow.testing.names import nodes_named
from graphflow.testing.reachability import Path, Reach, forks, may_follow, successors

Verdict = Literal["proved", "counterexample", "unknown"]
_DEPENDS = "that depends on guards, failures, timing or code that the graph cannot see"


@dataclass(frozen=True, repr=False)
class Proof:
    """True only if proved. A counter-example's `path` is one that the graph allows; a node's code may yet avoid it."""

    rule: Rule
    verdict: Verdict
    reason: str
    path: Path = ()

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def __repr__(self) -> str:
        if self.verdict == "counterexample":
            return f"{self.rule} has a counter-example: {' -> '.join(('START', *self.path))} ({self.reason})"
        return f"{self.rule} is proved: {self.reason}" if self else f"cannot tell whether {self.rule}: {self.reason}"


def prove(flow: Flow, rule: Rule, turns: int = 1) -> Proof:
    """Whether the rule holds for every input, reply, answer, order and failure, in sessions of up to `turns` runs."""
    if not isinstance(rule, Rule):
        raise CheckError(f"prove takes before, never, eventually or at_most, not {rule!r}; give a function to check")
    if type(turns) is not int or turns < 1:
        raise CheckError(f"turns must be a whole number above 0, not {turns!r}")
    graph = compile(flow)
    rule.validate(graph)
    if graph.setups:
        return Proof(rule, "unknown", "some of the flow's tools are known only when their server is open")
    if isinstance(rule, before):
        proof = _before(graph, rule)
    elif isinstance(rule, never):
        proof = _never(graph, rule, turns)
    elif isinstance(rule, eventually):
        proof = _eventually(graph, rule)
    elif isinstance(rule, at_most) and rule.times >= turns and not _follows(graph, rule.name, rule.name):
        proof = Proof(rule, "proved", f"no loop or fork leads to {rule.name} twice in a run")
    else:
        proof = Proof(rule, "unknown", "that depends on values, which only check explores")
    # The graph knows nothing of values, so the rule was decided without its per= and where=.
    is_stronger = (rule.where and isinstance(rule, eventually)) or (rule.per and isinstance(rule, before | eventually))
    is_weaker = not isinstance(rule, eventually) and bool(rule.where or (rule.per and isinstance(rule, never)))
    if (proof and is_stronger) or (proof.verdict == "counterexample" and is_weaker):
        return Proof(rule, "unknown", "its per= or where= depends on values, which only check explores")
    return proof


def _path_to(reach: Reach, names: Iterable[str]) -> Path | None:
    return min((reach.started[name] for name in sorted(names) if name in reach.started), key=len, default=None)


def _before(graph: Graph, rule: before) -> Proof:
    blocked, wanted = nodes_named(graph, rule.first), nodes_named(graph, rule.name)
    if _path_to(Reach(graph, blocked), wanted) is None:
        return Proof(rule, "proved", f"every way to {rule.name} goes through {rule.first}")
    if any(first.startswith(f"{name}/") for first in blocked for name in wanted):
        return Proof(rule, "unknown", f"{rule.first} is inside {rule.name}")
    if path := _path_to(Reach(graph, blocked, plainly=True), wanted):
        return Proof(rule, "counterexample", f"it does not wait for {rule.first}", path)
    return Proof(rule, "unknown", f"there may be a way round {rule.first}; {_DEPENDS}")


def _follows(graph: Graph, earlier: str, later: str) -> bool:
    firsts, seconds = nodes_named(graph, earlier), nodes_named(graph, later)
    is_shared = earlier == later and len(firsts) > 1  # one tool of several agents
    return is_shared or any(may_follow(graph, first, second) for first in firsts for second in seconds)


def _never(graph: Graph, rule: never, turns: int) -> Proof:
    wanted = nodes_named(graph, rule.name)
    if _path_to(Reach(graph), wanted) is None:
        return Proof(rule, "proved", f"nothing can give {rule.name} its inputs")
    path = _path_to(Reach(graph, plainly=True), wanted)
    if rule.after is None:
        if path:
            return Proof(rule, "counterexample", f"it leads to {rule.name}", path)
        return Proof(rule, "unknown", f"there may be a way to {rule.name}; {_DEPENDS}")
    if turns == 1 and not _follows(graph, rule.after, rule.name):
        return Proof(rule, "proved", f"within a run, {rule.name} neither follows {rule.after} nor runs beside it")
    earlier = nodes_named(graph, rule.after)
    if path and not earlier.isdisjoint(path[:-1]) and not any(path[-1].startswith(f"{each}/") for each in earlier):
        return Proof(rule, "counterexample", f"it passes {rule.after} first", path)
    if way := _state_machine_path(graph, rule.after, rule.name):
        return Proof(rule, "counterexample", f"it passes {rule.after} first", way)
    return Proof(rule, "unknown", f"{rule.name} may follow {rule.after}, run beside it, or run in a later turn")


def _eventually(graph: Graph, rule: eventually) -> Proof:
    wanted = nodes_named(graph, rule.name)
    if rule.after is not None:
        if not _is_state_machine(graph, rule.after, rule.name):
            return Proof(rule, "unknown", "with after=, it is decided only for graphs with no forks, joins or handlers")
        edges = [edge for edge in (*graph.edges, *graph.exits) if edge.target != rule.name]
        edges = [edge for edge in edges if edge.target != END or related(edge.event, [StopEvent])]
        if END not in reachable([rule.after], edges):
            return Proof(rule, "proved", f"every way from {rule.after} to a stop goes through {rule.name}")
        if path := _state_machine_path(graph, rule.after, END, avoiding=rule.name):
            return Proof(rule, "counterexample", f"it stops without {rule.name}", path)
        return Proof(rule, "unknown", f"there may be a way round {rule.name}; {_DEPENDS}")
    blocked = wanted | _sure_senders(graph, wanted)
    if Reach(graph, blocked).completion is None:
        return Proof(rule, "proved", f"no run can complete without {rule.name}")
    is_side = any(name in wanted and node.name in holder.side_nodes for name, node, holder in graph.walk())
    if not is_side and (path := Reach(graph, blocked, plainly=True).completion):
        return Proof(rule, "counterexample", f"it stops without {rule.name}", path)
    return Proof(rule, "unknown", f"there may be a way round {rule.name}; {_DEPENDS}")


def _sure_senders(graph: Graph, names: frozenset[str]) -> set[str]:
    """A stop lets side nodes finish, so a node that always sends to one of these is as good as that one."""
    found = set()
    for name, node, holder in graph.walk():
        is_plain_side = node.name in holder.side_nodes and node.body and not node.is_join and "tool" not in node.meta
        if name not in names or not is_plain_side or holder.handlers:
            continue
        for edge in holder.edges:
            if edge.target != node.name or edge.guard or edge.otherwise or edge.event is not edge.output:
                continue
            sender = holder.nodes.get(edge.source)
            if sender and all(
                any(sender.outlets[i] == ((edge.output,), False) for i in each) for each in sender.returns
            ):
                found.add(name.removesuffix(node.name) + edge.source)
    return found


def _is_state_machine(graph: Graph, *names: str) -> bool:
    """Whether it does one thing at a time, and has these nodes at its top."""
    is_plain = all(name in graph.nodes and "tool" not in graph.nodes[name].meta for name in names if name != END)
    return is_plain and not graph.handlers and not forks(graph) and not any(n.is_join for n in graph.nodes.values())


def _state_machine_path(graph: Graph, through: str, target: str, avoiding: str = "") -> Path | None:
    if not _is_state_machine(graph, through, target) or (target != END and target not in successors(graph, through)):
        return None
    reach = Reach(graph, plainly=True)
    if through not in reach.started:
        return None
    paths = [reach.started[through]]
    seen = {START, avoiding}
    for path in paths:
        edges = [edge for edge in (*graph.edges, *graph.exits) if edge.source == path[-1]]
        if any(edge.guard and edge.guard.fields is None for edge in edges):
            continue
        for edge in edges:
            if edge.possible or edge.target in seen or (edge.target == END and not related(edge.event, [StopEvent])):
                continue
            if edge.target == target:
                return path if target == END else (*path, target)
            seen.add(edge.target)
            paths.append((*path, edge.target))
    return None
