"""GIF. As in TensorFlow, each frame is drawn over the one before, whatever its disposal method."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asyncrt_kernels.tf.image_formats.pillow import decompress
from asyncrt_kernels.tf.support import Tensor, check_size

_EXTENSION, _IMAGE, _TRAILER = b"!,;"
_GRAPHIC_CONTROL = b"\xf9\x04"
_HAS_PALETTE, _IS_INTERLACED = 0x80, 0x40


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    is_interlaced: bool
    palette: bytes
    transparent: int  # an index into the palette, or -1
    data: bytes  # the size of the first codes, and then the compressed blocks


def _palette(data: bytes, position: int, flags: int) -> tuple[bytes, int]:
    end = position + (6 << (flags & 7) if flags & _HAS_PALETTE else 0)
    return data[position:end], end


def _after_blocks(data: bytes, position: int) -> int:
    while data[position]:
        position += 1 + data[position]
    return position + 1


def _read_frames(data: bytes) -> Iterator[_Frame]:
    shared, position = _palette(data, 13, data[10])
    transparent = -1
    while data[position] != _TRAILER:
        if data[position] == _EXTENSION:
            if data.startswith(_GRAPHIC_CONTROL, position + 1):
                transparent = data[position + 6] if data[position + 3] & 1 else -1
            position = _after_blocks(data, position + 2)
        elif data[position] == _IMAGE:
            left, top, width, height, flags = struct.unpack_from("<4HB", data, position + 1)
            own, start = _palette(data, position + 10, flags)
            position = _after_blocks(data, start + 1)
            content = own or shared, transparent, data[start:position]
            yield _Frame(left, top, width, height, bool(flags & _IS_INTERLACED), *content)
            transparent = -1
        else:
            raise ValueError(f"it has an unknown block at byte {position}")


def _draw(frame: _Frame, canvas: Tensor) -> None:
    if not frame.width * frame.height or frame.data[0] > 8:
        raise ValueError("a frame is corrupt")
    codec = "gif", frame.data[0], frame.is_interlaced, -1
    indices, is_whole = decompress("P", frame.height, frame.width, frame.data[1:], *codec)
    area = canvas[frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
    indices = indices[: area.shape[0], : area.shape[1]]
    colours = np.frombuffer(frame.palette, np.uint8).reshape(-1, 3)
    is_drawn = indices != frame.transparent  # That index need not be in the palette.
    if not is_whole or not len(colours) or indices.max(initial=0, where=is_drawn) >= len(colours):
        raise ValueError("a frame is cut short, or has a colour that its palette lacks")
    np.copyto(area, colours.take(indices[..., 0], 0, mode="clip"), where=is_drawn)


def decode(data: bytes, channels: int, *, every_frame: bool) -> Tensor:
    """The frames, or only the first, along a first axis. They have the size of the largest."""
    if channels not in (0, 3):
        raise ValueError(f"it cannot be decoded to {channels} channels")
    frames = list(_read_frames(data))
    if not frames:
        raise ValueError("it has no frames")
    height, width = max(frame.height for frame in frames), max(frame.width for frame in frames)
    shape = len(frames) if every_frame else 1, height, width, 3
    check_size(shape, 1, "the image")
    pixels = np.zeros(shape, np.uint8)
    for index, canvas in enumerate(pixels):
        if index:
            canvas[...] = pixels[index - 1]
        _draw(frames[index], canvas)
    return pixels
