"""One HTTP/1.1 connection. llhttp, through httptools, does the parsing.

The command does not use uvicorn, for two reasons. In `benchmarks/serving.py` the same routes take
twice the CPU time behind it, for a small request. And on httptools it has no limit on the size of a
request's head, or on how slowly a client may send or read. `ModelServer` is an ASGI app, for those
who need uvicorn's other features.

A connection answers its requests in order, in a task that exists while any is waiting. It has no
timer. It keeps a deadline, which the listener checks once a second.
"""

import asyncio
import http
from collections import deque
from time import monotonic
from typing import cast

import httptools

from asyncrt.serve.apis.exchange import LEAST_RATE, Handler, Request, Response, error_response
from asyncrt.serve.offload import BODIES_IN_MEMORY
from asyncrt.serve.status import Code, StatusError, invalid, no_room, too_large, too_slow
from asyncrt.values.limits import CLIENT_SILENCE, REQUEST_SIZE

_HEAD_BYTES = 64 << 10
_IDLE_SECONDS = 620  # Load balancers keep a connection for up to 600, and expect to close it first.
_ONE_WRITE = 64 << 10
_PHRASES = {status.value: status.phrase.encode() for status in http.HTTPStatus}


class Connections:
    """What the connections of one port share."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler
        self.open: set[Connection] = set()
        self.draining = False
        self.date = b""  # for the header of that name
        self.patience = CLIENT_SILENCE.value
        self.body_limit = REQUEST_SIZE.value
        self.room = BODIES_IN_MEMORY * self.body_limit  # bytes


class Connection(asyncio.Protocol):
    def __init__(self, shared: Connections) -> None:
        self._shared = shared
        self._transport: asyncio.Transport
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._deadline = monotonic() + shared.patience
        # The request that is arriving.
        self._began: float | None = None
        self._target = b""
        self._headers: dict[bytes, bytes] = {}
        self._body = bytearray()
        self._head_size = 0
        self._unparsed = 0  # bytes since the parser last gave any up
        # Those that have arrived, each with the `connection` header of its reply.
        self._waiting: deque[tuple[Request | Response, bytes]] = deque()
        self._held = 0  # bytes of all those bodies
        self._answering: asyncio.Task[None] | None = None
        self._writable: asyncio.Event | None = None  # exists while the client is behind
        self._unsent = 0  # at the last check

    # The transport's callbacks

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._shared.open.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.open.discard(self)
        self._parser = None
        self._waiting.clear()
        self._release(self._held)
        if self._answering is not None:
            self._answering.cancel()

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        self._unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            cause = error.__context__  # what one of the callbacks below raised
            self._refuse(cause if isinstance(cause, StatusError) else invalid(f"bad HTTP: {error}"))
        else:
            if self._unparsed > _HEAD_BYTES:
                self._refuse(_head_too_large())

    def pause_writing(self) -> None:
        self._writable = asyncio.Event()

    def resume_writing(self) -> None:
        if self._writable is not None:
            self._writable.set()
            self._writable = None

    # The parser's callbacks

    def on_message_begin(self) -> None:
        self._began = monotonic()
        self._deadline = self._began + self._shared.patience
        self._target = b""
        self._headers = {}
        self._head_size = self._unparsed = 0

    def on_url(self, url: bytes) -> None:
        self._target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_size += len(name) + len(value)
        self._headers[name.lower()] = value.strip()

    def on_headers_complete(self) -> None:
        if self._head_size + len(self._target) > _HEAD_BYTES:
            raise _head_too_large()
        if int(self._headers.get(b"content-length", 0)) > self._shared.body_limit:
            raise too_large(REQUEST_SIZE, "the body")
        if self._headers.get(b"expect", b"").lower() == b"100-continue" and not self._answering:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        shared = self._shared
        if len(self._body) + len(chunk) > shared.body_limit:
            raise too_large(REQUEST_SIZE, "the body")
        if len(chunk) > shared.room and len(self._body) > _ONE_WRITE:
            raise no_room()
        self._body += chunk
        self._release(-len(chunk))
        self._unparsed = 0
        assert self._began is not None
        earned = self._began + len(self._body) / LEAST_RATE
        self._deadline = min(monotonic(), earned) + shared.patience

    def on_message_complete(self) -> None:
        parser = self._parser
        assert parser is not None
        if parser.should_upgrade():
            return
        path = self._target.partition(b"?")[0]
        if not path.startswith(b"/"):  # A client that takes us for a proxy sends a whole URL.
            path = httptools.parse_url(path).path or b"/"
        method = parser.get_method().decode()
        request = Request(method, path.decode("latin-1"), self._headers, self._body)
        self._body, self._began, self._unparsed = bytearray(), None, 0
        if parser.should_keep_alive():
            self._queue(request, b"keep-alive")
        else:
            self._parser = None
            self._queue(request, b"close")

    def _decline_upgrade(self, rest: bytes) -> None:
        """Read the request again without its offer of another protocol, which hid its body.

        Java's client, for one, offers HTTP/2 in this way by default.
        """
        assert self._parser is not None
        method = self._parser.get_method()
        if self._headers.pop(b"upgrade", None) is None:
            self._refuse(invalid(f"bad HTTP: the method {method.decode()} is not supported"))
            return
        self._headers.pop(b"expect", None)  # It has had its answer.
        lines = [
            b"%s %s HTTP/1.1" % (method, self._target),
            *map(b": ".join, self._headers.items()),
        ]
        self._parser = httptools.HttpRequestParser(self)
        # Not a direct call, or a long run of such requests would be a deep recursion.
        self._transport.pause_reading()
        asyncio.get_running_loop().call_soon(self._replay, b"\r\n".join([*lines, b"", rest]))

    def _replay(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()
            self.data_received(data)

    # Answering

    def _refuse(self, error: StatusError) -> None:
        """Answer with `error` and read no further requests."""
        if self._parser is not None:
            self._parser = self._began = None
            self._release(len(self._body))
            self._body = bytearray()
            self._queue(error_response(error), b"close")

    def _queue(self, item: Request | Response, persistence: bytes) -> None:
        self._waiting.append((item, persistence))
        if self._answering is None:
            self._answering = asyncio.create_task(self._answer_all())
        else:
            self._transport.pause_reading()

    async def _answer_all(self) -> None:
        shared, transport = self._shared, self._transport
        while self._waiting:
            if self._writable is not None:
                await self._writable.wait()
            item, persistence = self._waiting.popleft()
            if isinstance(item, Response):
                self._send(item, persistence)
                self._linger()
                break
            response = await shared.handler(item)
            self._release(len(item.body))
            if shared.draining and not self._waiting and self._began is None:
                persistence = b"close"
            self._send(response, persistence, with_body=item.method != "HEAD")
            self._deadline = monotonic() + (shared.patience if self._began else _IDLE_SECONDS)
            if persistence == b"close":
                transport.close()
                break
            if self._waiting:
                await asyncio.sleep(0)  # A client that pipelines takes turns with the others.
            elif not transport.is_reading() and not transport.is_closing():
                transport.resume_reading()
        self._answering = None

    def _send(self, response: Response, persistence: bytes, with_body: bool = True) -> None:
        status, parts, headers = response
        size = sum(map(len, parts))
        head = b"HTTP/1.1 %d %s\r\ndate: %s\r\nconnection: %s\r\ncontent-length: %d\r\n%s\r\n" % (
            status,
            _PHRASES.get(status, b""),
            self._shared.date,
            persistence,
            size,
            b"".join([b"%s: %s\r\n" % header for header in headers]),
        )
        parts = [head, *parts] if with_body else [head]
        for part in [b"".join(parts)] if size < _ONE_WRITE else parts:
            if not self._transport.is_closing():
                self._transport.write(part)

    def _linger(self) -> None:
        """Discard what still arrives. Closing now would reset the client before it reads why."""
        self._deadline = monotonic() + self._shared.patience
        if not self._transport.is_closing():
            self._transport.resume_reading()
            if self._transport.can_write_eof():
                self._transport.write_eof()

    def _release(self, size: int) -> None:
        self._held -= size
        self._shared.room += size

    # For the listener

    def check(self, now: float) -> None:
        """Drop the client if it has been sending or reading too slowly."""
        unsent = self._transport.get_write_buffer_size()
        if unsent != self._unsent:
            self._unsent = unsent
            waits_for_us = unsent or self._began or self._parser is None
            self._deadline = now + (self._shared.patience if waits_for_us else _IDLE_SECONDS)
        if now < self._deadline or (self._answering and not unsent):
            return
        if self._began is not None and not unsent:
            self._send(error_response(too_slow()), b"close")
        self.abort()

    def close_if_idle(self) -> None:
        if self._answering is None and self._began is None:
            self._transport.close()

    def abort(self) -> None:
        self._transport.abort()


def _head_too_large() -> StatusError:
    message = f"the request's line and headers are over the limit of {_HEAD_BYTES:,} bytes"
    return StatusError(Code.RESOURCE_EXHAUSTED, message, 431)
