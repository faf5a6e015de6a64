"""The HTTP port: it accepts connections, watches their deadlines, and drains them."""

import asyncio
import email.utils
from time import monotonic

from asyncrt.serve.apis.exchange import Handler
from asyncrt.serve.network.connection import Connection, Connections
from asyncrt.serve.network.tls import http_context
from asyncrt.serve.settings import Listening

_BACKLOG = 4096
_LAST_CALL_SECONDS = 0.1  # A connection that looks idle may have a request on its way.


class HttpServer:
    def __init__(self, handler: Handler, listening: Listening) -> None:
        self._shared = Connections(handler)
        self._listening = listening
        self._context = http_context(listening)
        self._server: asyncio.Server
        self._watcher: asyncio.Task[None]

    async def start(self) -> None:
        self._watcher = asyncio.create_task(self._watch())
        self._server = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._shared),
            self._listening.host,
            self._listening.http_port,
            backlog=_BACKLOG,
            reuse_port=self._listening.workers > 1,
            ssl=self._context,
            ssl_handshake_timeout=self._shared.patience if self._context else None,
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
        self._server.close()
        try:
            while self._shared.open and monotonic() < deadline:
                await asyncio.sleep(_LAST_CALL_SECONDS)
                for connection in list(self._shared.open):
                    connection.close_if_idle()
        finally:
            self._watcher.cancel()
            for connection in list(self._shared.open):
                connection.abort()
