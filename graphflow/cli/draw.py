"""`graphflow draw`: a flow's diagram, or a stored run on it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from graphflow.cli.failures import CliError
from graphflow.cli.options import App, Config, Locale, StoreUrl, Target, option

Output = Annotated[
    Path | None,
    option(
        "FILE",
        "Write this file, in the format of its name: .mmd, .dot, .svg, .png, .pdf, .html, .txt, .json, .graphml, "
        ".mmd.md, or .seq.mmd for a run's sequence diagram.",
        "--output",
        "-o",
    ),
]
Format = Annotated[
    str | None, option("NAME", "The format, such as mermaid or dot; text if there is no file.", "--format", "-f")
]


def draw(
    target: Target,
    output: Output = None,
    format: Format = None,
    run: Annotated[str | None, option("ID", "Show this stored run, or a session's latest.", "--run")] = None,
    depth: Annotated[int | None, option("N", "Open only so many levels of sub-graphs.", "--depth")] = None,
    locale: Locale = None,
    direction: Annotated[str | None, option("down|right", "Which way the diagram runs.", "--direction")] = None,
    plumbing: Annotated[bool, typer.Option("--plumbing", help="Also draw the nodes that the compiler added.")] = False,
    legend: Annotated[bool | None, typer.Option("--legend/--no-legend", help="Add or leave out the legend.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing, and fail if FILE is out of date.")] = False,
    store: StoreUrl = None,
    app: App = None,
    config: Config = None,
) -> None:
    """Draw a flow, or a run of it."""
    from graphflow.cli.targets import load_flow
    from graphflow.cli.terminal import note, say
    from graphflow.visualize.formats import export, format_of, render

    format = format or (format_of(output) if output else "text")
    if output is None and (check or format in ("png", "pdf")):
        raise CliError(f"{'--check' if check else format.upper()} needs a file: add -o FILE.")
    options: dict[str, Any] = {"depth": depth, "locale": locale, "direction": direction, "plumbing": plumbing}
    if legend is not None:
        options["legend"] = legend
    if run is None:
        flow = load_flow(target)
    else:
        from graphflow.cli.runners import make_runner, run_named, with_runner

        async def stored(opened: Any) -> Any:
            return await opened.result(await run_named(opened, run))

        runner = make_runner(target, store, create=False, app=app, config=config)
        options["run"] = with_runner(runner, stored)
        flow = runner.graph

    if output is None:
        say(render(flow, format, **options).decode(), end="")
        return
    try:
        if check:
            _compare(output, format, render(flow, format, **options))
        else:
            export(flow, output, format=format, **options)
    except OSError as error:
        raise CliError(f"{output} cannot be {'read' if check else 'written'}: {error.strerror}") from None
    note((f"{output} is up to date." if check else f"Wrote {output}", "dim"))


def _compare(file: Path, format: str, wanted: bytes) -> None:
    import codecs
    import difflib

    if format == "pdf":
        raise CliError("A PDF holds the time at which it was made, so --check cannot compare it. Check a .mmd file.")
    fix = "Run the same command without --check to write it."
    if not file.exists():
        raise CliError(f"{file} does not exist. {fix}")
    found, changes = file.read_bytes(), ""
    if format != "png":
        # An editor or a checkout may have added a byte order mark or carriage returns, or trimmed the last line.
        found, wanted = (
            each.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").rstrip() for each in (found, wanted)
        )
        old, new = (each.decode(errors="replace").splitlines() for each in (found, wanted))
        lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
        changes = "".join([f"\n  {line[:160]}" for line in lines if not line.startswith("@@")][:20])
    if found != wanted:
        raise CliError(f"{file} is out of date. {fix}{changes}")
