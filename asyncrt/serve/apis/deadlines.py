"""A timeout that costs nothing unless the work has to wait.

A small model answers without ever suspending, and a timer would be a tenth of such a request.
"""

import asyncio
import types
from collections.abc import Coroutine, Generator
from typing import Any, TypeVar

_T = TypeVar("_T")


async def within(seconds: float | None, work: Coroutine[Any, Any, _T]) -> _T:
    """Await `work`, and raise `TimeoutError` `seconds` after it first suspends."""
    try:
        awaited = work.send(None)
    except StopIteration as done:
        result: _T = done.value
        return result
    async with asyncio.timeout(seconds):
        return await _continued(work, awaited)


@types.coroutine
def _continued(work: Coroutine[Any, Any, _T], awaited: Any) -> Generator[Any, None, _T]:
    """Do what `await` does, for a coroutine that has already yielded `awaited` to us."""
    try:
        while True:
            try:
                yield awaited
            except BaseException as error:
                awaited = work.throw(error)
            else:
                awaited = work.send(None)
    except StopIteration as done:
        result: _T = done.value
        return result
