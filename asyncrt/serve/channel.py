"""Calls in both directions between the supervisor and a worker, over a socket pair of their own."""

import asyncio
import contextlib
import itertools
import pickle
import socket
import struct
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self

from asyncrt.serve.status import Code, StatusError, status_of

Methods = Mapping[str, Callable[..., Awaitable[Any]]]

_LENGTH = struct.Struct("<Q")


class Channel:
    """A message is a number, a method's name and its arguments. In a reply the name is None."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, methods: Methods
    ) -> None:
        self._writer = writer
        self._methods = methods
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._answers: set[asyncio.Task[None]] = set()
        self.reading = asyncio.create_task(self._read(reader))  # ends when the other side goes

    @classmethod
    async def open(cls, end: socket.socket, methods: Methods) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end), methods)

    async def call(self, method: str, *args: object) -> Any:
        """Return what the other side's method returns, or raise its `StatusError`."""
        if self.reading.done():
            raise _gone()
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            self._send(number, method, args)
            outcome = await reply
        finally:
            del self._replies[number]
        if isinstance(outcome, StatusError):
            raise outcome
        return outcome

    def close(self) -> None:
        self._writer.close()

    def _send(self, number: int, method: str | None, content: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps((number, method, content))
            self._writer.write(_LENGTH.pack(len(data)) + data)

    async def _read(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
                number, method, content = pickle.loads(await reader.readexactly(length))
                if method is None:
                    self._resolve(number, content)
                else:
                    task = asyncio.create_task(self._answer(number, method, content))
                    self._answers.add(task)
                    task.add_done_callback(self._answers.discard)
        self.close()
        for number in self._replies:
            self._resolve(number, _gone())

    def _resolve(self, number: int, outcome: object) -> None:
        reply = self._replies.get(number)
        if reply is not None and not reply.done():
            reply.set_result(outcome)

    async def _answer(self, number: int, method: str, args: tuple[object, ...]) -> None:
        try:
            outcome = await self._methods[method](*args)
        except Exception as error:
            outcome = status_of(error)
        self._send(number, None, outcome)


def _gone() -> StatusError:
    return StatusError(Code.UNAVAILABLE, "another of the server's processes has ended")
