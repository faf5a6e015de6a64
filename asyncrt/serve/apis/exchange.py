"""An HTTP request and its response, whichever server carries them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson

from asyncrt.serve.apis.compression import inflated
from asyncrt.serve.status import Code, StatusError
from asyncrt.values.limits import INFLATED_SIZE

Body = bytes | bytearray
Headers = tuple[tuple[bytes, bytes], ...]

JSON: Headers = ((b"content-type", b"application/json"),)
_ENCODINGS = (b"gzip", b"x-gzip", b"deflate")
LEAST_RATE = 4 << 10  # bytes a second, on average over a body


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


def unescape(segment: str) -> str:
    """Return the text of one segment of a path."""
    return (
        segment if segment.isalnum() and segment.isascii() else unquote(segment.encode("latin-1"))
    )


async def inflated_body(request: Request, hold: Callable[[int], None]) -> Body:
    encoding = request.headers.get(b"content-encoding")
    if encoding is None or encoding.lower() in (b"", b"identity"):
        return request.body
    if encoding.lower() not in _ENCODINGS:
        raise StatusError(Code.INVALID_ARGUMENT, "Content-Encoding must be gzip or deflate", 415)
    return await inflated(request.body, INFLATED_SIZE, hold)
