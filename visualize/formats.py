"""The exporters, and the choice among them by a file's name."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Unpack

from graphflow.graph.model import Flow
from graphflow.visualize.dot import write_dot
from graphflow.visualize.drawing import DrawingError
from graphflow.visualize.mermaid import write_mermaid
from graphflow.visualize.options import DrawOptions, draw


def to_mermaid(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """A Mermaid flowchart."""
    return write_mermaid(draw(flow, **options), options.get("legend", False))


def to_dot(flow: Flow, **options: Unpack[DrawOptions]) -> str:
    """Graphviz source."""
    return write_dot(draw(flow, **options), options.get("legend", True))


def export(flow: Flow, path: str | PathLike[str], **options: Unpack[DrawOptions]) -> Path:
    """Write the diagram in the format that the file's name asks for."""
    file = Path(path)
    writer = {".mmd": to_mermaid, ".dot": to_dot}.get(file.suffix)
    if writer is None:
        raise DrawingError(f"cannot tell a format from the name {file.name!r}")
    file.write_bytes(writer(flow, **options).encode())
    return file
