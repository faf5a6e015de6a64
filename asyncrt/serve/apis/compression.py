"""Inflates an HTTP body or a gRPC message, within a limit and without holding up the loop."""

import zlib
from collections.abc import Callable, Iterator

from asyncrt.serve.background import in_background
from asyncrt.serve.status import invalid, too_large
from asyncrt.values.limits import Limit

# How gzip's framing begins, and zlib's at each level. No request in protobuf begins like this: the
# first is not a valid tag, and the others would be a field 15, which none of them has.
MAGIC = (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")

_EITHER_FRAMING = 32 + zlib.MAX_WBITS  # gzip's or zlib's, whichever the header shows
_PIECE = 1 << 16
_SHORT = 1 << 8  # A compressed body of this many bytes inflates to at most 256 KiB.
_KEPT = 2 << 20


async def inflated(body: bytes | bytearray, limit: Limit, hold: Callable[[int], None]) -> bytes:
    """`hold` hears the inflated size, and may refuse it by raising.

    A large body is inflated twice: first only to measure it, so that a refusal takes no memory.
    """
    if len(body) < _SHORT:
        size, pieces = _measure(body, limit)
    else:
        size, pieces = await in_background(_measure, body, limit)  # zlib lets go of the GIL.
    hold(size)
    return b"".join(pieces) if size <= _KEPT else await in_background(b"".join, _pieces(body))


def _measure(body: bytes | bytearray, limit: Limit) -> tuple[int, list[bytes]]:
    """Return the inflated size, and the pieces if that is small."""
    pieces, size, most = [], 0, limit.value
    for piece in _pieces(body):
        size += len(piece)
        if size > most:
            raise too_large(limit, "the inflated body")
        if size <= _KEPT:
            pieces.append(piece)
    return size, pieces if size <= _KEPT else []


def _pieces(body: bytes | bytearray) -> Iterator[bytes]:
    stream = zlib.decompressobj(_EITHER_FRAMING)
    try:
        for start in range(0, len(body), _PIECE):
            data = body[start : start + _PIECE]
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
