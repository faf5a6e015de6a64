"""The one call into Pillow's decompressors."""

from typing import Any

import numpy as np
from PIL import Image

from asyncrt_kernels.tf.support import Tensor


def decompress(
    mode: str, height: int, width: int, data: bytes, *codec: Any, background: int = 0
) -> tuple[Tensor, bool]:
    """Return the bytes by row, column and channel, and whether the data held all of them.

    `codec` is the name of one of Pillow's decoders, and then its arguments.
    """
    image = Image.new(mode, (width, height), (background,) * len(mode))
    is_whole = True
    try:
        image.frombytes(data, *codec)
    except ValueError:
        is_whole = False
    return np.asarray(image).reshape(height, width, len(mode)), is_whole
