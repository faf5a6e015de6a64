"""What a device gains and what a hop costs, on two processes and on a local Dask cluster."""

import asyncio
import logging
import multiprocessing
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from typing import Any

import dask
import numpy as np
from distributed import Client, LocalCluster
from measuring import megabytes, row, run, side_by_side

import asyncrt

ARRAY_BYTES = 100_000_000
Bare = Callable[..., Awaitable[Any]]


def spin(rounds: int) -> int:
    total = 0
    for number in range(rounds):
        total += number * number % 7
    return total


def increment(number: int) -> int:
    return number + 1


class Counted:
    """An array that counts the bytes of its kind which this process has unpickled."""

    received = 0

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.array = state["array"]
        type(self).received += self.array.nbytes


far = asyncrt.kernel(device="far")
far_spin, far_increment = far(spin), far(increment)


@far
def create() -> Counted:
    return Counted(np.zeros(ARRAY_BYTES, np.uint8))


@far
def brighten(image: Counted) -> Counted:
    return Counted(image.array + 1)


@asyncrt.function
def two_spins(rounds: int) -> tuple[int, int]:
    return far_spin(rounds), far_spin(rounds)


@asyncrt.function
def one_hop(number: int) -> int:
    return far_increment(number)


@asyncrt.function
def ten_hops(number: int) -> int:
    for _ in range(10):
        number = far_increment(number)
    return number


@asyncrt.function
def ten_over_an_array() -> Counted:
    image = create()
    for _ in range(9):
        image = brighten(image)
    return image


def rounds_that_take(seconds: float) -> int:
    times = []
    for _ in range(5):
        started = perf_counter()
        spin(200_000)
        times.append(perf_counter() - started)
    return round(200_000 * seconds / min(times))


async def measure(name: str, engine: Any, bare: Bare, *, speed_up: float = 0.0) -> None:
    runtime = asyncrt.Runtime(devices={"far": engine})
    both, one, ten, heavy = map(runtime.load, (two_spins, one_hop, ten_hops, ten_over_an_array))
    rounds = rounds_that_take(0.1)
    await both(5 * rounds)  # Long enough for each worker to start and to import asyncrt.

    async def serial() -> None:
        spin(rounds)
        spin(rounds)

    async def ten_bare() -> None:
        number = 0
        for _ in range(10):
            number = await bare(increment, number)

    async def both_bare() -> None:
        first, second = bare(spin, rounds), bare(spin, rounds)
        await first
        await second

    # The second row shows whether the machine has two free cores to give.
    alone, ours, engines = await side_by_side([serial, lambda: both(rounds), both_bare], rounds=9)
    row(f"{name}: two 100 ms kernels, serial / on two workers", alone, ours, at_least=speed_up)
    row(f"{name}: the same, serial / by bare submits", alone, engines)
    times = await side_by_side([lambda: one(1), lambda: bare(increment, 1)], 61, 0.05)
    row(f"{name}: a remote kernel / a bare submit and await", *times, at_most=1.2)
    times = await side_by_side([lambda: ten(1), ten_bare], rounds=11)
    row(f"{name}: ten dependent kernels / ten bare round trips", *times)
    Counted.received = 0
    assert (await heavy()).array[-1] == 9
    measure = f"{name}: ten kernels over an array, bytes to the caller / the array's"
    row(measure, Counted.received, ARRAY_BYTES, at_most=1, show=megabytes)


async def main() -> None:
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        await measure(
            "Processes", pool, lambda *call: asyncio.wrap_future(pool.submit(*call)), speed_up=1.7
        )
    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        async with Client(cluster.scheduler_address, asynchronous=True) as client:
            await measure("Dask", client, lambda *call: client.submit(*call, pure=False))


if __name__ == "__main__":
    run(main())
