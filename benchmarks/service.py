"""asyncrt inside a service: batching, loop lag and a long soak.

Run `python benchmarks/service.py`.
"""

import asyncio
import contextlib
import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import heartbeat_p99, row, run, side_by_side
from numpy.typing import NDArray

import asyncrt


async def batching() -> None:
    random = np.random.default_rng(0)
    layers = [random.standard_normal((512, 512), np.float32) / 16 for _ in range(4)]
    rows = list(random.standard_normal((64, 512), np.float32))

    def mlp(x: NDArray[np.float32]) -> NDArray[np.float32]:
        for weights in layers:
            x = np.maximum(x @ weights, 0)
        return x

    def callers(kernel: Callable[..., Any]) -> Callable[[], Any]:
        function = asyncrt.function(lambda x: kernel(x))

        async def caller(x: NDArray[np.float32]) -> Any:
            return [await function(x) for _ in range(5)][-1]

        return lambda: asyncio.gather(*map(caller, rows))

    batched = callers(asyncrt.batched(max_batch_size=64)(lambda xs: list(mlp(np.stack(xs)))))
    inline, threaded = (
        callers(asyncrt.kernel(cost=200)(mlp)),
        callers(asyncrt.kernel(cost=2000)(mlp)),
    )
    np.testing.assert_allclose(await batched(), await inline(), atol=1e-3)
    batched_time, *others = await side_by_side([batched, inline, threaded], rounds=15)
    measure = "320 calls of an MLP by 64 callers: unbatched at its best / batched"
    row(measure, min(others), batched_time, at_least=3)


async def lag_beside_numpy() -> None:
    data = np.random.default_rng(0).random(500_000)

    @asyncrt.kernel(cost=50_000)
    def crunch(repeats: int) -> None:
        for _ in range(repeats):
            np.sin(data)

    function = asyncrt.function(crunch)
    (once,) = await side_by_side([lambda: function(1)], rounds=5)

    async def keep_busy() -> None:
        while True:
            await function(round(0.05 / once))

    tasks = [asyncio.create_task(keep_busy()) for _ in range(4)]
    lag = await heartbeat_p99()
    for task in tasks:
        task.cancel()
    row("p99 loop lag beside 50 ms NumPy kernels / 5 ms", lag, 0.005, at_most=1)


async def soak(requests: int = 1_000_000) -> None:
    """Memory is the interpreter's count of live blocks, with the collector off."""

    @asyncrt.kernel
    async def lookup(number: int) -> int:
        await asyncio.sleep(60 if number % 10 == 1 else 0)
        return number

    @asyncrt.kernel
    def score(number: int) -> int:
        if number % 10 == 0:
            raise ValueError(number)
        return number

    @asyncrt.kernel(cost=1)
    def tripled(number: int) -> int:
        return 3 * number

    async def call(number: int) -> None:
        with contextlib.suppress(ValueError):
            await function(number)

    async def wave(start: int) -> None:
        tasks = [asyncio.create_task(call(number)) for number in range(start, start + 100)]
        await asyncio.sleep(0)
        for task in tasks[1::10]:
            task.cancel()
        await asyncio.wait(tasks)

    threads, tasks = set(threading.enumerate()), asyncio.all_tasks()
    gc.collect()
    gc.disable()
    async with asyncrt.Runtime() as runtime:
        function = runtime.load(asyncrt.function(lambda n: tripled(score(lookup(n)))))
        for start in range(0, requests, 100):
            await wave(start)
            if start == requests // 10:
                warm = sys.getallocatedblocks()
        end = sys.getallocatedblocks()
    gc.enable()
    counts = runtime.stats()["requests"]
    assert counts["failed"] == counts["cancelled"] == requests // 10, counts
    row(
        "Live blocks after a million requests / after a tenth",
        end,
        warm,
        at_most=1.02,
        show="{:,}".format,
    )
    left = len(set(threading.enumerate()) - threads) + len(asyncio.all_tasks() - tasks)
    row("Threads and tasks left by them / requests", left, requests, at_most=0, show="{:,}".format)


async def main() -> None:
    await batching()
    await lag_beside_numpy()
    await soak()


if __name__ == "__main__":
    run(main())
