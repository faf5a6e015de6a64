"""The search service, under uvicorn on the test's own loop, with `override` for its backends."""

import asyncio
import contextlib
import json
import signal

import pytest

import asyncrt
from tests.runtime.support import PATIENCE

pytest.importorskip("fastapi")
pytest.importorskip("httpx")
pytest.importorskip("uvicorn")

import aiohttp
import httpx
import uvicorn

from examples.search_service.app import Settings, create_app
from examples.search_service.search import (
    embed,
    fetch_stock,
    find_similar,
    find_words,
    write_answer,
)
from examples.serving import listen, url_of
from tests.examples.support import client_of, complaints, service


@pytest.fixture(autouse=True)
async def steady_time(clock):
    """The runtime's clock moves only as the loop turns, so a stalled machine fires no timeout."""

    async def tick():
        while True:
            await clock.advance(0.005)
            await asyncio.sleep(0.001)

    ticking = asyncio.create_task(tick())
    yield
    ticking.cancel()


async def two_of_each(warehouse, names):
    return dict.fromkeys(names, 2)


async def echo(name):
    yield name


async def for_ever(*_):
    await asyncio.Event().wait()


class Model:
    """A fake that writes one token, and ends only once it is released."""

    def __init__(self):
        self.asked = []
        self.released, self.closed = asyncio.Event(), asyncio.Event()

    async def write(self, name):
        self.asked.append(name)
        try:
            yield name
            await self.released.wait()
        finally:
            self.closed.set()


@contextlib.asynccontextmanager
async def serving(fakes=(), **settings):
    """Give a client of the service. The server starts inside the block, so it sees the fakes."""
    with (
        asyncrt.override({fetch_stock: two_of_each, write_answer: echo, **dict(fakes)}),
        listen() as listener,
    ):
        url = url_of(listener)
        app = create_app(Settings(**{"deadline": 600, **settings}), upstream=url)
        server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None))
        running = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx.AsyncClient(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            await asyncio.wait_for(running, PATIENCE)


def search(client, query="umbrella", **parameters):
    return client.get("/search", params={"query": query, **parameters})


def events(response):
    assert response.raise_for_status().headers["Content-Type"].startswith("text/event-stream")
    fields = [line.split(": ", 1)[1] for line in response.text.splitlines() if line]
    return list(zip(fields[::2], map(json.loads, fields[1::2]), strict=True))


def names(response):
    return [hit["name"] for hit in events(response)[0][1]]


@contextlib.asynccontextmanager
async def mid_stream(client):
    """Read as far as the first token, and disconnect when the block ends."""
    async with (
        client.stream("GET", "/search?query=umbrella") as response,
        contextlib.aclosing(response.aiter_lines()) as lines,
    ):
        while await anext(lines) != "event: token":
            pass
        yield


async def stats_once(client, holds):
    async with asyncio.timeout(PATIENCE):
        while not holds(stats := (await client.get("/stats")).json()):
            pass
    return stats


def test_one_command_streams_hits_and_an_answer_and_stops_on_ctrl_c():
    with service("search_service", "--deadline=600") as process, client_of(process) as client:
        (first, hits), *tokens, last = events(search(client))
        assert (first, [hit["name"] for hit in hits], last) == (
            "hits",
            ["umbrella"],
            ("done", None),
        )
        assert "".join(token for _, token in tokens).endswith("stands up to wind and rain. ")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
        assert complaints(process) == []


async def test_hits_come_with_their_stock_and_then_the_answer():
    async with serving() as client:
        assert events(await search(client)) == [
            ("hits", [{"name": "umbrella", "stock": 2}]),
            ("token", "umbrella"),
            ("done", None),
        ]


async def test_each_store_finds_what_the_other_misses():
    async with serving({find_words: lambda store, query: []}) as client:
        assert names(await search(client, "umbrela")) == ["umbrella"]
    async with serving({find_similar: lambda store, vector: []}) as client:
        assert names(await search(client, "umbrela")) == []
        assert names(await search(client, "Wedding")) == ["leather shoes"]


async def test_the_stores_work_side_by_side():
    both = asyncio.Barrier(2)

    async def meet(store, key):
        await both.wait()
        return ["tent"]

    async with serving({find_similar: meet, find_words: meet}) as client:
        assert names(await search(client)) == ["tent"]


@pytest.mark.parametrize("query", ["", '" NOT (*:\0', "😀"])
async def test_a_query_is_never_read_as_syntax(query):
    async with serving() as client:
        assert events(await search(client, query)) == [("hits", []), ("done", None)]


async def test_queries_are_embedded_in_batches():
    async with serving() as client:
        answers = await asyncio.gather(*[search(client, q) for q in ("umbrela", "bakpack") * 4])
        assert [names(each)[0] for each in answers] == ["umbrella", "backpack"] * 4
        batches = (await client.get("/stats")).json()["batches"][embed.__name__]
    assert batches["count"] * batches["mean_size"] == pytest.approx(8)


async def test_a_slow_warehouse_is_asked_twice():
    attempts = iter([for_ever, two_of_each])

    async def slow_at_first(warehouse, names):
        return await next(attempts)(warehouse, names)

    async with serving({fetch_stock: slow_at_first}) as client:
        assert events(await search(client))[0] == ("hits", [{"name": "umbrella", "stock": 2}])
        assert (await client.get("/stats")).json()["hedges"] == {"fetch_stock": 1}


async def refuse(warehouse, names):
    raise aiohttp.ClientConnectionError


@pytest.mark.parametrize("warehouse", [refuse, for_ever])
async def test_hits_go_out_without_the_warehouse(warehouse):
    async with serving({fetch_stock: warehouse}) as client:
        assert events(await search(client))[0] == ("hits", [{"name": "umbrella", "stock": None}])


async def test_a_deadline_before_the_first_event_is_a_504():
    async with serving({find_words: for_ever}, deadline=0.05) as client:
        assert (await search(client)).status_code == 504


async def test_a_timeout_in_mid_stream_is_an_error_event():
    async def time_out(name):
        yield name
        raise TimeoutError

    async with serving({write_answer: time_out}) as client:
        assert events(await search(client))[1:] == [
            ("token", "umbrella"),
            ("error", "the deadline passed"),
        ]


async def test_a_client_that_disconnects_in_mid_stream_leaves_nothing_behind(caplog):
    model = Model()
    async with serving({write_answer: model.write}, max_in_flight=1, max_queued=0) as client:
        async with mid_stream(client):
            refused = await search(client)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        await asyncio.wait_for(model.closed.wait(), PATIENCE)
        stats = await stats_once(client, lambda stats: not stats["requests"]["in_flight"])
        assert (stats["requests"]["cancelled"], stats["slots"]) == (1, {})
        model.released.set()
        assert events(await search(client))[-1] == ("done", None)
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


async def test_people_overtake_bulk_requests_and_take_their_place_in_a_full_queue():
    model = Model()
    async with serving({write_answer: model.write}, max_in_flight=1, max_queued=2) as client:
        async with mid_stream(client):
            early = asyncio.create_task(search(client, "tent", bulk=True))
            await stats_once(client, lambda stats: stats["queues"]["admission"] == 1)
            late = asyncio.create_task(search(client, "socks", bulk=True))
            await stats_once(client, lambda stats: stats["queues"]["admission"] == 2)
            person = asyncio.create_task(search(client, "backpack"))
            assert (await late).status_code == 503
            model.released.set()
        assert events(await early)[-1] == events(await person)[-1] == ("done", None)
    assert model.asked == ["umbrella", "backpack", "tent"]
