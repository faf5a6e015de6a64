"""Runs long Python work, such as reading a model, on a thread while the loop goes on serving.

The loop gives up the GIL at each system call, several times in a request. While another thread runs
Python, it then waits one switch interval to get it back, and the default interval is 5 ms. So the
interval is made short for as long as any such thread runs.
"""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")

_SHORT_INTERVAL = 0.0002  # seconds


class _SwitchInterval:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._usual = 0.0

    @contextlib.contextmanager
    def shortened(self) -> Iterator[None]:
        with self._lock:
            if not self._threads:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SHORT_INTERVAL))
            self._threads += 1
        try:
            yield
        finally:
            with self._lock:
                self._threads -= 1
                if not self._threads:
                    sys.setswitchinterval(self._usual)


_interval = _SwitchInterval()


async def in_background(function: Callable[..., _T], *args: object) -> _T:
    """Call `function` on a thread of its own. If the caller leaves, its result is dropped."""
    # A daemon thread, unlike an executor's, does not keep a stopped server's process alive.
    future: Future[_T] = Future()
    threading.Thread(target=_run, args=(future, function, args), daemon=True).start()
    return await asyncio.wrap_future(future)


def _run(future: Future[_T], function: Callable[..., _T], args: tuple[object, ...]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            with _interval.shortened():
                result = function(*args)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)
