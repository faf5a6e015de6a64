"""The HTTP face of the service: its lifespan, its deadline and priorities, and its events."""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

import aiohttp
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import StreamingResponse

import asyncrt

from .catalogue import CATALOGUE
from .search import Backends, Event, search
from .stores import KeywordStore, VectorStore


@dataclass(frozen=True)
class Settings:
    """Each is also a command-line option."""

    deadline: float = 3.0  # seconds for a whole stream, its wait for admission included
    # The model writes eight answers at a time. Twice that many requests keep it busy, and the rest
    # wait for admission, where a refusal wastes no work and can still be a status code.
    max_in_flight: int = 16
    max_queued: int = 128


def create_app(settings: Settings, upstream: str) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        # The runtime is entered last, so it drains before what its kernels use is closed.
        with contextlib.closing(KeywordStore(CATALOGUE)) as keywords:
            async with (
                aiohttp.ClientSession(upstream) as warehouse,
                asyncrt.Runtime(
                    max_in_flight=settings.max_in_flight, max_queued=settings.max_queued
                ) as runtime,
            ):
                yield {
                    "runtime": runtime,
                    "search": runtime.load(search).options(timeout=settings.deadline),
                    "backends": Backends(VectorStore(CATALOGUE), keywords, warehouse),
                }

    app = FastAPI(title="Search service", lifespan=lifespan)

    @app.get("/search")
    async def get_search(
        request: Request, query: Annotated[str, Query(max_length=200)], bulk: bool = False
    ) -> StreamingResponse:
        """Bulk requests, such as a crawler's, wait behind people's and are shed first."""
        call = request.state.search.options(priority=0 if bulk else 1)
        events = call(request.state.backends, query)
        try:
            first = await anext(events)  # Until something is sent, a failure can be a status.
        except asyncrt.Overloaded:
            raise HTTPException(503, "overloaded", {"Retry-After": "1"}) from None
        except TimeoutError:
            raise HTTPException(504, "the deadline passed") from None
        return StreamingResponse(_server_sent(first, events), media_type="text/event-stream")

    @app.get("/stats")
    async def get_stats(request: Request) -> Any:
        return request.state.runtime.stats()

    return app


async def _server_sent(first: Event, rest: AsyncGenerator[Event, None]) -> AsyncIterator[str]:
    """If the client leaves, the server cancels or drops this, which ends the request."""
    async with contextlib.aclosing(rest):
        yield _encode(*first)
        try:
            async for event in rest:
                yield _encode(*event)
        except asyncrt.Overloaded:
            yield _encode("error", "overloaded")
        except TimeoutError:
            yield _encode("error", "the deadline passed")
        else:
            yield _encode("done", None)


def _encode(name: str, data: Any) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"
