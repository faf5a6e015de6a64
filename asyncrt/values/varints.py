"""The variable-length integers that TensorFlow writes outside its protobuf messages."""

from asyncrt.values.errors import ProgramError

_MAX_BYTES = 10


def read_varints(data: bytes | memoryview, position: int, count: int) -> tuple[list[int], int]:
    """Return `count` integers from `position` on, and the position after them."""
    values = []
    for _ in range(count):
        value = 0
        for index, byte in enumerate(data[position : position + _MAX_BYTES]):
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                position += index + 1
                break
        else:
            raise ProgramError("a length is cut short or corrupt")
        values.append(value)
    return values, position
