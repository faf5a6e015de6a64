"""One request, as kernels and the plain async code that submits them.

embed -> find_similar --+
                        +-> fuse -> fetch_stock -> "hits", then write_answer -> "token"s
find_words -------------+
"""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import aiohttp

import asyncrt

from . import models
from .catalogue import CATALOGUE
from .stores import KeywordStore, VectorStore

Event = tuple[str, Any]  # a name, and data for JSON


@dataclass(frozen=True)
class Backends:
    vectors: VectorStore
    keywords: KeywordStore
    warehouse: aiohttp.ClientSession


@asyncrt.batched(max_batch_size=32, batch_timeout=0.002, cost=2000)  # on the compute pool
def embed(queries: list[str]) -> list[models.Array]:
    return list(models.embed(queries))


@asyncrt.kernel(cost=30)  # on the loop
def find_similar(store: VectorStore, vector: models.Array) -> list[str]:
    return store.nearest(vector)


@asyncrt.kernel(max_concurrency=1)  # on a thread, and the store has one connection
def find_words(store: KeywordStore, query: str) -> list[str]:
    return store.matching(query)


@asyncrt.kernel(timeout=0.5, hedge_after=0.05)  # A second attempt races a slow first one.
async def fetch_stock(warehouse: aiohttp.ClientSession, names: list[str]) -> dict[str, int]:
    async with warehouse.get("/stock", params={"name": names}, raise_for_status=True) as response:
        return dict(await response.json())


@asyncrt.kernel(max_concurrency=8)  # The model writes eight answers at a time.
async def write_answer(name: str) -> AsyncIterator[str]:
    async for token in models.recommend(name, CATALOGUE[name]):
        yield token


def fuse(*rankings: list[str]) -> list[str]:
    """Return the best three names by reciprocal rank fusion."""
    scores = defaultdict[str, float](float)
    for ranking in rankings:
        for rank, name in enumerate(ranking, 1):
            scores[name] += 1 / (60 + rank)
    return sorted(scores, key=lambda name: -scores[name])[:3]


@asyncrt.function
async def search(backends: Backends, query: str) -> AsyncIterator[Event]:
    similar = find_similar.submit(backends.vectors, embed.submit(query))
    by_words = find_words.submit(backends.keywords, query)  # Both stores are now at work.
    names = fuse(await similar, await by_words)
    if not names:
        yield "hits", []
        return

    try:
        stock = await fetch_stock.submit(backends.warehouse, names)
    except (TimeoutError, aiohttp.ClientError):
        stock = {}  # Hits without their stock are better than none.
    yield "hits", [{"name": name, "stock": stock.get(name)} for name in names]

    async for token in write_answer.submit(names[0]):
        yield "token", token
