"""Run the workloads on graphflow and on every peer, one process at a time, and print a table.

Cells are microseconds per unit. Each raw result goes to stderr as a JSON line.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from workloads import FREEZE, REPEATS, WORKLOADS

HERE = Path(__file__).resolve().parent
PEERS = ("langgraph", "llamaindex", "pydantic", "burr", "adk", "maf")
TIMEOUT_SECONDS = 120

Result = dict[str, Any]


def python_for(venvs: Path, name: str) -> Path:
    """Return the interpreter of a peer's venv, creating the venv when missing."""
    venv = venvs / name
    python = venv / "bin" / "python"
    if python.exists():
        return python
    if venv.exists():
        raise SystemExit(f"{venv} exists but is not a virtual environment")
    if uv := shutil.which("uv"):
        create = [uv, "venv", "--python", sys.executable, venv]
        install = [uv, "pip", "install", "--python", python]
    else:
        create = [sys.executable, "-m", "venv", venv]
        install = [python, "-m", "pip", "install"]
    requirements = HERE / "requirements" / f"{name}.txt"
    try:
        for command in (create, [*install, "-r", requirements]):
            subprocess.run(command, check=True, stdout=sys.stderr)
    except BaseException:
        shutil.rmtree(venv, ignore_errors=True)  # half a venv would look ready
        raise
    return python


def environment(venvs: Path) -> dict[str, str]:
    """Make `workloads` importable and give every library a bytecode cache."""
    env = os.environ.copy()
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env["PYTHONPYCACHEPREFIX"] = str(venvs / "pycache")
    paths = [str(HERE), env.get("PYTHONPATH")]
    env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return env


def launch(command: list[str], env: dict[str, str]) -> Result:
    start = time.perf_counter()
    try:
        process = subprocess.run(
            command,
            env=env,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return {"failure": "timeout"}
    elapsed = time.perf_counter() - start
    if process.returncode:
        return {"failure": "error", "detail": process.stderr.splitlines()[-1:]}
    return json.loads(process.stdout.splitlines()[-1]) | {"process_seconds": elapsed}


def measure(command: list[str], workload: str, n: int, env: dict[str, str]) -> Result:
    command = [*command, workload, str(n)]
    result = launch(command, env)
    if workload != "cold" or "us_per_unit" not in result:
        return result
    # That first launch filled the bytecode cache; now time whole processes.
    results = [launch(command, env) for _ in range(REPEATS)]
    best = min(results, key=lambda each: each.get("process_seconds", 0))
    if seconds := best.get("process_seconds"):
        best |= {"seconds": seconds, "us_per_unit": seconds * 1e6}
    return best


def cell(workload: str, result: Result) -> str:
    if "us_per_unit" not in result:
        return result.get("failure", "n/a")
    cost = result["us_per_unit"]
    text = f"{cost:,.0f}" if cost >= 100 else f"{cost:.1f}"
    if "disk_bytes" in result:
        return f"{text} ({result['disk_bytes'] / 2**20:,.2f} MiB disk)"
    if workload == "concurrent":
        return f"{text} ({result['peak_rss_mb']:,.0f} MiB RSS)"
    return text


def ratio(results: dict[str, Result]) -> str:
    costs = {k: v["us_per_unit"] for k, v in results.items() if "us_per_unit" in v}
    peers = [name for name in PEERS if name in costs]
    if "graphflow" not in costs or not peers:
        return "n/a"
    fastest = min(peers, key=costs.__getitem__)
    return f"{costs[fastest] / costs['graphflow']:.2f}x as fast as {fastest}"


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def parse_workload(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(WORKLOADS)}")
    return name, int(size) if size else WORKLOADS[name].size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venvs", type=Path, default=HERE.parents[1] / ".venvs", help="where the peers are installed")
    parser.add_argument("--alone", action="store_true", help="run graphflow without the peers")
    parser.add_argument("--freeze", action="store_true", help="call gc.freeze() after every library's warm-up")
    parser.add_argument("rows", nargs="*", type=parse_workload, metavar="WORKLOAD[=N]")
    args = parser.parse_intermixed_args()
    venvs = args.venvs.absolute()
    scripts = {name: f"peer_{name}.py" for name in PEERS} | {"floor": "floor.py"}
    commands = {
        name: [str(python_for(venvs, name)), str(HERE / script)]
        for name, script in ({} if args.alone else scripts).items()
    }
    commands["graphflow"] = [sys.executable, str(HERE / "with_graphflow.py")]
    env = environment(venvs) | ({FREEZE: "1"} if args.freeze else {})

    header = ["µs per unit", *commands, "against the fastest peer"]
    print_row(header)
    print_row(["---", *["---:"] * (len(header) - 1)])
    for workload, n in args.rows or map(parse_workload, WORKLOADS):
        results = {}
        for name, command in commands.items():
            results[name] = measure(command, workload, n, env)
            record = {"library": name, "workload": workload, "n": n} | results[name]
            print(json.dumps(record), file=sys.stderr)
        label = f"{workload}, N={n} [{WORKLOADS[workload].unit}]"
        cells = [cell(workload, result) for result in results.values()]
        print_row([label, *cells, ratio(results)])


if __name__ == "__main__":
    main()
