"""Writes a drawing in Graphviz's DOT language."""

from __future__ import annotations

import html
from collections.abc import Iterator

from rich.cells import cell_len

from graphflow.visualize import looks
from graphflow.visualize.drawing import Drawing, DrawnEdge, DrawnNode

_FONT = 'fontname="Helvetica,Arial,sans-serif"'
_SHAPES = {
    "dot": "shape=circle, fixedsize=true, width=0.16, height=0.16",
    "ring": "shape=doublecircle, fixedsize=true, width=0.12, height=0.12",
    "circle": "shape=circle, fixedsize=true, width=0.3, height=0.3",
    "rounded": "shape=box",
    "pill": "shape=ellipse, margin=0.06",
    "hexagon": 'shape=hexagon, margin="0.04,0.03"',
    "box": 'shape=box, height=0.3, margin="0.12,0.04"',
    "framed": "shape=box, peripheries=2",
    "slanted": 'shape=polygon, sides=4, skew=0.2, margin="0.04,0.03"',
    "trapezoid": 'shape=polygon, sides=4, distortion=0.15, margin="0.06,0.03"',
    "diamond": "shape=diamond, margin=0.03",
}
_HEADS = {"normal": "normal", "double": "normalnormal", "bar": "teenormal", "open": "vee", "hollow": "onormal"}
_LEGEND_COLUMNS = 5


def write_dot(drawing: Drawing, with_legend: bool, with_keys: bool = False) -> str:
    """Keys name the edges by their ids. These count up, so they are not for a file that is to diff well."""
    across = drawing.direction == "right"
    lines = [
        "digraph flow {",
        f"  graph [rankdir={'LR' if across else 'TB'}, compound=true, pad=0.2, bgcolor=white, {_FONT}, "
        f"nodesep={0.22 if across else 0.4}, ranksep=0.4, tooltip={_quoted(drawing.name)}]",
        f'  node [{_FONT}, fontsize=12, fontcolor="{looks.INK}", height=0.42, margin="0.18,0.07", penwidth=1.2]',
        f'  edge [{_FONT}, fontsize=10, fontcolor="{looks.MUTED}", arrowsize=0.7]',
        *_nodes(drawing, None, "  "),
        *(f"  {_edge(drawing, edge, with_keys)}" for edge in drawing.edges),
    ]
    if footer := _footer(drawing, with_legend):
        lines.append(f"  graph [labelloc=b, fontsize=10, label=<{footer}>]")
    return "\n".join([*lines, "}\n"])


def _quoted(text: str) -> str:
    """Graphviz reads backslash escapes and character entities in a quoted string too."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _markup(text: str) -> str:
    return html.escape(text.replace("\\", "\\\\")).replace("&#x27;", "'").replace("]", "&#93;")


def _small(text: str) -> str:
    return f'<font point-size="9" color="{looks.MUTED}">{_markup(text)}</font>'


def _nodes(drawing: Drawing, parent: str | None, indent: str) -> Iterator[str]:
    nodes = drawing.children[parent]
    # Tools of one width make a tidy column. Helvetica's letters are about 0.09 inches wide at this size.
    tools = max((len(node.label) for node in nodes if node.kind == "tool"), default=0)
    # From left to right, Graphviz stacks what is in a cluster from the bottom up.
    for node in reversed(nodes) if parent and drawing.direction == "right" else nodes:
        look = looks.node_look(node)
        width = 1.2 if node.status in ("", "idle") else 2.2
        dashed = ",dashed" if node.status == "missed" else ""
        more = f', fontcolor="{looks.MUTED}"' if node.status == "idle" else ""
        if node.is_open:
            title = "  ".join([f"<b>{_markup(node.label)}</b>", *map(_small, node.small_print)])
            yield f"{indent}subgraph cluster_{node.id} {{"
            yield (
                f'{indent}  graph [label=<{title}>, labeljust=l, fontsize=12, fontcolor="{look.color}", margin=12, '
                f'style="rounded,filled{dashed}", color="{look.color}", fillcolor="{look.color}0d", '
                f"penwidth={width - 0.3:g}, tooltip={_quoted(node.label)}]"
            )
            yield from _nodes(drawing, node.id, indent + "  ")
            yield f"{indent}}}"
        else:
            more += f", width={min(tools, 30) * 0.085 + 0.25:.2f}" if node.kind == "tool" else ""
            more += _snug(node) if look.shape in ("hexagon", "trapezoid", "slanted") else ""
            style = f"{'rounded,' * (look.shape == 'rounded')}filled{dashed}"
            yield (
                f'{indent}{node.id} [label={_label(node)}, {_SHAPES[look.shape]}, style="{style}", '
                f'color="{look.color}", fillcolor="{look.fill}", penwidth={width}{more}]'
            )


def _snug(node: DrawnNode) -> str:
    """Left to itself, Graphviz makes a polygon half as wide again as its text."""
    width = max([cell_len(node.label) * 0.095, *(cell_len(line) * 0.066 for line in node.small_print)]) + 0.5
    return f", fixedsize=true, width={width:.2f}, height={0.42 + 0.12 * len(node.small_print):.2f}"


def _label(node: DrawnNode) -> str:
    if node.kind in ("start", "end", "hub"):
        return '"⇄"' if node.kind == "hub" else '""'
    if not node.small_print:
        return _quoted(node.label)
    return f"<{'<br/>'.join([_markup(node.label), *map(_small, node.small_print)])}>"


def _anchor(drawing: Drawing, id: str, last: bool) -> str:
    """Graphviz ends an edge at a cluster's border only if the edge leads to a node inside it."""
    while drawing.by_id[id].is_open:
        inside = drawing.children[id]
        rank = (max if last else min)(node.rank for node in inside)
        layer = [node for node in inside if node.rank == rank]
        id = layer[len(layer) // 2].id
    return id


def _is_beside_another(drawing: Drawing, edge: DrawnEdge) -> bool:
    """Graphviz lets two lines between the same nodes touch, unless each has a label to make room for."""
    return drawing.lines_between[frozenset((edge.source, edge.target))] > 1


def _edge(drawing: Drawing, edge: DrawnEdge, with_key: bool) -> str:
    look = looks.edge_look(edge)
    # An edge that leads back is written forwards with its arrow reversed, so that it does not upset the layers.
    turned = edge.back and edge.source != edge.target
    tail, head = (edge.target, edge.source) if turned else (edge.source, edge.target)
    parts = [f"label={_quoted(f'  {edge.caption}  ')}"] if edge.caption or _is_beside_another(drawing, edge) else []
    parts += f'color="{look.color}"', f"penwidth={look.width:g}"
    if edge.style != "flow" or edge.status:
        parts.append(f'fontcolor="{"#94a3b8" if edge.status == "idle" else look.color}"')
    if with_key:
        parts.append(f"key={edge.id}")
    if look.dash:
        parts.append(f"style={'dotted' if edge.possible else 'dashed'}")
    if edge.both or turned:
        parts.append(f"dir={'both' if edge.both else 'back'}, arrowtail={_HEADS[look.head]}")
    if look.head != "normal":
        parts.append(f"arrowhead={_HEADS[look.head]}")
    if look.width > 2:
        parts.append("arrowsize=0.55")
    if edge.style == "flow" and not edge.possible:
        parts.append("weight=4")
    if drawing.by_id[tail].kind == "hub" and drawing.by_id[head].is_open:
        parts.append("minlen=2")
    if tail != head:  # Graphviz has no loop on a cluster, so that one goes from its end to its start
        ends = (("ltail", tail), ("lhead", head))
        parts += (f"{end}=cluster_{id}" for end, id in ends if drawing.by_id[id].is_open)
    return f"{_anchor(drawing, tail, True)} -> {_anchor(drawing, head, False)} [{', '.join(parts)}]"


def _footer(drawing: Drawing, with_legend: bool) -> str:
    """The notes and the legend, as the graph's label: that way they add no node and no edge."""
    nodes, edges = looks.legend(drawing) if with_legend else ({}, {})
    signs = {
        key: f'<table border="0" cellpadding="0" cellspacing="0"><tr>'
        f'<td border="1" color="{look.color}" bgcolor="{look.fill}" '
        'fixedsize="true" width="16" height="10"></td></tr></table>'
        for key, look in nodes.items()
    }
    if "hub" in signs:
        signs["hub"] = "⇄"
    for key, line in edges.items():
        stroke = "···" if key == "possible" else "- -" if line.dash else "—"
        signs[key] = f'<font color="{line.color}"><b>{stroke}</b></font>'
    cells = [
        f'<td>{sign}</td><td align="left">{_small(drawing.words[key] + "   ")}</td>' for key, sign in signs.items()
    ]
    columns = _LEGEND_COLUMNS * (2 if drawing.direction == "right" and len(drawing.nodes) > 8 else 1)
    rows = [f'<td colspan="{2 * columns}">{_small(note)}</td>' for note in drawing.notes]
    rows += ("".join(cells[first : first + columns]) for first in range(0, len(cells), columns))
    if not rows:
        return ""
    body = "".join(f"<tr>{row}</tr>" for row in ['<td height="8"></td>', *rows])
    return f'<table border="0" cellspacing="0" cellpadding="2">{body}</table>'
