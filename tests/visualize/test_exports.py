"""Each format, read back by its own parser, has exactly the drawing's nodes and edges, and names as written."""

import json
import math
import os
import re
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import networkx as nx
import pygraphviz
import pytest

from graphflow import MissingExtra
from graphflow import visualize as v
from tests.visualize.flows import awkward, company, dense, machine, report

FLOWS = [*(awkward(seed) for seed in range(6)), report(), company()]
every_flow = pytest.mark.parametrize("flow", FLOWS, ids=range(len(FLOWS)))


def ends(drawing):
    return Counter((edge.source, edge.target) for edge in drawing.edges)


def labels(drawing):
    named = {node.label for node in drawing.nodes if node.kind not in ("start", "end", "hub")}
    return named | {edge.label for edge in drawing.edges if edge.label}


async def test_mermaid_reads_back_the_drawing_and_shows_each_label_as_written(read_mermaid):
    for flow in FLOWS:
        drawing, read = v.draw(flow), await read_mermaid(v.to_mermaid(flow))
        assert read["warnings"] == []
        assert sorted(read["nodes"]) == sorted(node.id for node in drawing.nodes)
        assert Counter(map(tuple, read["edges"])) == ends(drawing)
        assert labels(drawing) - set(read["texts"]) - {"technical", "on_call"} == set()  # these two have a mark


async def test_mermaid_has_a_legend_on_request(read_mermaid):
    read = await read_mermaid(v.to_mermaid(report(), legend=True))
    assert {"fan-out", "join", "waits for an answer"} <= set(read["texts"])


@every_flow
def test_graphviz_reads_back_the_drawing(flow):
    drawing, read = v.draw(flow), pygraphviz.AGraph(string=v.to_dot(flow))

    def clusters(graph):
        return [name for each in graph.subgraphs() for name in (each.name.removeprefix("cluster_"), *clusters(each))]

    def joined(edge):
        pair = [
            (edge.attr.get(end) or "").removeprefix("cluster_") or node
            for end, node in zip(("ltail", "lhead"), edge, strict=True)
        ]
        source, target = map(drawing.by_id.get, pair)
        if (source.kind, target.kind) == ("end", "start"):  # a sub-graph that leads to itself
            return source.parent, target.parent
        return tuple(reversed(pair) if edge.attr.get("dir") == "back" else pair)

    assert sorted([*read.nodes(), *clusters(read)]) == sorted(node.id for node in drawing.nodes)
    assert Counter(map(joined, read.edges())) == ends(drawing)


@every_flow
def test_an_svg_shows_each_label_as_written(flow):
    root = ElementTree.fromstring(v.to_svg(flow))
    texts = {each.text.replace("\xa0", " ").strip() for each in root.iterfind(".//{*}text") if each.text}
    assert labels(v.draw(flow)) - texts == set()
    assert len(root.findall(".//{*}g[@class='edge']")) == len(v.draw(flow).edges)
    assert not root.findall(".//{*}script") + root.findall(".//{*}image")


@every_flow
def test_graphml_json_and_text_have_the_drawing(flow):
    drawing = v.draw(flow)
    graphml = nx.parse_graphml(v.to_graphml(flow), force_multigraph=True)
    assert dict(graphml.nodes(data="label")) == {node.id: node.label for node in drawing.nodes}
    assert Counter(graphml.edges()) == ends(drawing)
    data = json.loads(v.to_json(flow))
    assert [node["name"] for node in data["nodes"]] == [node.name for node in drawing.nodes]
    assert Counter((edge["source"], edge["target"]) for edge in data["edges"]) == ends(drawing)
    text = v.to_text(flow)
    assert all(label in text for label in labels(drawing))
    assert text.count("├") + text.count("└") == len(drawing.edges)


def test_characters_that_cannot_be_shown_are_spelled_out():
    name = "a\nb\x1b[31m\x00\u202e"
    flow = machine([name], [(name, name)])
    for export in (v.to_text, v.to_graphml, v.to_svg):
        assert r"a\nb\x1b[31m\x00\u202e" in export(flow)
        assert "\x1b" not in export(flow)
    ElementTree.fromstring(v.to_svg(flow))


@pytest.mark.parametrize(
    ("name", "beginning"),
    {
        "a.mmd": b"flowchart",
        "a.mmd.md": b"```mermaid",
        "a.DOT": b"digraph",
        "a.svg": b"<?xml",
        "a.png": b"\x89PNG",
        "a.pdf": b"%PDF",
        "a.html": b"<!doctype html>",
        "a.txt": b"report",
        "a.json": b"{",
        "a.graphml": b"<?xml",
    }.items(),
)
def test_export_takes_the_format_from_the_name(tmp_path, name, beginning):
    assert v.export(report(), tmp_path / "new" / name).read_bytes().startswith(beginning)


def test_an_unknown_ending_is_refused_and_writes_nothing(tmp_path):
    with pytest.raises(v.DrawingError, match=r"README\.md.*\.mmd"):
        v.export(report(), tmp_path / "README.md")
    assert not list(tmp_path.iterdir())


def test_output_is_the_same_in_every_process():
    program = """
from graphflow.visualize import *
from tests.visualize.flows import company, report
for flow in report(), company():
    print(*(each(flow) for each in (to_mermaid, to_dot, to_json, to_graphml, to_text, to_html)))
"""
    command = [sys.executable, "-X", "utf8", "-c", program]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second


def test_without_the_extra_images_say_what_to_install_and_the_rest_works(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(MissingExtra, match=r"\[images\]"):
        v.to_svg(report())
    assert "summarise" in v.to_html(report())
    assert report()._repr_mimebundle_()["text/vnd.mermaid"] == v.to_mermaid(report())


@pytest.mark.parametrize("direction", ["down", "right"])
def test_long_edges_run_together_and_each_still_joins_its_own_two_nodes(direction):
    flow = dense(50, exits=True, handler=True, message=True, restart=True)
    drawing, root = v.draw(flow), ElementTree.fromstring(v.to_svg(flow, direction=direction))

    def points(group):
        if (ellipse := group.find("{*}ellipse")) is not None:
            return [(float(ellipse.get("cx")), float(ellipse.get("cy")))]
        return [
            tuple(map(float, pair)) for pair in re.findall(r"(-?[\d.]+),(-?[\d.]+)", group.find("{*}path").get("d"))
        ]

    outlines = {each.findtext("{*}title"): points(each) for each in root.iterfind(".//{*}g[@class='node']")}
    assert outlines.keys() == drawing.by_id.keys()

    def nearest(point):
        def distance(id):
            spans = zip(point, zip(*outlines[id], strict=True), strict=True)
            return math.hypot(*(max(min(span) - at, at - max(span), 0) for at, span in spans))

        return min(outlines, key=distance)

    lines = [points(each) for each in root.iterfind(".//{*}g[@class='edge']")]
    joined = Counter(frozenset((nearest(line[0]), nearest(line[-1]))) for line in lines)
    assert joined == drawing.lines_between
    assert min(float(root.get(side).removesuffix("pt")) for side in ("width", "height")) < 2000
