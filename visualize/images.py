"""SVG, PNG and PDF, laid out by the Graphviz that comes with pygraphviz."""

from __future__ import annotations

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from graphflow.errors import needs_extra
from graphflow.visualize.dot import write_dot
from graphflow.visualize.drawing import Drawing, DrawingError
from graphflow.visualize.fitting import fitted
from graphflow.visualize.rails import cost_with_rails, rails_of

MAX_COST = 2_500
SECONDS = 10
"""For one try. The cost does not count crossings, so a small tangle can still take Graphviz minutes."""
_PROGRAM = Path(__file__).with_name("graphviz_program.py")


def has_graphviz() -> bool:
    return find_spec("pygraphviz") is not None


def write_image(drawing: Drawing, format: Literal["svg", "png", "pdf"], with_legend: bool) -> bytes:
    """In a child process: Graphviz holds the GIL, cannot be interrupted, and takes its process along if it crashes."""
    if not has_graphviz():
        with needs_extra("images", f"Drawing {format.upper()}"):
            raise ModuleNotFoundError(name="pygraphviz")
    limit, fault = MAX_COST, ""
    for _ in range(3):
        shown = fitted(drawing, limit, cost_with_rails)
        source = json.dumps([write_dot(shown, with_legend, with_keys=True), rails_of(shown)]).encode()
        try:
            command = [sys.executable, "-P", str(_PROGRAM), format]
            done = subprocess.run(command, input=source, capture_output=True, timeout=SECONDS, check=False)
        except subprocess.TimeoutExpired:
            fault = f"it took more than {SECONDS} s"
        else:
            if done.returncode == 0 and done.stdout:
                return done.stdout
            fault = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            if done.returncode > 0:
                break
        limit = cost_with_rails(shown) // 4
    raise DrawingError(f"Graphviz could not draw {drawing.name}: {fault}. Try a smaller depth=, or Mermaid or HTML.")
