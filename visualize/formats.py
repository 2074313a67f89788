"""The exporters, and the choice among them by a file's name."""

from __future__ import annotations

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Unpack

from graphflow.graph.model import Flow
from graphflow.visualize.data import as_data, write_graphml
from graphflow.visualize.dot import write_dot
from graphflow.visualize.drawing import DrawingError
from graphflow.visualize.images import has_graphviz, write_image
from graphflow.visualize.mermaid import write_mermaid
from graphflow.visualize.options import DrawOptions, draw, drawing_of
from graphflow.visualize.overlay import steps_of
from graphflow.visualize.page import to_html
from graphflow.visualize.sequence import write_sequence
from graphflow.visualize.text import write_text


def to_mermaid(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """A Mermaid flowchart. It has a legend only with `legend=True`, as that adds nodes."""
    return write_mermaid(draw(flow, **options), options.get("legend", False))


def to_dot(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """Graphviz source."""
    return write_dot(draw(flow, **options), options.get("legend", True))


def to_svg(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """Needs the `images` extra."""
    return write_image(draw(flow, **options), "svg", options.get("legend", True)).decode()


def to_png(flow: Flow, **options: Unpack[DrawOptions]) -> bytes:
    """Needs the `images` extra."""
    return write_image(draw(flow, **options), "png", options.get("legend", True))


def to_pdf(flow: Flow, **options: Unpack[DrawOptions]) -> bytes:
    """Needs the `images` extra."""
    return write_image(draw(flow, **options), "pdf", options.get("legend", True))


def to_text(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """For a terminal."""
    return write_text(draw(flow, **options), options.get("legend", True))


def to_json(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """The drawing's nodes and edges, with each node's inputs, outputs, policy and source line."""
    return json.dumps(as_data(drawing_of(flow, options, details=True)), indent=2) + "\n"


def to_graphml(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """For yEd, Gephi or networkx."""
    return write_graphml(draw(flow, **options))


def to_sequence(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """The `run=` as a Mermaid sequence diagram."""
    if options.get("run") is None:
        raise DrawingError("a sequence diagram shows a run: pass run=, or --run on the command line")
    drawing = drawing_of(flow, options, whole=True)
    return write_sequence(drawing, list(steps_of(drawing, options["run"], contents=False)), options.get("depth"))


def _to_markdown(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    return f"```mermaid\n{to_mermaid(flow, **options)}```\n"


FORMATS: dict[str, tuple[Callable[..., str | bytes], tuple[str, ...]]] = {
    "sequence": (to_sequence, (".seq.mmd",)),
    "mermaid": (to_mermaid, (".mmd", ".mermaid")),
    "markdown": (_to_markdown, (".mmd.md",)),
    "dot": (to_dot, (".dot", ".gv")),
    "svg": (to_svg, (".svg",)),
    "png": (to_png, (".png",)),
    "pdf": (to_pdf, (".pdf",)),
    "html": (to_html, (".html", ".htm")),
    "text": (to_text, (".txt",)),
    "json": (to_json, (".json",)),
    "graphml": (to_graphml, (".graphml",)),
}


def format_of(path: Path) -> str:
    for name, (_, endings) in FORMATS.items():
        if path.name.lower().endswith(endings):
            return name
    known = ", ".join(endings[0] for _, endings in FORMATS.values())
    raise DrawingError(f"the name {path.name!r} does not say which format to write. End it in one of {known}.")


def render(flow: Flow, format: str, **options: Unpack[DrawOptions]) -> bytes:
    if format not in FORMATS:
        raise DrawingError(f"there is no format {format!r}. Choose from: {', '.join(FORMATS)}.")
    content = FORMATS[format][0](flow, **options)
    return content.encode() if isinstance(content, str) else content


def export(flow: Flow, path: str | PathLike[str], *, format: str | None = None, **options: Unpack[DrawOptions]) -> Path:
    """Write the diagram in the format that the file's name asks for. Missing folders are made."""
    file = Path(path)
    content = render(flow, format or format_of(file), **options)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


def notebook_bundle(flow: Flow) -> dict[str, str]:
    """What a notebook shows for a flow: a picture, or Mermaid where the `images` extra is missing."""
    picture = {"image/svg+xml": to_svg(flow)} if has_graphviz() else {"text/vnd.mermaid": to_mermaid(flow)}
    return {**picture, "text/plain": to_text(flow)}
