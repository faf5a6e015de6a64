"""LevelDB's table format, in which a checkpoint keeps its index.

A footer points at an index block, whose values point at the data blocks. A byte for the kind of
compression and a checksum follow each block.
"""

from collections.abc import Iterator

import google_crc32c

from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import FILE_SIZE
from asyncrt.values.varints import read_varints

_FOOTER_SIZE = 48
_MAGIC = bytes.fromhex("57fb808b247547db")
_PLAIN, _SNAPPY = 0, 1
_SNAPPY_MAX_RATIO = 32  # At best, three bytes stand for 64.


def masked_crc(data: bytes) -> int:
    """CRC-32C as LevelDB and TensorFlow store it: rotated, and with a constant added."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_SIZE or not data.endswith(_MAGIC):
        raise ProgramError("not a checkpoint index, or one that is cut short")
    (_, _, offset, size), _ = read_varints(data, len(data) - _FOOTER_SIZE, 4)
    table = {}
    end = total = 0
    for _, handle in _entries(_block(data, offset, size)):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < end:
            raise ProgramError("the blocks of the index overlap")
        end = offset + size
        for key, value in _entries(_block(data, offset, size)):
            total += len(key)  # Keys share prefixes, so a small file can spell out many long ones.
            FILE_SIZE.check(total, "the index")
            table[key] = value
    return table


def _block(data: bytes, offset: int, size: int) -> bytes:
    end = offset + size + 1
    if end + 4 > len(data):
        raise ProgramError("a block lies past the end of the index")
    if masked_crc(data[offset:end]) != int.from_bytes(data[end : end + 4], "little"):
        raise ProgramError(f"bad checksum in the block at byte {offset}: the file is corrupt")
    block, compression = data[offset : end - 1], data[end - 1]
    if compression == _PLAIN:
        return block
    if compression != _SNAPPY:
        raise ProgramError(f"the block at byte {offset} has the unknown compression {compression}")

    import cramjam

    try:
        if cramjam.snappy.decompress_raw_len(block) <= _SNAPPY_MAX_RATIO * size:
            return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        pass
    raise ProgramError(f"the block at byte {offset} is not valid Snappy data")


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as what it adds to a prefix of the one before."""
    restart_points = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restart_points + 1)
    key = b""
    position = 0
    while position < end:
        (shared, added, size), position = read_varints(block, position, 3)
        if shared > len(key):
            break
        key = key[:shared] + block[position : position + added]
        position += added + size
        yield key, block[position - size : position]
    if position != end:
        raise ProgramError("a block of the index is corrupt")
