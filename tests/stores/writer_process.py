"""Another process that writes to a store: `writer_process.py ACT URL`. It talks through stdin and stdout."""

import asyncio
import resource
import sys

from graphflow.stores import StoreError, open_store


def say(text):
    print(text, flush=True)


async def hold(store):
    """Write one record, then block the event loop until told to write another."""
    lease = await store.acquire("app", "s", None)
    await lease.append(b'"before"')
    say("holding")
    input()
    await lease.append(b'"after"')
    await lease.release()


async def spin(store):
    """As `hold`, but meanwhile the event loop always has work, in small pieces."""

    async def work():
        while True:
            sum(range(50_000))
            await asyncio.sleep(0)

    working = asyncio.create_task(work())
    lease = await store.acquire("app", "s", None)
    await lease.append(b'"before"')
    say("holding")
    told = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, told.set)
    await told.wait()
    await lease.append(b'"after"')
    await lease.release()
    working.cancel()


async def count(store):
    """On the word, take the session 15 times, and write what number the record will have."""
    say("ready")
    input()
    for _ in range(15):
        lease = await store.acquire("app", "s", None)
        await lease.append(b"%d" % (lease.session.seq + 1))
        await lease.release()


async def flood(store):
    """Write numbered records for ever, and tell of each once it is committed."""
    lease = await store.acquire("app", "s", None)
    for seq in range(lease.session.seq + 1, 10**9):
        await lease.append(b"%d" % seq)
        say(seq)


async def fill(store):
    """Write until files may grow no more; then read, and write again once there is room."""
    lease = await store.acquire("app", "s", None)
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, most))
    committed = 0
    try:
        while True:
            await lease.append(b"1" * 10_000)
            committed += 1
    except StoreError as error:
        say(error)
    await lease.release()
    say(f"{committed} {len(await store.read('app', 's'))}")
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    await (await store.acquire("app", "s", None)).append(b"2")


async def main(act, url):
    store = open_store(url)
    try:
        await globals()[act](store)
        say("done")
    except StoreError as error:
        say(f"{type(error).__name__}: {error}")
    await store.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
