"""JPEG."""

import re
import struct
from typing import NamedTuple

import numpy as np

from asyncrt_kernels.tf.image_formats import chroma
from asyncrt_kernels.tf.image_formats.pillow import decompress
from asyncrt_kernels.tf.support import Tensor, check_size

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd7\xff])")  # of a segment that has a length
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_END_OF_IMAGE = b"\xff\xd9"
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


class Header(NamedTuple):
    height: int
    width: int
    components: int
    steps: list[chroma.Steps]  # of each component
    is_ycc: bool  # The first three components are brightness and two differences of colour.
    is_inverted: bool  # Adobe's programs store CMYK as the ink that is left out


def read_header(data: bytes) -> Header:
    frame, adobe, is_jfif, position = b"", b"", False, 2
    while (marker := _MARKER.search(data, position)) and marker[1][0] != _START_OF_SCAN:
        start = marker.end() + 2
        position = max(start, marker.end() + int.from_bytes(data[marker.end() : start]))
        kind, segment = marker[1][0], data[start:position]
        if kind in _FRAMES and not frame:
            frame = segment
        elif kind == _ADOBE and segment.startswith(b"Adobe") and len(segment) >= 12:
            adobe = segment
        is_jfif |= kind == _JFIF and segment.startswith(b"JFIF\0") and len(segment) >= 14
    if not marker or marker.end() + struct.unpack_from(">H", data, marker.end())[0] > len(data):
        raise ValueError("it ends before its first pixels")
    precision, height, width, components = struct.unpack_from(">BHHB", frame)
    rates = [(byte & 0xF, byte >> 4) for byte in frame[7::3]]  # of samples, down and across
    is_sound = height * width and len(rates) == components and all(map(all, rates))
    if not is_sound or precision != 8 or components not in _MODES:
        raise ValueError("its header does not describe 8-bit grey, colour or CMYK pixels")
    most_down, most_across = map(max, zip(*rates, strict=True))
    steps = [(most_down // down, most_across // across) for down, across in rates]
    if adobe and not (is_jfif and components == 3):
        is_ycc = adobe[11] != 0
    else:
        is_ycc = components == 3 and (is_jfif or frame[6::3] != b"RGB")
    return Header(height, width, components, steps, is_ycc, bool(adobe))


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
    # Pillow's "draft" is one switch for two things: the fast transform, which is TensorFlow's
    # default, and plain upscaling of the colours, which is not. At a ratio, libjpeg scales a
    # component that is halved both ways in its transform, and no other has a choice of transform.
    steps = header.steps if channels > 1 else header.steps[:1]
    upscales = any(
        chroma.is_smoothed(each, width) for each in steps if ratio == 1 or each != (2, 2)
    )
    finishes_here = upscales and fancy_upscaling and not accurate and ratio == 1 and channels > 1
    draft = finishes_here or not (fancy_upscaling if upscales else accurate)
    if recovers:
        data += _END_OF_IMAGE
    # Told that the file is stored in the mode that is asked for, libjpeg converts nothing.
    stored = mode if finishes_here else ""
    arguments = mode, height, width, data, "jpeg", mode, stored, ratio, draft
    pixels, is_whole = decompress(*arguments)
    rows = height
    if not is_whole:  # The rows that were reached are the same on any background.
        again, _ = decompress(*arguments, background=1)
        rows = int((pixels[:, -1, 0] == again[:, -1, 0]).sum())
        if not rows or np.float32(rows / height) < np.float32(min(least_fraction, 1)):
            raise ValueError(f"it is cut short or corrupt after {rows} of {height} rows")
    if finishes_here:
        pixels = chroma.finish(pixels, steps, header.is_ycc)
        pixels[rows:] = 0
    if mode == "CMYK":
        light = (pixels if header.is_inverted else ~pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
        pixels[rows:] = 0
    return pixels
