"""An HTTP request and its response, whichever server carries them."""

import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson

from asyncrt.serve.background import in_background
from asyncrt.serve.status import Code, StatusError, invalid
from asyncrt.values.limits import INFLATED_SIZE, Limit

Body = bytes | bytearray
Headers = tuple[tuple[bytes, bytes], ...]

JSON: Headers = ((b"content-type", b"application/json"),)
_ENCODINGS = (b"gzip", b"x-gzip", b"deflate")
_EITHER_FRAMING = 32 + zlib.MAX_WBITS  # gzip's or zlib's, whichever the header shows
_PIECE = 1 << 16
_SHORT = 1 << 8  # A compressed body of this many bytes inflates to at most 256 KiB.
_KEPT = 8 << 20


class Request(NamedTuple):
    method: str
    path: str  # as it was sent, less the query. Each character stands for one byte.
    headers: dict[bytes, bytes]  # by their names in lower case
    body: Body


class Response(NamedTuple):
    status: int
    parts: Sequence[bytes | memoryview] = ()  # of the body
    headers: Headers = JSON


Handler = Callable[[Request], Awaitable[Response]]


def json_response(value: Any, status: int = 200) -> Response:
    return Response(status, [orjson.dumps(value)])


def error_response(error: StatusError) -> Response:
    return json_response({"error": error.message}, error.http_status)


def too_large(limit: Limit, what: str) -> StatusError:
    return StatusError(Code.RESOURCE_EXHAUSTED, limit.refusal(what), 413)


def unescape(segment: str) -> str:
    """Return the text of one segment of a path."""
    return (
        segment if segment.isalnum() and segment.isascii() else unquote(segment.encode("latin-1"))
    )


async def inflated_body(request: Request) -> Body:
    encoding = request.headers.get(b"content-encoding")
    if encoding is None or encoding.lower() in (b"", b"identity"):
        return request.body
    if encoding.lower() not in _ENCODINGS:
        raise StatusError(Code.INVALID_ARGUMENT, "Content-Encoding must be gzip or deflate", 415)
    if len(request.body) < _SHORT:
        return _inflate(request.body)
    return await in_background(_inflate, request.body)  # zlib lets go of the GIL.


def _inflate(body: Body) -> bytes:
    """A large body is inflated twice: first only to measure it, so that a bomb takes no memory."""
    pieces, size, limit = [], 0, INFLATED_SIZE.value
    for piece in _pieces(body):
        size += len(piece)
        if size > limit:
            raise too_large(INFLATED_SIZE, "the inflated body")
        if size <= _KEPT:
            pieces.append(piece)
    return b"".join(pieces if size <= _KEPT else _pieces(body))


def _pieces(body: Body) -> Iterator[bytes]:
    stream = zlib.decompressobj(_EITHER_FRAMING)
    try:
        for start in range(0, len(body), _PIECE):
            data: Body = body[start : start + _PIECE]
            while data:
                if stream.eof:  # A gzip file may be several, one after another.
                    stream = zlib.decompressobj(_EITHER_FRAMING)
                yield stream.decompress(data, 16 * _PIECE)
                data = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
    except zlib.error as error:
        raise invalid(f"the body cannot be inflated: {error}") from None
    if not stream.eof:
        raise invalid("the compressed body is cut short")
