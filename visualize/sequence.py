"""Writes a run as a Mermaid sequence diagram."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from graphflow.visualize.drawing import Drawing
from graphflow.visualize.fitting import depths
from graphflow.visualize.steps import Step
from graphflow.visualize.words import printable

MAX_MESSAGES = 400


def _escape(text: str) -> str:
    return re.sub(r"[^\w ,./\[\]×·…]|^ | $", lambda found: f"#{ord(found[0])};", printable(text))


def write_sequence(drawing: Drawing, steps: list[Step], depth: int | None) -> str:
    level = depths(drawing)
    columns: dict[str, None] = {}

    def column(id: str) -> str:
        node = drawing.by_id[id]
        while node.parent and (node.kind in ("start", "end") or (depth is not None and level[node.id] > depth)):
            node = drawing.by_id[node.parent]
        return node.id

    def messages() -> Iterator[tuple[tuple[str, ...], str, int]]:
        for step in steps:
            for sent in step.get("sent", ()):
                for source, target in sent["moves"]:
                    ends = column(source), column(target)
                    if ends[0] != ends[1] or (source == target == ends[0] and not drawing.by_id[source].is_open):
                        yield ends, sent["type"], sent["count"]
            if step["kind"] == "fail" and step["id"]:
                yield (column(step["id"]),), step["message"], 1
            elif step["kind"] == "end" and step["status"] != "completed":
                yield (drawing.nodes[0].id,), step["status"], 1

    lines = []
    for (ends, text), repeats in groupby(messages(), key=lambda message: message[:2]):
        count = sum(message[2] for message in repeats)
        text = _escape(f"{text} ×{count}" if count > 1 else text)
        lines.append(f"  {'->>'.join(ends)}: {text}" if len(ends) == 2 else f"  Note over {ends[0]}: {text}")
        if len(lines) <= MAX_MESSAGES:
            columns.update(dict.fromkeys(ends))
    if (more := len(lines) - MAX_MESSAGES) > 0:
        lines[MAX_MESSAGES:] = [f"  Note over {next(iter(columns))}: … {more:,} more"]
    header = []
    for node in map(drawing.by_id.__getitem__, columns):
        around = f"{drawing.by_id[node.parent].label}/" if node.parent else ""
        header.append(f"  participant {node.id} as {_escape(around + node.label)}")
    return "\n".join(["sequenceDiagram", *header, *lines]) + "\n"
