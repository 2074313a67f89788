"""Goes past one limit, under a cap on memory and CPU time, and prints the refusal: python past_limits.py NAME"""

import asyncio
import io
import resource
import sys
from pathlib import Path

import graphflow
from graphflow import (
    Agent,
    Artifacts,
    ControlEvent,
    GraphBuilder,
    GraphflowError,
    LocaleHandler,
    Runner,
    StartEvent,
    StopEvent,
    ThreadContext,
)

MEMORY_BYTES, CPU_SECONDS = 3 * 2**30, 30
SQLITE = "sqlite:///runs.db"
CASES = {}


def refused(words):
    def register(case):
        CASES[case.__name__] = case, words
        return case

    return register


class Item(ControlEvent):
    pass


async def begin(start: StartEvent) -> Item:
    return Item()


async def again(item: Item) -> Item | StopEvent:
    return item


async def end(start: StartEvent) -> StopEvent:
    return StopEvent()


def one(node):
    return GraphBuilder("flow").add_node(node)


def buried(depth, key="a"):
    value = {}
    for _ in range(depth):
        value = {key: value}
    return value


async def stop_with(value, store=SQLITE):
    async def send(start: StartEvent) -> StopEvent:
        return StopEvent(result=value)

    await graphflow.run(one(send), store=store)


async def put_in_state(value, store=None):
    async def put(start: StartEvent, thread: ThreadContext) -> StopEvent:
        await thread.set("kept", value)
        return StopEvent()

    await graphflow.run(one(put), store=store)


@refused("more than 100,000 nodes")
async def nodes():
    builder = GraphBuilder("flow")
    for index in range(10**9):
        builder.add_node(again, f"n{index}")


@refused("more than 500,000 edges")
async def edges():
    builder = one(begin)
    for index in range(10_000):
        builder.add_node(again, f"n{index}")
    builder.build()


@refused("more than 1,000,000 nodes, counting a sub-graph each time")
async def expanded_nodes():
    flow = one(end)
    for level in range(60):
        flow = GraphBuilder(f"level{level}").add_node(flow, "left").add_node(flow, "right")
    graphflow.compile(flow).to_networkx()


@refused("more than 64 deep")
async def nesting():
    flow = one(end)
    for level in range(5000):
        flow = GraphBuilder(f"level{level}").add_node(flow)
    flow.build()


@refused("deep")
async def nested_agents():
    agent = Agent(name="inner", model="m")
    for level in range(5000):
        agent = Agent(name=f"level{level}", flow="sequential", children=[agent])
    graphflow.compile(agent)


@refused("deep")
async def nested_agent_tools():
    agent = Agent(name="inner", model="m")
    for level in range(500):
        agent = Agent(name=f"level{level}", model="m", tools=[graphflow.AgentTool(agent)])
    graphflow.compile(agent)


@refused("max_live=1000000")
async def fan_out():
    async def emit(start: StartEvent) -> list[Item]:
        return [Item()] * 50_000_000

    await graphflow.run(one(emit).add_node(again))


@refused("max_live=1000000")
async def fan_out_to_many_nodes():
    async def emit(start: StartEvent) -> list[Item]:
        return [Item()] * 500_000

    async def take(item: Item) -> StopEvent:
        return StopEvent()

    builder = one(emit)
    for index in range(100):
        builder.add_node(take, f"n{index}")
    await graphflow.run(builder)


@refused("max_steps=10000")
async def endless_loop():
    await graphflow.run(one(begin).add_node(again))


@refused("256 MiB")
async def event_size():
    await stop_with("x" * (256 * 2**20 + 1))


@refused("StopEvent.result")
async def event_depth():
    await stop_with(buried(220))


@refused("nested more than 100 deep")
async def state_depth():
    await put_in_state(buried(5000))


@refused("nested too deeply")
async def event_depth_inside_its_record():
    await stop_with(buried(197))


@refused("'kept'")
async def state_number():
    await put_in_state(10**5000, SQLITE)


@refused("larger than 256 MiB")
async def artifact_size():
    async def save(start: StartEvent, artifacts: Artifacts) -> StopEvent:
        artifacts.save("big", bytes(256 * 2**20 + 1))
        return StopEvent()

    await graphflow.run(one(save))


@refused("1 to 256 characters")
async def id_length():
    await graphflow.run(one(end), session="s" * 10**8)


@refused("does not fit")
async def input_depth():
    await graphflow.run(one(end), buried(5000, "StartEvent"))


@refused("longer than 8,192 characters")
async def store_url():
    Runner(one(end), store="sqlite:///" + "?a=" * 10**6 + "&")


@refused("larger than 4 MiB")
async def file_size():
    with open("en.yml", "wb") as file:
        file.truncate(2**36)
    LocaleHandler("en", ".")


@refused("200,000")
async def yaml_aliases():
    levels = (f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12))
    Path("en.yml").write_text("\n".join(["a0: &a0 x", *levels]))
    LocaleHandler("en", ".")


@refused("larger than 64 MiB")
async def standard_input():
    from graphflow.cli.inputs import read_argument

    with io.TextIOWrapper(open("/dev/zero", "rb")) as sys.stdin:
        read_argument("-")


async def post(content):
    import httpx

    from graphflow.server import create_app

    app = create_app(one(end), token="test")
    headers = {"Authorization": "Bearer test", "Content-Type": "application/json"}
    async with app.lifespan(), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        reply = await http.post("http://localhost/api/runs", content=content, headers=headers)
    print(reply.status_code, reply.text)


@refused("413")
async def request_size():
    async def endless():
        while True:
            yield b" " * 65536

    await post(endless())


@refused("nested more than 64 deep")
async def request_depth():
    await post(b"[" * 10**6)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    try:
        asyncio.run(CASES[sys.argv[1]][0]())
    except GraphflowError as error:
        print(error)
