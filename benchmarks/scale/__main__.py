"""Prints the cost of each unit of work at both sizes, and their ratio. The goal is at most 1.5."""

import argparse

from benchmarks.scale import agents, graphs, interfaces, runs, sessions  # noqa: F401 (they register their workloads)
from benchmarks.scale.harness import WORKLOADS, measure
from tests.services import MissingService

GOAL = 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Workloads: {' '.join(WORKLOADS)}")
    parser.add_argument("names", nargs="*", help="workloads, or beginnings of their names; by default all")
    wanted = parser.parse_args().names
    if unknown := [each for each in wanted if not any(name.startswith(each) for name in WORKLOADS)]:
        parser.error(f"no workload begins with {unknown[0]!r}; --help lists them")
    print("| workload | size | µs of CPU each, at a tenth | at that size | ratio | |\n|---|---|--:|--:|--:|---|")
    for name, (_, size, unit) in WORKLOADS.items():
        if not wanted or name.startswith(tuple(wanted)):
            try:
                small, large, note = measure(name)
            except MissingService as missing:
                print(f"| {name} | | | | | skipped: {missing} |")
                continue
            ratio = f"{large / small:.2f}" if large / small <= GOAL else f"**{large / small:.2f}**"
            print(
                f"| {name} | {size:,} {unit} | {small * 1e6:,.1f} | {large * 1e6:,.1f} | {ratio} | {note} |", flush=True
            )


main()
