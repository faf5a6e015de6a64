"""The last two steps of decoding a JPEG, to the bit as libjpeg-turbo takes them.

TensorFlow's default pairs the fast transform with smooth upscaling of the colours. Pillow cannot
ask for that pair, but it can give the components after the fast transform with each sample merely
repeated. The smoothing and the conversion to RGB are then done here.
"""

from collections.abc import Sequence

import numpy as np

from asyncrt_kernels.tf.support import Tensor

Steps = tuple[int, int]  # how many rows and columns of pixels share one sample of a component

_STRIP = 1 << 15  # pixels, whose temporary arrays stay in the cache
# For each step that is smoothed: what the even and the odd pixels add before they are rounded down.
_BIASES = {(1, 2): (1, 2), (2, 1): (1, 2), (2, 2): (8, 7)}


def is_smoothed(steps: Steps, width: int) -> bool:
    """Other steps only repeat their samples, and so do rows of one or two samples."""
    return steps in _BIASES and (steps[1] == 1 or width > 4)


def _doubled(samples: Tensor, axis: int, biases: tuple[int, int] = (0, 0)) -> Tensor:
    """Each new sample is three of the nearest old one, and one of the next nearest."""
    shape = list(samples.shape)
    shape[axis] *= 2
    result = np.empty(shape, np.int16)
    old, new = samples.swapaxes(0, axis), result.swapaxes(0, axis)
    padded = np.concatenate([old[:1], old, old[-1:]])
    nearest = old * 3
    np.add(nearest + biases[0], padded[:-2], out=new[::2])
    np.add(nearest + biases[1], padded[2:], out=new[1::2])
    return result


def _smoothed(repeated: Tensor, steps: Steps) -> Tensor:
    height, width = repeated.shape
    if not is_smoothed(steps, width):
        return repeated
    samples = repeated[:: steps[0], :: steps[1]].astype(np.int16)
    if steps == (2, 2):
        samples = _doubled(_doubled(samples, 0), 1, _BIASES[steps])
    else:
        samples = _doubled(samples, steps.index(2), _BIASES[steps])
    samples >>= 2 * steps.count(2)
    return samples[:height, :width]


def _to_rgb(luma: Tensor, blue: Tensor, red: Tensor) -> list[Tensor]:
    """JFIF's formulas, with 16 bits after the point."""
    blue, red = (np.subtract(plane, 128, dtype=np.int32) for plane in (blue, red))
    colours = [red * 91881, blue * -22554 - red * 46802, blue * 116130]
    rounded = (luma.astype(np.int32) << 16) + (1 << 15)
    for colour in colours:
        colour += rounded
        colour >>= 16
        colour.clip(np.int32(0), np.int32(255), out=colour)
    return colours


def finish(components: Tensor, steps: Sequence[Steps], is_ycc: bool) -> Tensor:
    """RGB from three components, or CMYK from four."""
    planes = [_smoothed(components[..., index], each) for index, each in enumerate(steps)]
    pixels = np.empty_like(components)
    rows = _STRIP // pixels.shape[1] + 1
    for top in range(0, len(pixels), rows):
        strips = [plane[top : top + rows] for plane in planes]
        if is_ycc:
            colours = _to_rgb(*strips[:3])
            strips[:3] = colours if len(steps) == 3 else [255 - colour for colour in colours]
        for index, strip in enumerate(strips):
            pixels[top : top + rows, :, index] = strip
    return pixels
