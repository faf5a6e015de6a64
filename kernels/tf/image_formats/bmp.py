"""BMP. TensorFlow reads only the files that are not compressed, and takes a palette to be grey."""

import struct

import numpy as np

from asyncrt_kernels.tf.support import Tensor, check_size

_HEADER = struct.Struct("<10xi4xii2xh2x")  # where the pixels start, width, height, bits a pixel
_SOURCES = {1: [0, 0, 0], 3: [2, 1, 0], 4: [2, 1, 0, 3]}  # of red, green, blue and alpha


def decode(data: bytes, channels: int) -> Tensor:
    start, width, height, bits = _HEADER.unpack_from(data)
    stored = bits // 8
    if channels == 1 or stored not in _SOURCES:
        raise ValueError(f"pixels of {bits} bits cannot be decoded to {channels} channels")
    stride = -(-stored * width // 4) * 4
    if width < 1 or not height or start < 0 or start + stride * abs(height) != len(data):
        raise ValueError(f"its size does not fit {width} by {height} pixels")
    shape = abs(height), width, channels or stored
    check_size(shape, 1, "the image")
    rows = np.frombuffer(data, np.uint8, offset=start).reshape(-1, stride)
    rows = rows[:: -1 if height > 0 else 1, : stored * width]  # They usually go from the bottom up.
    sources = _SOURCES[stored][: shape[2]]
    pixels = np.full(shape, 255, np.uint8)
    pixels[..., : len(sources)] = rows.reshape(-1, width, stored)[..., sources]
    return pixels
