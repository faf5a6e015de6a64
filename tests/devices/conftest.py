"""The engines and the gates, as fixtures."""

import asyncio

import pytest

from tests.devices.support import Gates, connect, new_cluster, new_pool


@pytest.fixture
async def gates():
    gates = Gates()
    async with await asyncio.start_server(gates._connected, "127.0.0.1", 0) as server:
        gates.port = server.sockets[0].getsockname()[1]
        yield gates
        gates.release_all()


# An engine has threads and makes garbage of its own, so none outlives these tests.
@pytest.fixture(scope="package")
def pool():
    with new_pool() as pool:
        yield pool


@pytest.fixture(scope="package")
def cluster():
    with new_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="package")
def client(cluster):
    with connect(cluster) as client:
        yield client


@pytest.fixture(params=["pool", "client"])
def engine(request):
    return request.getfixturevalue(request.param)
