"""`override`, as docs/how-to.md describes it."""

import asyncio
import contextvars
from unittest.mock import AsyncMock, Mock

import pytest

import asyncrt
from asyncrt import batched, function, kernel, override
from tests.runtime.support import Boom

pytestmark = pytest.mark.usefixtures("tier")


@kernel(retries=1)
async def fetch(key, *, table="users"):
    return "real"


def both_modes(each):
    async def plain(key):
        return await each.submit(key)

    runtime = asyncrt.Runtime()
    return [runtime.load(function(python)) for python in (plain, lambda key: each(key))]


@pytest.mark.parametrize("fake", [Mock, AsyncMock])
async def test_a_fake_runs_with_the_kernels_options_until_the_block_ends(fake):
    for call in both_modes(fetch):
        assert await call(1) == "real"
        with override({fetch: (mock := fake(side_effect=[Boom, "fake"]))}):
            assert await call(1) == "fake" and await fetch(1) == "real"
        assert await call(1) == "real" and mock.call_count == 2


async def test_a_function_that_is_first_traced_in_the_block_keeps_no_fake():
    traced = function(lambda: asyncrt.map(lambda key: fetch(key, table="t"), [1, 2]))
    with override({fetch: lambda key, *, table: (key, table)}):
        assert await traced() == [(1, "t"), (2, "t")]
    assert await traced() == ["real", "real"]


async def test_blocks_nest_and_reach_no_other_context_or_later_time():
    go = asyncio.Event()

    async def later(call):
        await go.wait()
        return await call(1)

    for call in both_modes(fetch):
        with override({fetch: lambda key: "outer"}):
            with override({fetch: lambda key: "inner"}):
                assert await call(1) == "inner"
            assert await asyncio.create_task(call(1)) == "outer"
            assert await asyncio.create_task(call(1), context=contextvars.Context()) == "real"
            outliving = asyncio.create_task(later(call))
        go.set()
        assert await outliving == "real"


async def test_a_fakes_batches_are_not_mixed_with_real_ones():
    label = batched(max_batch_size=2, batch_timeout=0.01)(lambda keys: ["real"] * len(keys))
    real = label.submit(1)
    with override({label: lambda keys: ["fake"] * len(keys)}):
        assert await asyncio.gather(real, label.submit(1)) == ["real", "fake"]


async def test_methods_and_streams_can_be_faked():
    class Store:
        name = "store"

        @batched()
        def get(self, keys):
            return keys

        @kernel
        async def scan(self):
            yield "real"

    async def scan(self):
        yield self.name

    store = Store()
    with override({Store.get: lambda self, keys: [self.name] * len(keys), Store.scan: scan}):
        assert [await call(1) for call in both_modes(store.get)] == ["store", "store"]
        assert [row async for row in store.scan.submit()] == ["store"]
    for mock in (Mock(return_value=["row"]), AsyncMock(return_value=["row"])):
        with override({Store.scan: mock}):
            assert [row async for row in store.scan.submit()] == ["row"]
    for fakes, message in [
        ({store.get: Mock()}, "on its class"),
        ({print: Mock()}, "@kernel or @batched"),
        ({fetch: "text"}, "must be callable"),
    ]:
        with pytest.raises(TypeError, match=message), override(fakes):
            pass
