"""Targets for the tests of `asyncrt bench`."""

import asyncio
import concurrent.futures
import contextlib
import threading

import asyncrt

received = []
not_callable = 3
_pool = concurrent.futures.ThreadPoolExecutor(1)


async def quick():
    await asyncio.sleep(0.001)


async def record(first, second=None):
    received.append((first, second))
    await asyncio.sleep(0.001)


async def empties(items):
    received.append(items.pop())


async def counts(limit=3):
    for number in range(limit):
        yield number


@contextlib.asynccontextmanager
async def managed():
    received.append("up")
    yield record
    received.append("down")


@contextlib.asynccontextmanager
async def cannot_set_up():
    raise OSError("no database")
    yield


@contextlib.asynccontextmanager
async def cannot_tear_down():
    yield quick
    raise OSError("still open")


@contextlib.asynccontextmanager
async def yields_nothing():
    yield


async def fails():
    raise ValueError("no\x1b[2J")


def synchronous():
    return 3


class Service:
    handle = staticmethod(quick)


@asyncrt.kernel(cost=1)
def double(x):
    return 2 * x


@asyncrt.function
def traced(x=1):
    return double(x)


async def announces():
    """Says when the harness has counted a request, which a lone client's second call shows."""
    received.append(None)
    if len(received) == 2:
        print("running", flush=True)
    await asyncio.sleep(0.001)


async def announces_then_blocks_the_loop():
    await announces()
    if len(received) == 2:
        threading.Event().wait()


async def ignores_cancellation():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


async def hangs_on_a_thread():
    await asyncio.get_running_loop().run_in_executor(_pool, threading.Event().wait)
