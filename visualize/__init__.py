"""Diagrams of a flow, drawn from its compiled graph, and the viewer for runs. See docs/diagrams.md."""

from graphflow.visualize.drawing import Drawing, DrawingError
from graphflow.visualize.formats import export, to_dot, to_mermaid
from graphflow.visualize.options import DrawOptions, draw

__all__ = ["DrawOptions", "Drawing", "DrawingError", "draw", "export", "to_dot", "to_mermaid"]
