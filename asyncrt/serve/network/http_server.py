"""The HTTP port: it accepts connections, watches their deadlines, and drains them."""

import asyncio
import contextlib
import email.utils
import functools
import socket
import sys
from time import monotonic
from typing import Any

from asyncrt.serve.apis.exchange import Handler
from asyncrt.serve.network.connection import Connection, Connections
from asyncrt.serve.network.tls import http_context
from asyncrt.serve.settings import Listening

_BACKLOG = 4096
_ACCEPTS_PER_TURN = 64
_LAST_CALL_SECONDS = 0.1  # A connection that looks idle may have a request on its way.


class HttpServer:
    def __init__(self, handler: Handler, listening: Listening) -> None:
        self._shared = Connections(handler)
        self._listening = listening
        self._tls: dict[str, Any] = {}
        if context := http_context(listening):
            self._tls = {"ssl": context, "ssl_handshake_timeout": self._shared.patience}
        self._listeners: list[socket.socket] = []  # copies of the server's own
        self._adopting: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server
        self._watcher: asyncio.Task[None]

    async def start(self) -> None:
        self._watcher = asyncio.create_task(self._watch())
        self._server = await asyncio.get_running_loop().create_server(
            self._accepted,
            self._listening.host,
            self._listening.http_port,
            backlog=_BACKLOG,
            reuse_port=self._listening.workers > 1,
            **self._tls,
        )
        if sys.platform != "win32":  # There the loop is not uvloop.
            self._listeners = [listener.dup() for listener in self._server.sockets]
        for listener in self._listeners:
            listener.setblocking(False)

    def _accepted(self) -> Connection:
        self._accept_waiting()
        return Connection(self._shared)

    def _accept_waiting(self) -> None:
        """uvloop accepts one connection in each turn, and a busy loop's turns take milliseconds.

        So after a burst for one model, a client of another would wait seconds to be accepted.
        """
        for listener in self._listeners:
            with contextlib.suppress(OSError):  # None is left.
                for _ in range(_ACCEPTS_PER_TURN):
                    task = asyncio.create_task(self._adopt(listener.accept()[0]))
                    self._adopting.add(task)
                    task.add_done_callback(self._adopting.discard)

    async def _adopt(self, accepted: socket.socket) -> None:
        connection = functools.partial(Connection, self._shared)
        with contextlib.suppress(OSError):  # The client has left, or has failed its handshake.
            await asyncio.get_running_loop().connect_accepted_socket(
                connection, accepted, **self._tls
            )

    async def _watch(self) -> None:
        while True:
            self._shared.date = email.utils.formatdate(usegmt=True).encode()
            now = monotonic()
            for connection in list(self._shared.open):
                connection.check(now)
            await asyncio.sleep(1)

    async def stop(self, seconds: float) -> None:
        """Stop accepting, and give the requests that have begun `seconds` to end."""
        deadline = monotonic() + seconds
        self._shared.draining = True
        self._accept_waiting()  # Closing the port would reset them.
        self._server.close()
        while self._listeners:
            self._listeners.pop().close()
        try:
            while (self._shared.open or self._adopting) and monotonic() < deadline:
                await asyncio.sleep(_LAST_CALL_SECONDS)
                for connection in list(self._shared.open):
                    connection.close_if_idle()
        finally:
            self._watcher.cancel()
            for connection in list(self._shared.open):
                connection.abort()
