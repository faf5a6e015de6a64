"""Starts a Dask cluster on this machine, and runs the heavy kernels of a function on it.

pip install ".[dask]"
python examples/dask_cluster.py
"""

import asyncio
import itertools
import logging
import math

import dask
from distributed import Client, LocalCluster

import asyncrt

LIMIT = 200_000
PARTS = 4


@asyncrt.kernel(device="cluster")
def primes_between(start: int, stop: int) -> list[int]:
    candidates = range(max(start, 2), stop)
    return [n for n in candidates if all(n % d for d in range(2, math.isqrt(n) + 1))]


@asyncrt.kernel(device="cluster", results=2)
def summarise(*parts: list[int]) -> tuple[int, int]:
    primes = list(itertools.chain(*parts))
    return len(primes), max(b - a for a, b in itertools.pairwise(primes))


@asyncrt.kernel(cost=1)
def describe(count: int, gap: int) -> str:
    return f"{count} primes below {LIMIT}, with a widest gap of {gap}"


@asyncrt.function
def survey() -> str:
    # The five remote kernels go out together. The lists of primes stay on the cluster.
    bounds = range(0, LIMIT + 1, LIMIT // PARTS)
    parts = [primes_between(start, stop) for start, stop in itertools.pairwise(bounds)]
    return describe(*summarise(*parts))


async def main() -> None:
    async with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
            asynchronous=True,
        ) as cluster,
        Client(cluster, asynchronous=True) as client,
        asyncrt.Runtime(devices={"cluster": client}) as runtime,
    ):
        print(await runtime.load(survey)())


if __name__ == "__main__":
    # The example needs none of Dask's web pages.
    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    asyncio.run(main())
