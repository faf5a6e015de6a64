"""What type checkers must see in a user's code. `test_typing.py` checks it, and nothing runs it.

A line that must be refused ends in `# refused`. Any other line must pass.
"""

from collections.abc import AsyncIterator
from typing import assert_type

import asyncrt


@asyncrt.kernel(timeout=1)
async def fetch(key: int) -> str:
    return ""


@asyncrt.kernel
async def search(query: str) -> list[int]:
    return []


@asyncrt.kernel(cost=1)
def size(text: str) -> int:
    return len(text)


@asyncrt.kernel(cost=1)
def words(text: str) -> list[str]:
    return text.split()


def describe(error: Exception) -> bytes:
    return b""


async def describe_later(error: Exception) -> bytes:
    return b""


@asyncrt.function
def handle(key: int) -> int:
    return size(fetch(key))


async def calls() -> None:
    assert_type(await handle(1), int)
    await handle("one")  # refused


def recovering(key: int, text: str, data: bytes) -> None:
    assert_type(asyncrt.recover(size(text)), int | None)
    assert_type(asyncrt.recover(fetch(key)), str | None)
    assert_type(asyncrt.recover(fetch(key), default=text), str)
    assert_type(asyncrt.recover(size(text), default=fetch(key), on=OSError), int | str)
    assert_type(asyncrt.recover(handle(key), default=data), int | bytes)
    assert_type(asyncrt.recover(fetch(key), handler=describe), str | bytes)
    assert_type(asyncrt.recover(fetch(key), handler=describe_later), str | bytes)
    assert_type(asyncrt.recover(size(text), handler=lambda e: e.errno, on=OSError), int | None)
    assert_type(asyncrt.recover(size(text), handler=lambda e: len(e.args)), int)
    size(asyncrt.recover(fetch(key), default=""))
    words(asyncrt.recover(search(text), default=[])[0])  # refused
    size(asyncrt.recover(fetch(key)))  # refused


def branching(key: int, text: str) -> None:
    assert_type(asyncrt.cond(key, lambda: fetch(key), lambda: text), str)
    assert_type(asyncrt.cond(fetch(key), lambda: size(text), lambda: fetch(key)), int | str)
    assert_type(asyncrt.cond(key, size, search, text), int | list[int])


def mapping(keys: list[int], text: str) -> None:
    assert_type(asyncrt.map(fetch, keys), list[str])
    assert_type(asyncrt.map(size, words(text), limit=2), list[int])
    assert_type(asyncrt.map(fetch, search(text)), list[str])
    assert_type(asyncrt.map(handle, keys), list[int])
    assert_type(asyncrt.map(lambda key: size(fetch(key)), search(text)), list[int])
    assert_type(asyncrt.map(lambda key: fetch(key), keys), list[str])
    asyncrt.map(size, keys)  # refused


@asyncrt.kernel(max_concurrency=1)
async def spell(text: str) -> AsyncIterator[bytes]:
    yield b""


@asyncrt.batched(max_batch_size=8)
def embed(texts: list[str]) -> list[float]:
    return []


@asyncrt.batched(max_batch_size=8)
async def embed_later(texts: list[str]) -> list[float]:
    return []


@asyncrt.function
async def answer(key: int) -> str:
    return await fetch.submit(key)


@asyncrt.function
async def answers(key: int) -> AsyncIterator[str]:
    yield ""


class Service:
    @asyncrt.kernel
    async def get(self, key: int) -> str:
        return ""

    @asyncrt.batched()
    def many(self, keys: list[int]) -> list[str]:
        return []

    @asyncrt.function
    async def rows(self, key: int) -> AsyncIterator[int]:
        yield key


async def submitting(service: Service, runtime: asyncrt.Runtime) -> None:
    assert_type(await fetch.submit(1), str)
    assert_type(await size.submit(fetch.submit(1)), int)
    assert_type(await embed.submit("text"), float)
    assert_type(await embed_later.submit("text"), float)
    assert_type(embed("text"), float)
    assert_type(embed(["text"]), list[float])
    assert_type(await service.get.submit(1), str)
    assert_type(await service.get(1), str)
    assert_type(await service.many.submit(1), str)
    assert_type(fetch.submit(1).cancel(), bool)
    value: asyncrt.AsyncValue[str] = fetch.submit(1)
    assert_type(await value, str)
    assert_type(await answer(1), str)
    assert_type(await runtime.load(answer).options(timeout=1)(1), str)
    assert_type(await handle.options(priority=1)(1), int)
    await answer.options(timeout=1)("one")  # refused
    assert_type([token async for token in spell.submit("text")], list[bytes])
    await spell.submit("text").aclose()
    assert_type([each async for each in runtime.load(answers).options(timeout=1)(1)], list[str])
    assert_type([row async for row in service.rows(1)], list[int])
    await answers(1)  # refused
    assert_type(asyncrt.remaining(), float | None)
