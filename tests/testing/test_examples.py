import importlib
from pathlib import Path

import pytest

from examples.doc_digest.agent import DigestConfig, SummaryConfig
from graphflow.testing import approved, at_most, before, check, eventually, never

EXAMPLES = Path(__file__).parents[2] / "examples"


def doc_digest(folder):
    (folder / "empty").mkdir()
    (folder / "notes").mkdir()
    (folder / "notes" / "bees.md").write_text(
        "# Bees\n\nBees visit flowers every day. Bees make honey from nectar.\n\n## Hives\n\nA hive holds one queen.\n"
    )
    (folder / "notes" / "ants.txt").write_text("Ants build their nests under stones. Ants follow trails of scent.\n")
    (folder / "broken.md").write_bytes(b"\x00\xff\xfe\x00")
    return {
        "inputs": [str(folder / name) for name in ("notes", "notes/bees.md", "", "broken.md", "empty", "missing")],
        "config": DigestConfig(summary=SummaryConfig(max_length=60)),
        "invariants": [before("combine", "publish"), at_most("publish", 1)],
        "max_examples": 80,
    }


OPTIONS = {
    "_empty_agent": lambda _: {"max_examples": 30},
    "doc_digest": doc_digest,
    "multilingual": lambda _: {"turns": 2, "invariants": [eventually("reply")], "max_examples": 100},
    "order_machine": lambda _: {
        "invariants": [before("awaiting_shipment", "shipped"), never("shipped", after="refunded")]
    },
    "refund": lambda _: {
        "turns": 2,
        "real_tools": ["find_order", "refund"],
        "invariants": [approved("refund"), at_most("refund", 1, per="order")],
    },
    "research": lambda _: {"invariants": [eventually("report")], "max_examples": 60},
    "support_desk": lambda _: {"turns": 2, "real_tools": ["find_invoice", "service_status", "open_ticket"]},
    "writer_critic": lambda _: {"invariants": [at_most("writer", 3), eventually("editor")], "max_examples": 100},
}


@pytest.mark.parametrize("name", sorted(each.parent.name for each in EXAMPLES.glob("*/agent.py")))
def test_an_example_passes_with_all_its_edges_covered(name, tmp_path):
    flow = importlib.import_module(f"examples.{name}.agent").root_agent
    report = check(flow, **OPTIONS[name](tmp_path))
    assert (report.missed_edges, report.unexercised) == ([], [])
