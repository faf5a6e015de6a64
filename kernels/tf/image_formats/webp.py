"""WebP. Pillow and TensorFlow both leave all of it to libwebp."""

import io

import numpy as np
from PIL import WebPImagePlugin

from asyncrt_kernels.tf.support import Tensor, check_size

_EXTENDED, _IS_ANIMATED = b"VP8X", 0x02


def decode(data: bytes, channels: int, *, every_frame: bool) -> Tensor:
    """The frames, or only the first, along a first axis."""
    is_animated = False
    if data[12:16] == _EXTENDED:  # Only then can a side be longer than 16,384 pixels.
        width, height = (1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
        check_size([height, width, 3], 1, "the image")
        is_animated = bool(data[20] & _IS_ANIMATED)
    try:
        with WebPImagePlugin.WebPImageFile(io.BytesIO(data)) as image:
            mode = "RGBA" if is_animated else image.mode
            if channels not in (0, len(mode)):
                raise ValueError(f"it has {len(mode)} channels, not {channels}")
            shape = image.n_frames if every_frame else 1, image.height, image.width, len(mode)
            check_size(shape, 1, "the image")
            frames = np.empty(shape, np.uint8)
            for index, frame in enumerate(frames):
                image.seek(index)
                frame[...] = image.convert(mode)
            return frames
    except (OSError, EOFError, SyntaxError):
        raise ValueError("it is cut short or corrupt") from None
