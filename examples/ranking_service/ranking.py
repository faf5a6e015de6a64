"""One request as dataflow.

fetch_profile -> recover --+
                           +-> features -> score -> order -> audit
search --------------------+
"""

from typing import Any

import httpx
import numpy as np

import asyncrt

from . import model
from .audit import AuditLog
from .model import Array, Json
from .settings import Settings

NO_PROFILE: Json = {"likes": []}


def make_rank(
    settings: Settings, client: httpx.AsyncClient, log: AuditLog
) -> asyncrt.Function[[int, str], list[Json]]:
    """Return the traced function. Its kernels close over what the lifespan opened."""

    async def get(path: str, **parameters: str) -> Any:
        response = await client.get(path, params=parameters)
        return response.raise_for_status().json()

    @asyncrt.kernel(timeout=settings.profile_timeout)
    async def fetch_profile(user_id: int) -> Any:
        return await get(f"/users/{user_id}")

    @asyncrt.kernel(retries=1)
    async def search(query: str) -> Any:
        return await get("/search", query=query)

    features = asyncrt.kernel(cost=200)(model.features)

    @asyncrt.batched(max_batch_size=settings.batch_size, batch_timeout=settings.batch_timeout)
    def score(tables: list[Array]) -> list[Array]:
        ends = np.cumsum([len(table) for table in tables])
        return np.split(model.predict(np.concatenate(tables)), ends[:-1])

    @asyncrt.kernel(cost=200)
    def order(items: list[Json], scores: Array) -> list[Json]:
        return [{"name": items[i]["name"], "score": float(scores[i])} for i in np.argsort(-scores)]

    @asyncrt.kernel(effect=True, max_concurrency=1)
    def audit(user_id: int, query: str, ranked: list[Json]) -> None:
        log.write(user_id, query, [item["name"] for item in ranked])

    @asyncrt.function
    def rank(user_id: int, query: str) -> list[Json]:
        profile = asyncrt.recover(
            fetch_profile(user_id), default=NO_PROFILE, on=(TimeoutError, httpx.HTTPError)
        )
        items = search(query)
        ranked = order(items, score(features(profile, items)))
        audit(user_id, query, ranked)
        return ranked

    return rank
