"""A stand-in for the two services that ranking depends on, with made-up data."""

from typing import Any

from fastapi import FastAPI, HTTPException

_PROFILES = {1: {"likes": ["sport"]}, 2: {"likes": ["formal"]}}
_CATALOGUE = [
    {"name": "running shoes", "style": "sport", "price": 90, "rating": 4.4},
    {"name": "leather shoes", "style": "formal", "price": 140, "rating": 4.7},
    {"name": "canvas shoes", "style": "casual", "price": 40, "rating": 4.1},
    {"name": "rain jacket", "style": "sport", "price": 120, "rating": 4.2},
    {"name": "dinner jacket", "style": "formal", "price": 210, "rating": 4.8},
]


def create_upstream() -> FastAPI:
    app = FastAPI(title="Upstream")

    @app.get("/users/{user_id}")
    async def get_profile(user_id: int) -> Any:
        if user_id not in _PROFILES:
            raise HTTPException(404, "no such user")
        return _PROFILES[user_id]

    @app.get("/search")
    async def search(query: str) -> Any:
        return [item for item in _CATALOGUE if query.lower() in str(item["name"])]

    return app
