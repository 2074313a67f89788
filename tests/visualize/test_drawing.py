"""What is drawn of a graph."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from graphflow import END, START, Agent, AgentTool, LocaleString, StopEvent, UserMessageEvent, Workflow, compile, step
from graphflow import visualize as v
from graphflow.cli.targets import load_flow
from graphflow.visualize import images
from tests.visualize.flows import awkward, chain, company, essay, machine, report

EXAMPLES = sorted(each.parent for each in (Path(__file__).parents[2] / "examples").glob("[!_]*/agent.py"))


def lines(flow, **options):
    drawing = v.draw(flow, **options)
    return {(drawing.by_id[edge.source].name, drawing.by_id[edge.target].name): edge for edge in drawing.edges}


def all_edges(graph, prefix=""):
    found = Counter((prefix + edge.source, prefix + edge.target) for edge in (*graph.edges, *graph.exits))
    return sum((all_edges(node.graph, f"{prefix}{name}/") for name, node in graph.nodes.items() if node.graph), found)


def agent(name, **options):
    return Agent(name=name, model="m", instruction=name, **options)


class Greeter(Workflow):
    @step(name=LocaleString(en="Greet", de="Grüßen"), retry=2)
    async def greet(self, message: UserMessageEvent) -> StopEvent:
        return StopEvent()


@pytest.mark.parametrize("flow", [essay(), report(), company(), *map(awkward, range(6))])
def test_exactly_the_graphs_edges_are_drawn(flow):
    drawing = v.draw(flow, plumbing=isinstance(flow, Agent))
    drawn = Counter((drawing.by_id[edge.source].name, drawing.by_id[edge.target].name) for edge in drawing.edges)
    assert drawn == all_edges(compile(flow))


def test_an_open_sub_graph_that_branches_at_its_start_and_exits_early_has_every_edge():
    class Race(Workflow):
        @step
        async def quick(self, message: UserMessageEvent) -> StopEvent: ...

        @step
        async def slow(self, message: UserMessageEvent) -> StopEvent | None: ...

    class Outer(Workflow):
        race = step.call(Race)

    inner = {(f"race/{START}", f"race/{name}") for name in ("quick", "slow")}
    inner |= {(f"race/{name}", f"race/{END}") for name in ("quick", "slow")}
    assert set(lines(Outer)) == {(START, "race"), ("race", END), *inner}
    assert set(lines(Outer, depth=0)) == {(START, "race"), ("race", END)}


def test_edges_are_styled_and_labelled_by_what_they_do():
    found = {ends: (edge.style, edge.label) for ends, edge in lines(report()).items()}
    assert found["split", "summarise"] == ("fanout", "each Document")
    assert found["summarise", "merge"] == ("join", "all Summary")
    assert found["summarise", "log_error"] == ("error", "ExceptionEvent")
    assert found["essay/review", "essay/write"] == ("loop", "Feedback")
    assert found[f"essay/{START}", "essay/write"] == ("flow", "UserMessageEvent")
    assert found["ask.input", "publish"] == ("flow", "Approval [approved = True]")
    assert found["ask.input", "hand_over"] == ("flow", "Approval [otherwise]")
    assert found["hand_over", END] == ("escalation", "EscalationEvent")


def test_a_node_carries_its_policy_and_details_but_no_path_of_this_machine():
    write = json.loads(v.to_json(essay()))["nodes"][1]
    assert write["marks"] == ["3 attempts", "timeout 30 s"]
    assert write["details"]["inputs"] == "topic: UserMessageEvent\nfeedback: Feedback | None"
    assert write["details"]["description"] == "Writes a draft."
    assert write["details"]["source"].startswith("visualize/flows.py:")


def test_a_tool_tells_its_own_arguments():
    nodes = {node["name"]: node for node in json.loads(v.to_json(company()))["nodes"]}
    assert nodes["sales/quote"]["details"]["inputs"] == "id: str"


def test_labels_marks_and_the_legend_follow_the_locale():
    assert "Greet  (2 attempts)" in v.to_text(Greeter, locale="ja")
    assert "Grüßen  (2 Versuche)" in v.to_text(Greeter, locale="de_CH")
    assert "Schritt" in v.to_dot(Greeter, locale="de")
    assert "Schritt" not in v.to_dot(Greeter, locale="de", legend=False)


def test_a_tree_shows_agents_models_and_tools_and_no_plumbing():
    kinds = Counter(node.kind for node in v.draw(company()).nodes)
    assert kinds == {"start": 1, "agent": 10, "llm": 10, "tool": 40, "human": 1, "hub": 4}


def test_no_line_goes_around_a_confirmation():
    inside = {ends for ends in lines(company()) if ends[0].startswith("refunds/")}
    assert {source for source, target in inside if target == "refunds/refund"} == {"refunds/refund.confirm.input"}
    assert {target for source, target in inside if "confirm" in source} == {"refunds/refund"}


def test_every_offered_transfer_is_on_a_line():
    offered = {(e.source, e.target) for e in compile(company()).edges if e.role == "transfer" and not e.possible}
    drawn = {key[:2] for edge in v.draw(company()).edges if edge.style == "transfer" for key in edge.edges}
    assert drawn == offered


def test_a_transfer_with_no_way_back_is_drawn_one_way():
    found = lines(agent("root", children=[agent("both"), agent("one", flow="single")]))
    assert found["root", "both"].both
    assert not found["root", "one"].both


def test_flows_of_agents_read_as_they_run():
    loop = Agent(name="again", flow="loop", max_iterations=3, children=[agent("a"), agent("b")])
    found = {ends: (edge.style, edge.label) for ends, edge in lines(loop).items()}
    assert found.keys() == {(START, "a"), ("a", "b"), ("b", "a"), ("b", END)}
    assert found["b", "a"] == ("loop", "max 3×")
    found = lines(Agent(name="both", flow="parallel", children=[agent("a"), agent("b")]))
    assert found.keys() == {(START, "a"), (START, "b"), ("a", END), ("b", END)}
    assert found["a", END].style == "join"


def test_calls_to_an_agent_tool_and_from_a_function_flow_are_drawn():
    async def by_hand(ctx):
        await ctx.run(ctx.children[0])

    assert lines(agent("boss", tools=[AgentTool(agent=agent("expert"))]))["model", "expert"].style == "call"
    call = lines(Agent(name="boss", flow=by_hand, children=[agent("expert")]))["flow", "expert"]
    assert (call.style, call.possible) == ("call", True)


@pytest.mark.parametrize("flow", [essay(), Greeter, agent("helper")])
def test_a_flow_shows_itself_in_a_notebook(flow):
    assert "<svg" in flow._repr_mimebundle_(include=None, exclude=None)["image/svg+xml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": -1}, "depth"),
        ({"direction": "LR"}, "'down' or 'right'"),
        ({"run": "r1"}, "runner.result"),
        ({"coverage": 1}, "missed_nodes"),
        ({"dept": 1}, "Did you mean 'depth'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((v.DrawingError, TypeError), match=message):
        v.to_mermaid(essay(), **options)


def test_a_graph_too_large_to_lay_out_is_drawn_collapsed_and_says_so():
    long = chain(1500)
    assert "more nodes" in v.to_svg(long)
    nested = v.to_svg(machine(["inside"], [("inside", "inside")], inner={"inside": long}))
    assert "drawn collapsed" in nested
    assert "step_0" not in nested
    assert "step_1499" in v.to_mermaid(long)


def test_a_small_tangle_is_collapsed_too():
    random, names = Random(0), [f"s{index}" for index in range(80)]
    edges = [(name, other) for name in names for other in random.sample(names, 12)]
    assert "drawn collapsed" in v.to_svg(machine(names, edges))


def test_a_layout_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(images, "SECONDS", 0.001)
    with pytest.raises(v.DrawingError, match="took more than"):
        v.to_svg(essay())


def test_a_graph_used_twice_at_each_of_many_levels_is_not_opened_without_end(monkeypatch):
    monkeypatch.setattr("graphflow.visualize.sketch.MAX_NODES", 200)
    graph = chain(1)
    for _ in range(17):
        graph = machine(["a", "b"], [("a", "b"), ("b", "a")], inner={"a": graph, "b": graph})
    assert "drawn collapsed" in v.to_mermaid(graph)


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_each_example_has_its_diagram_up_to_date(folder):
    fix = f"graphflow draw examples/{folder.name} -o examples/{folder.name}/diagram.mmd"
    assert (folder / "diagram.mmd").read_text(encoding="utf-8") == v.to_mermaid(load_flow(str(folder))), fix
