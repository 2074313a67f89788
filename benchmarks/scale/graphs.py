"""Large graphs: compiling, running and drawing them."""

import graphflow
from benchmarks.scale import flows
from benchmarks.scale.harness import Meter, workload
from graphflow import visualize

NODES = 10_000
SHAPES = {"nodes": (flows.chain, NODES, "nodes"), "joins": (flows.diamonds, 200, "joins")}

for shape, (make, size, unit) in SHAPES.items():

    @workload(shape, size, unit, compile=make)
    async def compiling(make, n: int, meter: Meter) -> None:
        with meter:
            assert len(make(n).build().nodes) > n

    @workload(shape, size, unit, run=make)
    async def running(make, n: int, meter: Meter) -> None:
        graph = make(n).build()
        with meter:
            assert (await graphflow.run(graph, flows.Size(n=n), max_steps=None)).output.result == n


@workload("nodes.steps", 2000, "steps")
async def steps(n: int, meter: Meter) -> None:
    """Compiled and run. Pydantic's making of the event classes is not counted."""
    types = flows.events("Step", n)
    with meter:
        assert len((await graphflow.run(flows.chain_of_steps(types), flows.Size(n=n))).path) == n + 1


@workload("nested.compile", 20, "levels")
async def compile_nested(n: int, meter: Meter) -> None:
    with meter:
        assert flows.nested(n).build().nesting == n


@workload("nested.run", 20, "levels")
async def run_nested(n: int, meter: Meter) -> None:
    async with graphflow.Runner(flows.nested(n)) as runner:
        with meter:
            for _ in range(100):
                assert (await runner.run(flows.Item(value=1))).output.value == 2
    meter.seconds /= 100


FORMATS = {name: getattr(visualize, f"to_{name}") for name in ("mermaid", "dot", "text", "json", "svg", "html")}


@workload("draw", NODES, "nodes", **FORMATS, networkx=graphflow.Graph.to_networkx)
async def draw(export, n: int, meter: Meter) -> None:
    graph = flows.chain(n).build()
    with meter:
        assert export(graph)


@workload("draw.run", 20_000, "items", **{name: FORMATS[name] for name in ("mermaid", "html")})
async def draw_a_run(export, n: int, meter: Meter) -> None:
    result = await graphflow.run(flows.fanout(), flows.Size(n=n))
    with meter:
        assert "collect" in export(result.graph, run=result)
