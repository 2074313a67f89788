"""The viewer: as one self-contained page, and as the parts from which another page can show a run as it goes.

For such a page, serve `viewer_script()` as a JavaScript module and `viewer_style()` as a stylesheet, and then:

    data = viewer_data(flow, locale="de")       # JSON; once for each flow
    steps = viewer_steps(flow, locale="de")     # one for each run and client, with the same options
    step = steps.step(record)                   # JSON; for each of the run's records in order, from its first

    import { mount } from "./viewer.js";
    const viewer = mount(element, data, { compact: true });   // it fills the element, so give that a height
    viewer.feed(step);                                        // see viewer/viewer.js for the rest
"""

from __future__ import annotations

import base64
import hashlib
import html
import json
import re
from functools import cache
from importlib.resources import files
from typing import Any, Unpack

from graphflow.graph.model import Flow
from graphflow.visualize import looks
from graphflow.visualize.data import as_data
from graphflow.visualize.drawing import Drawing
from graphflow.visualize.fitting import closed, cost, depths, fitted
from graphflow.visualize.options import DrawOptions, drawing_of
from graphflow.visualize.overlay import result_of, steps_of
from graphflow.visualize.steps import Steps

MAX_COST = 30_000
MAX_OPEN_COST = 2_500
"""A larger drawing begins with its inner sub-graphs closed."""
_MODULES = ("dom", "layout", "scene", "camera", "history", "panels", "timeline", "viewer")
_BOOT = """
const held = JSON.parse(document.getElementById("data").textContent);
window.viewer = mount(document.getElementById("viewer"), held.drawing, { ...held.run, keys: document });
"""


def _asset(name: str) -> str:
    return (files("graphflow.visualize") / "viewer" / name).read_text(encoding="utf-8")


@cache
def viewer_script() -> str:
    """The viewer as one JavaScript module, which exports `mount`."""
    return "\n".join(re.sub(r"(?m)^import .*\n", "", _asset(f"{name}.js")) for name in _MODULES)


@cache
def viewer_style() -> str:
    """Its stylesheet. Every rule is under the class `gf`."""
    return _asset("viewer.css")


def viewer_data(flow: Flow, **options: Unpack[DrawOptions]) -> dict[str, Any]:
    """What `mount` takes, as JSON values."""
    return _data(drawing_of(flow, options, details=True, whole=True), options)


def viewer_steps(flow: Flow, **options: Unpack[DrawOptions]) -> Steps:
    """An object whose `step(record)` turns one run's records, in order, into what `feed` takes."""
    return Steps(drawing_of(flow, options, whole=True))


def _data(drawing: Drawing, options: DrawOptions) -> dict[str, Any]:
    drawing = fitted(drawing, MAX_COST)
    depth, notes = options.get("depth"), drawing.notes
    if depth is None:
        depth = max(depths(drawing).values())
        while depth and cost(closed(drawing, depth)) > MAX_OPEN_COST:
            depth -= 1
            notes = list(dict.fromkeys([*notes, drawing.words["collapsed"]]))
    nodes, edges = looks.legend(drawing) if options.get("legend", True) else ({}, {})
    return as_data(drawing) | {
        "depth": depth,
        "notes": notes,
        "words": drawing.words,
        "legend": {"nodes": list(nodes), "edges": list(edges)},
        "looks": {
            "nodes": {key: look._asdict() for key, look in (looks.NODES | looks.STATUSES).items()},
            "edges": {key: look._asdict() for key, look in {**looks.EDGES, "possible": looks.POSSIBLE}.items()},
        },
    }


def to_html(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """One file that loads nothing. With `run=` it has a timeline, and holds the run's events and state."""
    drawing = drawing_of(flow, options, details=True, whole=True)
    run = {}
    if options.get("run") is not None:
        steps = list(steps_of(drawing, options["run"], contents=True))
        before = getattr(result_of(options["run"]), "state_before", {})
        run = {"steps": steps, "state": drawing.censor.value(before)}
    held = json.dumps({"drawing": _data(drawing, options), "run": run}, separators=(",", ":"), allow_nan=False)
    held = held.replace("<", "\\u003c")
    script = viewer_script() + _BOOT
    style = viewer_style() + "html, body, #viewer { height: 100%; margin: 0; }\n"
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:"
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">\n'
        f"<title>{html.escape(drawing.name)}</title>\n<style>{style}</style>\n</head>\n"
        f'<body>\n<div id="viewer"></div>\n<script type="application/json" id="data">{held}</script>\n'
        f'<script type="module">{script}</script>\n</body>\n</html>\n'
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
