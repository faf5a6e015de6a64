"""How long an HTTP connection waits for its client, on a clock that the test moves."""

import asyncio

import pytest

from tests.serve.processes import post

REQUEST = post("/", b"x" * 100_000)
PATIENCE, IDLE = 20, 620


class Client(asyncio.Transport):
    """The far end of one connection, whose handler answers once `may_answer` is set."""

    def __init__(self, monkeypatch):
        from asyncrt.serve.network import connection

        self.now, self.unsent, self.received, self.dropped = 0.0, 0, b"", False
        self.may_answer, self.answered = asyncio.Event(), asyncio.Event()
        monkeypatch.setattr(connection, "monotonic", lambda: self.now)
        self._connection = connection.Connection(connection.Connections(self._handle))
        self._connection.connection_made(self)
        self.send = self._connection.data_received

    async def _handle(self, request):
        from asyncrt.serve.apis.exchange import Response

        await self.may_answer.wait()
        return Response(200)

    def survives(self, seconds):
        self.now += seconds
        self._connection.check(self.now)
        return not self.dropped

    async def read_answer(self):
        self.may_answer.set()
        await self.answered.wait()
        return self.received

    def write(self, data):
        self.received += data
        self.answered.set()

    def abort(self):
        self.dropped = True

    def is_closing(self):
        return self.dropped

    def is_reading(self):
        return True

    def get_write_buffer_size(self):
        return self.unsent


@pytest.fixture
def client(monkeypatch):
    return Client(monkeypatch)


@pytest.mark.parametrize("sent", [REQUEST[:20], REQUEST[:-1]], ids=["head", "body"])
def test_a_request_that_stops_gets_408(client, sent):
    client.send(sent)
    assert client.survives(PATIENCE - 1) and not client.survives(2)
    assert client.received.startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(("piece", "is_fast_enough"), [(10, False), (5000, True)])
def test_a_body_that_keeps_coming_needs_a_least_rate(client, piece, is_fast_enough):
    client.send(post("/", b"x" * 1_000_000)[:100])
    for _ in range(2 * PATIENCE):
        client.send(b"x" * piece)
        alive = client.survives(1)
    assert alive == is_fast_enough


async def test_waiting_for_an_answer_has_no_limit_and_idling_has_a_long_one(client):
    client.send(REQUEST)
    assert client.survives(10 * IDLE)
    assert (await client.read_answer()).startswith(b"HTTP/1.1 200")
    assert client.survives(IDLE - 1) and not client.survives(2)


async def test_a_client_that_stops_reading_is_dropped(client):
    client.send(REQUEST)
    await client.read_answer()
    for client.unsent in (3000, 2000, 1000):
        assert client.survives(PATIENCE - 1)
    assert not client.survives(PATIENCE + 1)
