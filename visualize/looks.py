"""The visual language, stated once for Mermaid, Graphviz, the terminal and the viewer."""

from __future__ import annotations

from typing import NamedTuple

from graphflow.visualize.drawing import Drawing, DrawnEdge, DrawnNode

INK = "#1e293b"
MUTED = "#64748b"
FAINT = "#cbd5e1"


class NodeLook(NamedTuple):
    shape: str
    color: str
    fill: str
    glyph: str


class EdgeLook(NamedTuple):
    color: str
    width: float = 1.2
    dash: str = ""
    head: str = "normal"
    arrow: str = "──▶"


NODES = {
    "start": NodeLook("dot", "#475569", "#475569", "●"),
    "end": NodeLook("ring", "#475569", "#475569", "◉"),
    "step": NodeLook("rounded", "#3b82f6", "#eff6ff", "▢"),
    "llm": NodeLook("hexagon", "#8b5cf6", "#f5f3ff", "⬡"),
    "tool": NodeLook("box", "#0d9488", "#f0fdfa", "□"),
    "agent": NodeLook("pill", "#6366f1", "#eef2ff", "◎"),
    "subgraph": NodeLook("framed", "#64748b", "#f1f5f9", "▣"),
    "code": NodeLook("slanted", "#0891b2", "#ecfeff", "▱"),
    "human": NodeLook("trapezoid", "#d97706", "#fffbeb", "▽"),
    "control": NodeLook("diamond", "#64748b", "#f8fafc", "◇"),
    "hub": NodeLook("circle", "#6366f1", "#eef2ff", "○"),
    "more": NodeLook("framed", "#94a3b8", "#ffffff", "…"),
}
EDGES = {
    "flow": EdgeLook("#64748b"),
    "fanout": EdgeLook("#2563eb", 2.4, head="double", arrow="━▶▶"),
    "join": EdgeLook("#059669", 2.4, head="bar", arrow="━▶┃"),
    "loop": EdgeLook("#c026d3", 1.4, head="open", arrow="──↺"),
    "call": EdgeLook("#0d9488", arrow="──▷"),
    "transfer": EdgeLook("#6366f1", 1.8, head="hollow", arrow="══▷"),
    "escalation": EdgeLook("#ea580c", 1.6, "7 4", "hollow", "╌╌▲"),
    "error": EdgeLook("#dc2626", 1.0, "4 3", arrow="╌╌✕"),
    "recovery": EdgeLook("#b45309", 1.2, "4 3", "open", "╌╌▶"),
}
POSSIBLE = EdgeLook("#64748b", dash="1.5 4", arrow="┈┈▷")
STATUSES = {
    "active": NodeLook("", "#2563eb", "#dbeafe", "▶"),
    "done": NodeLook("", "#16a34a", "", "✓"),
    "failed": NodeLook("", "#dc2626", "#fef2f2", "✕"),
    "waiting": NodeLook("", "#d97706", "#fde68a", "…"),
    "stopped": NodeLook("", "#57534e", "#e7e5e4", "■"),
    "idle": NodeLook("", FAINT, "#ffffff", "·"),
    "missed": NodeLook("", "#dc2626", "#ffffff", "!"),
}


def node_look(node: DrawnNode) -> NodeLook:
    """A node that ran keeps the colours of its kind."""
    look = NODES[node.kind]
    if node.status in ("", "done"):
        return look
    status = STATUSES[node.status]
    return look._replace(color=status.color, fill=status.color if look.fill == look.color else status.fill)


def edge_look(edge: DrawnEdge) -> EdgeLook:
    look = EDGES[edge.style]
    if edge.possible:
        look = look._replace(dash=POSSIBLE.dash, arrow=POSSIBLE.arrow)
    if edge.status == "done":
        return look._replace(width=look.width + 0.8)
    return look._replace(color=STATUSES[edge.status].color) if edge.status else look


def legend(drawing: Drawing) -> tuple[dict[str, NodeLook], dict[str, EdgeLook]]:
    """What this drawing uses and does not explain itself, by the key of its word."""
    used = {word for node in drawing.nodes for word in (node.kind, node.status)} - {"start", "end", "more", "done"}
    styles = {edge.style for edge in drawing.edges} - {"flow"}
    nodes = {key: look for key, look in (NODES | STATUSES).items() if key in used}
    edges: dict[str, EdgeLook] = {key: look for key, look in EDGES.items() if key in styles}
    if any(edge.possible for edge in drawing.edges):
        edges["possible"] = POSSIBLE
    if "missed" not in nodes and any(edge.status == "missed" for edge in drawing.edges):
        edges["missed"] = EdgeLook(STATUSES["missed"].color)
    return nodes, edges
