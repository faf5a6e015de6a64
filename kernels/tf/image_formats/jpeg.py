"""JPEG."""

import re
import struct
from typing import NamedTuple

import numpy as np

from asyncrt_kernels.tf.image_formats.pillow import decompress
from asyncrt_kernels.tf.support import Tensor, check_size

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd7\xff])")  # of a segment that has a length
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN, _ADOBE = 0xDA, 0xEE
_END_OF_IMAGE = b"\xff\xd9"
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


class Header(NamedTuple):
    height: int
    width: int
    components: int
    is_subsampled: bool
    is_inverted: bool  # Adobe's programs store CMYK as the ink that is left out


def read_header(data: bytes) -> Header:
    frame, is_inverted, position = b"", False, 2
    while (marker := _MARKER.search(data, position)) and marker[1][0] != _START_OF_SCAN:
        start = marker.end() + 2
        position = max(start, marker.end() + int.from_bytes(data[marker.end() : start]))
        if marker[1][0] in _FRAMES and not frame:
            frame = data[start:position]
        is_inverted |= marker[1][0] == _ADOBE and data.startswith(b"Adobe", start)
    precision, height, width, components = struct.unpack_from(">BHHB", frame)
    if marker is None or precision != 8 or not height * width or components not in _MODES:
        raise ValueError("its header does not describe 8-bit grey, colour or CMYK pixels")
    return Header(height, width, components, len(set(frame[7::3])) > 1, is_inverted)


def decode(
    data: bytes,
    channels: int,
    *,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    accurate: bool = False,
    recovers: bool = False,
    least_fraction: float = 1.0,
) -> Tensor:
    """What a short file lacks is grey if it `recovers`, and black if `least_fraction` is there."""
    header = read_header(data)
    channels = channels or min(header.components, 3)
    if channels == 4 or (header.components, channels) == (4, 1):
        raise ValueError(f"it cannot be decoded to {channels} channels")
    # A progressive file is held at its full size, however small the result is.
    check_size([header.height, header.width, max(channels, header.components)], 1, "the image")
    mode = _MODES[4 if header.components == 4 else channels]
    height, width = (-(-size // ratio) for size in header[:2])
    # Pillow has one switch for two things: the fast transform, which is TensorFlow's default, and
    # plain upscaling of the colours, which is not. Where they conflict, the upscaling matters more.
    upscales = header.is_subsampled and channels > 1
    draft = not (fancy_upscaling if upscales else accurate)
    if recovers:
        data += _END_OF_IMAGE
    arguments = mode, height, width, data, "jpeg", mode, "", ratio, draft
    pixels, is_whole = decompress(*arguments)
    rows = height
    if not is_whole:  # The rows that were reached are the same on any background.
        again, _ = decompress(*arguments, background=1)
        rows = int((pixels[:, -1, 0] == again[:, -1, 0]).sum())
        if not rows or np.float32(rows / height) < np.float32(min(least_fraction, 1)):
            raise ValueError(f"it is cut short or corrupt after {rows} of {height} rows")
    if mode == "CMYK":
        light = (pixels if header.is_inverted else ~pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
        pixels[rows:] = 0
    return pixels
