"""Diagrams of a flow, drawn from its compiled graph, and the viewer for runs. See docs/diagrams.md."""

from graphflow.visualize.drawing import Drawing, DrawingError
from graphflow.visualize.formats import (
    export,
    to_dot,
    to_graphml,
    to_json,
    to_mermaid,
    to_pdf,
    to_png,
    to_sequence,
    to_svg,
    to_text,
)
from graphflow.visualize.options import DrawOptions, draw
from graphflow.visualize.page import to_html, viewer_data, viewer_script, viewer_steps, viewer_style

__all__ = [
    "DrawOptions",
    "Drawing",
    "DrawingError",
    "draw",
    "export",
    "to_dot",
    "to_graphml",
    "to_html",
    "to_json",
    "to_mermaid",
    "to_pdf",
    "to_png",
    "to_sequence",
    "to_svg",
    "to_text",
    "viewer_data",
    "viewer_script",
    "viewer_steps",
    "viewer_style",
]
