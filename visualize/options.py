"""`draw`: from a flow and the options that every exporter takes, to a drawing."""

from __future__ import annotations

from typing import Any, TypedDict, Unpack, get_args

from graphflow.graph.collector import collector_paused
from graphflow.graph.compiler import compile
from graphflow.graph.model import Flow
from graphflow.graph.text import suggestion
from graphflow.visualize.drawing import Direction, Drawing, DrawingError
from graphflow.visualize.fitting import closed
from graphflow.visualize.overlay import Coverage, lay_coverage, lay_run
from graphflow.visualize.sketch import Sketch


class DrawOptions(TypedDict, total=False):
    """The options of every exporter."""

    depth: int | None
    """How many levels of sub-graphs are open: none with 0, and by default all."""
    locale: str | None
    run: Any
    """A `RunResult`, or anything with its `.records` or with one as `.result`."""
    coverage: Coverage | None
    plumbing: bool
    """Also draw the nodes that a front end added to hold the graph together."""
    direction: Direction | None
    legend: bool


def draw(flow: Flow, **options: Unpack[DrawOptions]) -> Drawing:
    """The nodes and edges that the exporters show, for writing one of your own."""
    return drawing_of(flow, options)


def drawing_of(flow: Flow, options: DrawOptions, *, details: bool = False, whole: bool = False) -> Drawing:
    """A `whole` drawing has every sub-graph open and no run on it, for those who step through the run themselves."""
    _check(options)
    depth, run = options.get("depth"), options.get("run")
    sketch = Sketch(options.get("locale"), options.get("plumbing", False), details)
    with collector_paused():
        drawing = sketch.draw(compile(flow), None if whole or run is not None else depth, options.get("direction"))
    if run is not None and not whole:
        lay_run(drawing, run)
        drawing = drawing if depth is None else closed(drawing, depth)
    if (coverage := options.get("coverage")) is not None:
        lay_coverage(drawing, coverage)
    return drawing


def _check(options: DrawOptions) -> None:
    known = sorted(DrawOptions.__optional_keys__)
    for name in options:
        if name not in known:
            raise TypeError(f"{name!r} is not an option of a diagram. {suggestion(name, known)}")
    depth, direction = options.get("depth"), options.get("direction")
    if depth is not None and (type(depth) is not int or depth < 0):
        raise DrawingError(f"depth must be a whole number from 0 up, or None for all levels, not {depth!r}")
    if direction not in (None, *get_args(Direction)):
        raise DrawingError(f"direction must be 'down' or 'right', not {direction!r}")
