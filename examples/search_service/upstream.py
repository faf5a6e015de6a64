"""A stand-in for a warehouse's service, with made-up stock. One reply in twenty is slow."""

import asyncio
import itertools
from typing import Annotated

from fastapi import FastAPI, Query


def create_upstream() -> FastAPI:
    app = FastAPI(title="Warehouse")
    delays = itertools.cycle([0.005] * 19 + [0.4])

    @app.get("/stock")
    async def get_stock(name: Annotated[list[str], Query()]) -> dict[str, int]:
        await asyncio.sleep(next(delays))
        return {each: len(each) for each in name}

    return app
