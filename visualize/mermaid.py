"""Writes a drawing as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from graphflow.visualize import looks
from graphflow.visualize.drawing import Drawing, DrawnNode
from graphflow.visualize.looks import EdgeLook, NodeLook

_BRACKETS = {
    "dot": '(("{}"))',
    "ring": '(("{}"))',
    "rounded": '("{}")',
    "hexagon": '{{{{"{}"}}}}',
    "box": '["{}"]',
    "pill": '(["{}"])',
    "framed": '[["{}"]]',
    "slanted": '[/"{}"/]',
    "trapezoid": '[\\"{}"/]',
    "diamond": '{{"{}"}}',
    "circle": '(("{}"))',
}
# Inside quotes Mermaid still reads HTML, Markdown, icons (fa:), maths ($$), comments and "direction TB".
_SPECIAL = re.compile(
    r"""["#$%&*:;<>\\`|~{}ﬂ¶]|(?<![^\W_])_|_(?![^\W_])|^[-+= ]|(?<=\d)[.)](?= |$)|(?<=\])\(|(?<=direction)\s| $"""
)


def escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", text) or "#32;"


def write_mermaid(drawing: Drawing, with_legend: bool) -> str:
    chart = _Chart()
    direction = "LR" if drawing.direction == "right" else "TB"
    lines = [f"flowchart {direction}", *chart.nodes(drawing, None, "  ", direction)]
    for edge in drawing.edges:
        lines.append("  " + chart.edge(edge.source, edge.target, edge.caption, looks.edge_look(edge), edge.both))
    if with_legend:
        lines += chart.legend(drawing)
    lines += (f"  %% {note}" for note in drawing.notes)
    for name, (style, ids) in chart.classes.items():
        lines += f"  classDef {name} {style}", f"  class {','.join(ids)} {name}"
    lines += (f"  linkStyle {','.join(numbers)} {style}" for style, numbers in chart.links.items())
    return "\n".join(lines) + "\n"


class _Chart:
    """Writes nodes and edges, and gathers their styles for the end of the file."""

    def __init__(self) -> None:
        self.classes: dict[str, tuple[str, list[str]]] = {}
        self.links: defaultdict[str, list[str]] = defaultdict(list)
        self._count = 0

    def nodes(self, drawing: Drawing, parent: str | None, indent: str, direction: str) -> Iterator[str]:
        # Mermaid 11 looks for cycles from the last sub-graph in the file, so that must be the first to run.
        for node in sorted(drawing.children[parent], key=lambda node: (node.is_open, -node.rank * node.is_open)):
            look = looks.node_look(node)
            if node.is_open:
                yield f'{indent}subgraph {node.id}["{escape(" · ".join([node.label, *node.small_print]))}"]'
                yield f"{indent}  direction {direction}"
                yield from self.nodes(drawing, node.id, indent + "  ", direction)
                yield f"{indent}end"
                self._classify(node.id, f"open_{node.kind}{node.status}", f"fill:{look.color}0d,stroke:{look.color}")
            else:
                yield indent + self._node(node.id, _text(node), f"is_{node.kind}{node.status}", look, node.status)

    def _node(self, id: str, text: str, name: str, look: NodeLook, status: str) -> str:
        ink = "#ffffff" if look.fill == look.color else looks.MUTED if status == "idle" else looks.INK
        extra = {"": "", "idle": "", "missed": ",stroke-dasharray:5 3"}.get(status, ",stroke-width:2.5px")
        self._classify(id, name, f"fill:{look.fill},stroke:{look.color},color:{ink}{extra}")
        return id + _BRACKETS[look.shape or "rounded"].format(text)

    def _classify(self, id: str, name: str, style: str) -> None:
        self.classes.setdefault(name, (style, []))[1].append(id)

    def edge(self, source: str, target: str, label: str, look: EdgeLook, both: bool = False) -> str:
        arrow = "-.->" if look.dash else "==>" if look.head in ("double", "bar") else "-->"
        dash = f",stroke-dasharray:{look.dash}" if look.dash else ""
        self.links[f"stroke:{look.color},stroke-width:{look.width:g}px{dash}"].append(str(self._count))
        self._count += 1
        text = f'|"{escape(label)}"|' if label else ""
        return f"{source} {'<' * both}{arrow}{text} {target}"

    def legend(self, drawing: Drawing) -> Iterator[str]:
        nodes, edges = looks.legend(drawing)
        yield '  subgraph legend[" "]'
        yield "    direction LR"
        for key, look in nodes.items():
            yield "    " + self._node(f"key_{key}", escape(drawing.words[key]), f"is_{key}", look, "")
        for key, line in edges.items():
            yield "    " + self.edge(f'from_{key}[" "]', f'to_{key}[" "]', drawing.words[key], line)
            self._classify(f"from_{key},to_{key}", "is_blank", "fill:none,stroke:none")
        yield "  end"
        self._classify("legend", "is_legend", f"fill:none,stroke:{looks.FAINT}")


def _text(node: DrawnNode) -> str:
    if node.kind == "hub":
        return "⇄"
    if node.parent and node.kind in ("start", "end"):
        return " "
    return "<br>".join(map(escape, [node.label, *node.small_print]))
