"""A request's overhead: traced and plain handlers against the same ones written by hand on asyncio.

Run `python benchmarks/handlers.py`. A fetch is `asyncio.sleep(0)` and the other kernels do next to
nothing, so the times are overhead alone.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from measuring import row, run, side_by_side

import asyncrt

TIMEOUT = 1.0
ITEMS, LIMIT = 8, 4
STREAMED = 1000


async def fetch(key: int) -> int:
    await asyncio.sleep(0)
    return key + 1


async def fetch_in_time(key: int) -> int:
    async with asyncio.timeout(TIMEOUT):
        return await fetch(key)


def cheap(value: int) -> int:
    return value * 3 % 1009


def join(*values: int) -> int:
    return sum(values)


def fan_out_by_hand(get: Callable[[int], Awaitable[int]]) -> Callable[[int], Awaitable[int]]:
    """Four fetches side by side, five cheap steps after each, a join and a last fetch."""

    async def branch(key: int) -> int:
        return cheap(cheap(cheap(cheap(cheap(await get(key))))))

    async def handler(key: int) -> int:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(branch(key)) for _ in range(4)]
        return await get(join(*[task.result() for task in tasks]))

    return handler


def fan_out_traced(**options: Any) -> Callable[[int], Awaitable[int]]:
    get = asyncrt.kernel(**options)(fetch)
    step, add_up = asyncrt.kernel(cost=1)(cheap), asyncrt.kernel(cost=1)(join)

    @asyncrt.function
    def handler(key: Any) -> Any:
        branches = [get(key) for _ in range(4)]
        for _ in range(5):
            branches = [step(value) for value in branches]
        return get(add_up(*branches))

    return handler


def fan_out_submitted(**options: Any) -> Callable[[int], Awaitable[int]]:
    get = asyncrt.kernel(**options)(fetch)

    @asyncrt.function
    async def handler(key: int) -> int:
        fetched = [get.submit(key) for _ in range(4)]
        branches = [cheap(cheap(cheap(cheap(cheap(await value))))) for value in fetched]
        total: int = await get.submit(join(*branches))
        return total

    return handler


async def search(key: int) -> list[int]:
    await asyncio.sleep(0)
    return list(range(key, key + ITEMS))


def features(profile: int, details: list[int]) -> list[int]:
    return [profile + detail for detail in details]


def score(rows: list[int]) -> list[int]:
    return [cheap(row) for row in rows]


def order(items: list[int], scores: list[int]) -> list[int]:
    return [item for _, item in sorted(zip(scores, items, strict=True))]


async def audit(ranked: list[int]) -> None:
    await asyncio.sleep(0)


async def ranking_by_hand(key: int) -> list[int]:
    async def profile_or_default() -> int:
        try:
            return await fetch_in_time(key)
        except TimeoutError:
            return 0

    slots = asyncio.Semaphore(LIMIT)

    async def detail(item: int) -> int:
        async with slots:
            return await fetch_in_time(item)

    async with asyncio.TaskGroup() as group:
        profile = group.create_task(profile_or_default())
        async with asyncio.timeout(TIMEOUT):
            items = await search(key)
        details = [group.create_task(detail(item)) for item in items]
    rows = features(profile.result(), [task.result() for task in details])
    ranked = order(items, await asyncio.to_thread(score, rows))
    await audit(ranked)
    return ranked


def ranking_traced() -> Callable[[int], Awaitable[list[int]]]:
    timed, costly = asyncrt.kernel(timeout=TIMEOUT), asyncrt.kernel(cost=200)
    get, find, write = timed(fetch), timed(search), asyncrt.kernel(effect=True)(audit)
    to_rows, on_a_thread, arrange = costly(features), asyncrt.kernel(score), costly(order)

    @asyncrt.function
    def handler(key: Any) -> Any:
        profile = asyncrt.recover(get(key), default=0, on=TimeoutError)
        items = find(key)
        ranked = arrange(items, on_a_thread(to_rows(profile, asyncrt.map(get, items, limit=LIMIT))))
        write(ranked)
        return ranked

    return handler


async def compare(
    measure: str,
    traced: Callable[[int], Awaitable[Any]],
    by_hand: Callable[[int], Awaitable[Any]],
    at_most: float,
) -> None:
    assert await traced(7) == await by_hand(7)
    times = await side_by_side([lambda: traced(7), lambda: by_hand(7)])
    row(f"{measure} / the same by hand", *times, at_most=at_most)


async def count() -> AsyncIterator[int]:
    for number in range(STREAMED):
        yield number


async def read(stream: AsyncIterator[int]) -> None:
    async for _ in stream:
        pass


async def streams() -> None:
    limited = asyncrt.kernel(max_concurrency=8, timeout=TIMEOUT)(count)
    function = asyncrt.function(count).options(timeout=TIMEOUT)
    jobs = [lambda: read(count()), lambda: read(limited.submit()), lambda: read(function())]
    bare, *others = await side_by_side(jobs)
    for name, seconds in zip(("kernel", "function"), others, strict=True):
        added = (seconds - bare) / STREAMED
        row(f"What a stream {name} adds to an item / 3 µs", added, 3e-6, at_most=1)


async def main() -> None:
    await compare("Five fetches", fan_out_traced(), fan_out_by_hand(fetch), 1.25)
    timed = fan_out_traced(timeout=TIMEOUT), fan_out_by_hand(fetch_in_time)
    await compare("Five fetches with timeouts", *timed, 0.8)
    await compare("A ranking request", ranking_traced(), ranking_by_hand, 1.0)
    await compare("Five fetches by submit", fan_out_submitted(), fan_out_by_hand(fetch), 1.5)
    timed = fan_out_submitted(timeout=TIMEOUT), fan_out_by_hand(fetch_in_time)
    await compare("Five fetches with timeouts by submit", *timed, 1.0)
    await streams()


if __name__ == "__main__":
    run(main())
