"""What a service achieves when it is offered more than it can serve, or has a slow backend.

Run `python benchmarks/overload.py`. Each service has one bottleneck that serves 40 calls a second,
a fetch before it and a longer one after it. Calls arrive at random, each with a deadline.
"""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

from measuring import row, run

import asyncrt

CAPACITY = 40  # calls a second
DEADLINE = 1.0
SECONDS = 8.0
TURN = 0.05  # of two calls at once


async def wait_a_turn(item: int) -> int:
    await asyncio.sleep(TURN)
    return item


async def wait_for_eight(items: list[int]) -> list[int]:
    await asyncio.sleep(8 / CAPACITY)
    return items


def hold_a_worker(item: int) -> int:
    time.sleep(TURN)  # As NumPy does, it holds a thread and not the GIL.
    return item


@asyncrt.kernel
async def fetch(item: int, *, seconds: float) -> int:
    await asyncio.sleep(seconds * random.uniform(0.5, 1.5))
    return item


BOTTLENECKS: dict[str, Any] = {
    "a concurrency limit": asyncrt.kernel(max_concurrency=2)(wait_a_turn),
    "a batch": asyncrt.batched(max_batch_size=8, max_concurrency=1)(wait_for_eight),
    "the compute pool": asyncrt.kernel(cost=50_000)(hold_a_worker),
}


def service(bottleneck: Any) -> Any:
    @asyncrt.function
    async def answer(item: int) -> Any:
        served = bottleneck.submit(fetch.submit(item, seconds=0.02))
        return await fetch.submit(served, seconds=0.1)

    return asyncrt.Runtime(threads=2, max_in_flight=64, max_queued=128).load(answer)


async def successes_a_second(call: Callable[[int], Awaitable[int]], rate: float) -> float:
    """Count from when the first deadline could have passed, so that the queues have filled."""
    started, successes = time.perf_counter(), 0

    async def caller() -> None:
        nonlocal successes
        try:
            await call(0)
        except (TimeoutError, asyncrt.Overloaded):
            return
        successes += DEADLINE < time.perf_counter() - started <= SECONDS

    async with asyncio.TaskGroup() as callers:
        due = started
        while (due := due + random.expovariate(rate)) < started + SECONDS:
            await asyncio.sleep(due - time.perf_counter())
            callers.create_task(caller())
    return successes / (SECONDS - DEADLINE)


async def overload() -> None:
    for name, bottleneck in BOTTLENECKS.items():
        for times in (2, 10):
            call = service(bottleneck).options(timeout=DEADLINE)
            achieved = await successes_a_second(call, times * CAPACITY)
            measure = f"Successes at {times} times the capacity of {name} / that capacity"
            row(measure, achieved, CAPACITY, at_least=0.8, show=lambda rate: f"{rate:.1f}/s")


async def urgency() -> None:
    for name, bottleneck in BOTTLENECKS.items():

        @asyncrt.function
        async def one(bottleneck: Any = bottleneck) -> None:
            await bottleneck.submit(0)

        call = asyncrt.Runtime(threads=2).load(one)
        alone = await seconds_for(call())
        bulk = [asyncio.create_task(call()) for _ in range(200)]
        await asyncio.sleep(0.01)
        urgent = await seconds_for(call.options(priority=1)())
        for task in bulk:
            task.cancel()
        await asyncio.wait(bulk)
        row(f"An urgent call behind 200 at {name} / one call alone", urgent, alone, at_most=2.1)


async def seconds_for(call: Awaitable[object]) -> float:
    started = time.perf_counter()
    await call
    return time.perf_counter() - started


async def backend() -> None:
    await asyncio.sleep(0.2 if random.random() < 0.02 else 0.01)


async def p99(kernel: Any) -> float:
    async def caller() -> list[float]:
        return [await seconds_for(kernel.submit()) for _ in range(150)]

    times = await asyncio.gather(*[caller() for _ in range(20)])
    return statistics.quantiles([each for some in times for each in some], n=100)[-1]


async def hedging() -> None:
    plain = await p99(asyncrt.kernel(backend))
    hedged = await p99(asyncrt.kernel(hedge_after=0.015)(backend))
    row("p99 when 2% of calls take 20 times as long / the same hedged", plain, hedged, at_least=5)


async def main() -> None:
    random.seed(0)
    await overload()
    await urgency()
    await hedging()


if __name__ == "__main__":
    run(main())
