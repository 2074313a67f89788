"""Many streams at once, and a reader who does not read."""

import asyncio
import resource
import tracemalloc

from graphflow import EventDisplayer, StopEvent, UserMessageEvent
from graphflow.runtime.feeds import MAX_DISPLAYED
from tests.flows import flow
from tests.server.conftest import TOKEN


async def ask(client, text, run_id):
    """Over a bare connection, which is read only when the test reads it. HTTP/1.0 has no chunks to take apart."""
    reader, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
    body = f'{{"input":"{text}","run_id":"{run_id}"}}'
    writer.write(
        f"POST /api/runs HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nAccept: text/event-stream\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    return reader, writer


async def test_500_runs_stream_at_once_and_none_is_lost(serve, sqlite_url):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))  # both ends of each connection are here
    everybody = asyncio.Barrier(500)

    async def speak(message: UserMessageEvent, displayer: EventDisplayer) -> StopEvent:
        for index in range(5):
            await displayer.display_chunk(f"{message.text}-{index}")
            await everybody.wait()
        return StopEvent(final_message=message.text)

    client = await serve(flow(speak), store=sqlite_url)

    async def read(name):
        reader, writer = await ask(client, name, name)
        stream = (await reader.read()).decode()
        writer.close()
        assert [stream.count(f'"text":"{name}-{index}"') for index in range(5)] == [1] * 5
        assert f'"type":"result","run_id":"{name}","session_id":"run-{name}","status":"completed"' in stream

    await asyncio.gather(*(read(f"n{number}") for number in range(500)))


async def test_a_stalled_reader_holds_up_no_run_and_no_memory(serve):
    sizes = []

    async def flood(message: UserMessageEvent, displayer: EventDisplayer) -> StopEvent:
        for index in range(4 * MAX_DISPLAYED):
            await displayer.display_chunk(f"{index:01000}")
            if not (index + 1) % 100:
                await asyncio.sleep(0)
            if not (index + 1) % (2 * MAX_DISPLAYED):
                sizes.append(tracemalloc.get_traced_memory()[0])
        return StopEvent(final_message="done")

    client = await serve(flow(flood))
    tracemalloc.start()
    try:
        reader, writer = await ask(client, "go", "r")
        await reader.readuntil(b"event: started")
        assert (await client.ok("GET", "/api/runs/r?wait=true"))["text"] == "done"
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 4e6  # while 20 MB more were streamed
    rest = await reader.read()
    writer.close()
    assert all(b"event: %s\n" % kind in rest for kind in (b"dropped", b"finished", b"ended", b"result"))
