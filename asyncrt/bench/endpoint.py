"""A URL as a target.

Requests go to that URL alone: no redirect is followed, and no proxy is taken from the environment.
They are all alike, too, since no cookie is kept and none is sent twice.
"""

import asyncio
import contextlib
import itertools
import json
import re
import ssl
import weakref
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from asyncrt.bench.server_events import EventCounter
from asyncrt.bench.target import ErrorStatus, Response

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_ENCODED = re.compile(r"(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-fA-F]{2})*", re.ASCII)
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_FIRST_CONNECTIONS = 8
_REST = 4  # times as long as a connection took to open, in which a backlog can drain without more
_HEADER_BYTES = 1 << 20  # Real cookies and security policies pass aiohttp's limit of 8 KB.
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_ERROR_BYTES = 4096  # read from a reply, for its message


@dataclass(frozen=True, slots=True)
class Address:
    """Where and how to send. It raises `ValueError` for what could not be sent."""

    url: str
    method: str | None = None  # by default POST with a body, and otherwise GET
    headers: Sequence[tuple[str, str]] = ()
    connections: int | None = None
    trusted: str | None = None  # a file of certificates, in place of the system's

    def __post_init__(self) -> None:
        try:
            url = URL(self.url)
            if url.scheme not in ("http", "https") or not url.host or not url.port:
                raise ValueError("write one like http://localhost:8501/path")
        except ValueError as error:
            raise ValueError(f"bad URL {self.url!r}: {error}") from None
        if self.method is not None and not _TOKEN.fullmatch(self.method):
            raise ValueError(f"{self.method!r} is not an HTTP method")
        for name, value in self.headers:
            if not _TOKEN.fullmatch(name) or _CONTROL.search(value):
                raise ValueError(f"bad header {name!r}: write one like 'Accept: text/plain'")
            if name.lower() in _FRAMING_HEADERS:
                raise ValueError(f"the header {name} is set from the body: leave it out")
            if name.lower() == "authorization" and url.user is not None:
                raise ValueError("give a user in the URL or an Authorization header, not both")
        if self.connections is not None and self.connections < 1:
            raise ValueError(f"the connections must be at least 1, not {self.connections}")

    @property
    def location(self) -> URL:
        """One that needs no escapes is sent as it was typed, since a signature may cover it."""
        return URL(self.url, encoded=bool(_ENCODED.fullmatch(self.url)))


class _GradualConnector(aiohttp.TCPConnector):
    """Opens connections as TCP's slow start sends packets: each that succeeds allows two more.

    Otherwise every request that finds none free opens its own. After one stall, hundreds of TLS
    handshakes then hold up both ends, which makes yet more requests open connections.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._turns = asyncio.Semaphore(_FIRST_CONNECTIONS)
        self._known: weakref.WeakSet[object] = weakref.WeakSet()
        self.opened = 0

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        await self._turns.acquire()
        loop = asyncio.get_running_loop()
        began = loop.time()
        try:
            connection = await super().connect(*args, **kwargs)
        except BaseException:
            self._turns.release()
            raise
        connection.add_callback(self._turns.release)
        if connection.protocol not in self._known:
            self._known.add(connection.protocol)
            self.opened += 1
            for _ in range(2):
                loop.call_later(_REST * (loop.time() - began), self._turns.release)
        return connection


@contextlib.asynccontextmanager
async def connect(address: Address) -> AsyncIterator[aiohttp.ClientSession]:
    tls: ssl.SSLContext | bool = True
    if address.trusted is not None:
        try:
            tls = ssl.create_default_context(cafile=address.trusted)
        except OSError as error:
            raise ValueError(f"cannot read certificates from {address.trusted}: {error}") from None
    async with aiohttp.ClientSession(
        connector=_GradualConnector(limit=address.connections or 0, ssl=tls, ttl_dns_cache=None),
        headers=address.headers,
        timeout=aiohttp.ClientTimeout(),  # none, since the generator has its own
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
        max_field_size=_HEADER_BYTES,
        auto_decompress=False,  # A body is only discarded, and unpacking it would be timed.
    ) as session:
        # aiohttp would send a GET again if its connection broke, which would hide the failure.
        session._retry_connection = False
        yield session


class Endpoint:
    """A `Target` that sends each of `bodies` in turn."""

    def __init__(
        self, session: aiohttp.ClientSession, address: Address, bodies: Sequence[bytes]
    ) -> None:
        self._session = session
        self._url = address.location
        self._method = (address.method or ("POST" if bodies else "GET")).upper()
        self._bodies = itertools.cycle(bodies or [None])
        self._headers = None
        if bodies and "Content-Type" not in session.headers:
            self._headers = {"Content-Type": _content_type(bodies[0])}
        self.name = f"{self._method} {self._url.with_user(None)}"  # without any password

    def count_connections(self) -> int:
        connector = self._session.connector
        assert isinstance(connector, _GradualConnector)
        return connector.opened

    async def __call__(self) -> Response:
        body = next(self._bodies)
        reply = await self._session.request(
            self._method,
            self._url,
            data=None if body is None else aiohttp.BytesPayload(body),
            headers=self._headers,
            allow_redirects=False,
        )
        media_type = reply.headers.get("Content-Type", "").lower()
        if reply.status < 300 and media_type.startswith("text/event-stream"):
            return Response(reply.status, _events(reply))
        async with reply:
            await raise_for_status(reply)
            await _discard_body(reply)
        return Response(reply.status)


async def raise_for_status(reply: aiohttp.ClientResponse) -> None:
    if reply.status >= 400:
        start = b""
        with contextlib.suppress(aiohttp.ClientError, ValueError, zlib.error):
            async for piece in _read_body(reply):  # The status counts, even if its text is lost.
                start += piece[: _ERROR_BYTES - len(start)]
        text = start.decode(errors="replace")
        if reply.content_type == "text/html":
            text = ""  # A page's markup says less than the status's own phrase.
        raise ErrorStatus(reply.status, " ".join(text.split()) or reply.reason or "")


async def _read_body(reply: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """Yield the body as it arrives, unpacked if the user's own header asked for compression."""
    encoding = reply.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise ValueError(f"cannot read a reply in {encoding!r}: accept only gzip")
    unpacker = None if encoding == "identity" else zlib.decompressobj(_ZLIB_OR_GZIP)
    while piece := await reply.content.readany():
        yield piece if unpacker is None else unpacker.decompress(piece)


async def _discard_body(reply: aiohttp.ClientResponse) -> None:
    """Read to the end, a piece at a time. Only then can the connection be used again."""
    while await reply.content.readany():
        pass


async def _events(reply: aiohttp.ClientResponse) -> AsyncIterator[None]:
    counter = EventCounter()
    async with reply, contextlib.aclosing(_read_body(reply)) as pieces:
        async for piece in pieces:
            for _ in range(counter.feed(piece)):
                yield None


def _content_type(body: bytes) -> str:
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return "application/octet-stream"
    return "application/json"


def encode_body(body: Any) -> bytes:
    """Bytes and text are sent as they are, and anything else as JSON."""
    if isinstance(body, bytes | bytearray):
        return bytes(body)
    return (body if isinstance(body, str) else json.dumps(body)).encode("utf-8", "surrogateescape")
