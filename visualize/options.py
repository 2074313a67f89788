"""`draw`: from a flow and the options that every exporter takes, to a drawing."""

from __future__ import annotations

from typing import Any, TypedDict, Unpack

from graphflow.graph.compiler import compile
from graphflow.graph.model import Flow
from graphflow.visualize.drawing import Direction, Drawing
from graphflow.visualize.sketch import Sketch


class DrawOptions(TypedDict, total=False):
    depth: int | None
    locale: str | None
    run: Any
    plumbing: bool
    direction: Direction | None
    legend: bool


def draw(flow: Flow, **options: Unpack[DrawOptions]) -> Drawing:
    sketch = Sketch(options.get("locale"), options.get("plumbing", False), False)
    return sketch.draw(compile(flow), options.get("depth"), options.get("direction"))
