"""The default view of an agent's graph: who calls what, and who hands over to whom, in as few lines as say it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from graphflow.graph.model import END, START, Edge, Graph, Node
from graphflow.visualize.wires import Wire, wires_of

_ROUTING_FIELDS = {"to", "tool", "child"}


@dataclass
class View:
    """What to draw of one graph. `hubs` are nodes that stand for transfers between any two of their neighbours."""

    hidden: set[str]
    wires: list[Wire]
    shows_start: bool = True
    hubs: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    note: str = ""


def view_of(graph: Graph, words: dict[str, str], is_nested: bool) -> View:
    is_agent = "agent" in graph.meta
    hidden = {name for name, node in graph.nodes.items() if _is_plumbing(node, is_agent)}
    view = View(hidden, wires_of(graph, hidden))
    if is_agent:
        for wire in view.wires:
            wire.label = _label(wire, words)
        if any(edge.role == "transfer" for edge in graph.edges):
            _fold_conversation(view, words)
        else:
            _fold_calls(graph, view, words, is_nested)
    return view


def _is_plumbing(node: Node, is_agent: bool) -> bool:
    """The transfer tool goes too, since the transfers themselves are drawn."""
    return node.graph is None and (node.plumbing or (is_agent and node.name == "transfer_to_agent"))


def _label(wire: Wire, words: dict[str, str]) -> str | None:
    """The events between an agent's nodes are the compiler's own, and their names would tell a reader nothing."""
    first = wire.paths[0][0]
    if wire.role in ("transfer", "escalation"):
        return words[wire.role]
    if not first.event.__module__.startswith("graphflow.agents."):
        return None
    is_users = first.guard is not None and not _ROUTING_FIELDS.intersection(first.guard.fields or ())
    return None if is_users or (first.otherwise and len(wire.paths[0]) == 1) else ""


def _fold_calls(graph: Graph, view: View, words: dict[str, str], is_nested: bool) -> None:
    """A call and its result share a line, and a turn that ends after a call ends from the caller."""
    entering: defaultdict[str, list[Wire]] = defaultdict(list)
    for wire in view.wires:
        entering[wire.target].append(wire)
    is_call = {wire: any(_is_call(edge) for edge in wire.edges) and wire.target != END for wire in view.wires}
    callers = {wire.source for wire in view.wires if is_call[wire]}
    waits = {name for name, node in graph.nodes.items() if node.kind == "human" and name.endswith(".input")}
    called = {wire.target for wire in view.wires if is_call[wire] and wire.source != wire.target}
    called |= {wire.target for wire in view.wires if wire.source in called & waits} - callers - {END}
    exits = {wire.role: wire for wire in entering[END] if wire.source in callers}
    kept = []
    for wire in view.wires:
        if wire.source in called and wire.target in callers:
            for way_in in entering[wire.source]:
                way_in.returns += tuple(wire.paths)
                way_in.label = ""
        elif wire.source in called and wire.target == END and wire.role in exits:
            exits[wire.role].paths += wire.paths
            exits[wire.role].possible &= wire.possible
        elif wire.source != wire.target or not is_call[wire]:
            kept.append(wire)
    view.labels = dict.fromkeys(called & waits, words["confirm"])
    if is_nested and any(node.kind == "llm" for node in graph.nodes.values()):
        # The lines to and from the agent's box say where its turn begins and ends.
        kept = [wire for wire in kept if wire.source != START and wire.target != END]
        view.shows_start = False
    elif "model" in graph.nodes and graph.nodes["model"].kind == "llm":
        view.labels["model"] = graph.name  # an agent on its own has no box to carry its name
    if rounds := getattr(graph.meta["agent"], "max_iterations", None):
        first = {wire.target for wire in kept if wire.source == START}
        for wire in kept:
            if wire.target in first and wire.source != START:
                wire.label = words["max_executions"].format(rounds)
    # The way around an agent that its before_agent_callback may take says nothing about its shape.
    view.wires = [wire for wire in kept if (wire.source, wire.target) != (START, END)]


def _is_call(edge: Edge) -> bool:
    return edge.event.__name__ in ("ToolCallEvent", "CodeEvent", "ChildCall")


def _fold_conversation(view: View, words: dict[str, str]) -> None:
    """Draws the tree of transfers. What holds for all of the agents is said once, in a note or a mark."""
    sure = {(wire.source, wire.target): wire for wire in view.wires if wire.role == "transfer" and not wire.possible}
    guesses = [wire for wire in view.wires if wire.role == "transfer" and wire.possible]
    entry = next(wire for wire in view.wires if wire.source == START)
    kept = [entry]
    reached = [entry.target]
    for parent in reached:
        children = [target for source, target in sure if source == parent and target not in reached]
        peers = [name for name in children if (name, parent) in sure]
        if len(peers) > 1 and all(pair in sure for pair in itertools.permutations(peers, 2)):
            kept += _hub(view, parent, peers, sure)
        for name in children:
            if wire := sure.pop((parent, name), None):
                reverse = sure.pop((name, parent), None)
                wire.returns = tuple(reverse.paths) if reverse else ()
                kept.append(wire)
        reached += children
    kept += sure.values()
    others = [wire for wire in view.wires if wire.role != "transfer" and wire is not entry]
    kept += (wire for wire in others if wire.source != START and (wire.target != END or wire.role != "flow"))
    # An agent that no transfer is offered for keeps the lines by which it can be reached after all.
    linked = {*reached, END, *(target for _, target in sure)}
    rare = (*guesses, *(wire for wire in others if wire.source == START))
    kept += (wire for wire in rare if wire.target not in linked and wire.source != wire.target)
    view.marks = {wire.source: words["anywhere"] for wire in guesses}
    view.wires, view.note = kept, words["conversation"]


def _hub(view: View, parent: str, peers: list[str], sure: dict[tuple[str, str], Wire]) -> list[Wire]:
    hub = f"{parent} ⇄"
    view.hubs.append(hub)
    among = [sure.pop(pair) for pair in itertools.permutations([parent, *peers], 2)]

    def spoke(name: str, source: str, target: str, label: str | None) -> Wire:
        paths = [path for wire in among if wire.target == name for path in wire.paths]
        returns = tuple(path for wire in among if wire.source == name for path in wire.paths)
        return Wire(source, target, paths, "transfer", False, returns, label=label)

    return [spoke(parent, parent, hub, among[0].label), *(spoke(name, hub, name, "") for name in peers)]
