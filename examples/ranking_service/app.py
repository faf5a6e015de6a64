"""The HTTP face of the service: its lifespan, its deadline and its status codes."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

import httpx
from fastapi import FastAPI, HTTPException, Query, Request

import asyncrt

from .audit import AuditLog
from .ranking import make_rank
from .settings import Settings

_MAX_ID = 2**63 - 1  # SQLite's largest integer


def create_app(settings: Settings, upstream: str) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        # The runtime is entered last, so it drains before what its kernels use is closed.
        with contextlib.closing(AuditLog(settings.database)) as log:
            async with (
                httpx.AsyncClient(base_url=upstream, timeout=None, trust_env=False) as client,
                asyncrt.Runtime(
                    max_in_flight=settings.max_in_flight, max_queued=settings.max_queued
                ) as runtime,
            ):
                rank = runtime.load(make_rank(settings, client, log))
                await rank.warm_up()
                yield {"runtime": runtime, "rank": rank.options(timeout=settings.deadline)}

    app = FastAPI(title="Ranking service", lifespan=lifespan)

    @app.get("/rank")
    async def get_ranking(
        request: Request, user: Annotated[int, Query(ge=0, le=_MAX_ID)], query: str
    ) -> Any:
        try:
            return await request.state.rank(user, query)
        except asyncrt.Overloaded:
            raise HTTPException(503, "overloaded", {"Retry-After": "1"}) from None
        except TimeoutError:
            raise HTTPException(504, "the deadline passed") from None
        except httpx.HTTPError:
            raise HTTPException(502, "the search failed") from None

    @app.get("/stats")
    async def get_stats(request: Request) -> Any:
        return request.state.runtime.stats()

    return app
