"""Projective transforms of images, which rotate, shear, shift and zoom them.

A transform maps each output pixel to the point of the input that it shows. Points are float32 and
are computed in TensorFlow's order, so that the nearest pixel is the same one.
"""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.images import resize_work, target_size
from asyncrt_kernels.tf.support import FLOATS, INDICES, Tensor, check_size, one_of, scalar


def _reflected(x: Tensor, size: int) -> Tensor:
    within = x - 2 * size * np.trunc(x / (2 * size))
    before = np.where(within < -size, within + 2 * size, -within - 1)
    after = np.where(within >= size, 2 * size - within - 1, within)
    return np.where(x < 0, before, after).clip(0, size - 1)


def _wrapped(x: Tensor, size: int) -> Tensor:
    turns = np.trunc(x / max(size - 1, 1))
    moved = np.where(x < 0, x - size * (turns - 1), np.where(x > size - 1, x - size * turns, x))
    return moved.clip(0, size - 1)


# How each mode moves a coordinate that lies outside an axis of some size.
_FILL_MODES: dict[str, Body] = {
    "CONSTANT": lambda x, size: x,
    "NEAREST": lambda x, size: x.clip(0, size - 1),
    "REFLECT": _reflected,
    "WRAP": _wrapped,
}


def _warp(
    image: Tensor, transform: Tensor, shape: list[int], fill: Tensor, bring_in: Body, nearest: bool
) -> Tensor:
    height, width, channels = image.shape
    rows, columns = (
        np.arange(shape[0], dtype=np.float32)[:, None],
        np.arange(shape[1], dtype=np.float32),
    )
    a0, a1, a2, b0, b1, b2, c0, c1 = transform
    depth = c0 * columns + c1 * rows + 1
    x = bring_in((a0 * columns + a1 * rows + a2) / depth, width)
    y = bring_in((b0 * columns + b1 * rows + b2) / depth, height)
    # A border of the fill value stands for all that lies outside.
    framed = np.full((height + 2, width + 2, channels), fill)
    framed[1:-1, 1:-1] = image
    pixels = framed.reshape((height + 2) * (width + 2), channels)

    def framed_index(coordinate: Tensor, size: int) -> Tensor:
        return np.fmin(np.fmax(coordinate, -1), size).astype(np.intp) + 1  # NaN is outside.

    def read(row: Tensor, column: Tensor) -> Tensor:
        return pixels.take(framed_index(row, height) * (width + 2) + framed_index(column, width), 0)

    def across(row: Tensor) -> Tensor:
        left = np.floor(x)
        values = read(row, left).astype(np.float32, copy=False) * (left + 1 - x)[..., None]
        values += read(row, left + 1).astype(np.float32, copy=False) * (x - left)[..., None]
        return values

    if nearest:  # Halves go away from zero.
        result = read(*(np.trunc(z + np.copysign(0.5, z, dtype=np.float64)) for z in (y, x)))
    else:
        top = np.floor(y)
        result = across(top) * (top + 1 - y)[..., None] + across(top + 1) * (y - top)[..., None]
        result = result.astype(image.dtype, copy=False)
    result[depth == 0] = fill
    return result


def _declare(name: str, more_inputs: str) -> None:
    @tf_op(
        name,
        f"images: dtype, transforms: float32, output_shape: int32{more_inputs}"
        " -> transformed_images: dtype",
        dtype=FLOATS | INDICES | {"uint8"},
        fresh=True,
        work=lambda images, transforms, size, *_: 8 * resize_work(images, size),
        shaped_by="output_shape",
    )
    def bind(site: Site, *, interpolation: str, fill_mode: str = "CONSTANT") -> Body:
        one_of("interpolation", interpolation, "NEAREST", "BILINEAR")
        one_of("fill_mode", fill_mode, *_FILL_MODES)
        options = _FILL_MODES[fill_mode], interpolation == "NEAREST"

        def transform(images: Tensor, transforms: Tensor, size: Tensor, *fill: Tensor) -> Tensor:
            if images.ndim != 4 or transforms.shape not in ((1, 8), (len(images), 8)):
                raise ValueError(
                    "images must have rank 4, and transforms 8 numbers for all or for each, not "
                    f"shapes {list(images.shape)} and {list(transforms.shape)}"
                )
            target = target_size(size, "output_shape")
            value = np.float32(scalar(fill[0], "fill_value") if fill else 0).astype(images.dtype)
            shape = len(images), *target, images.shape[3]
            check_size(shape, images.itemsize, "the transformed image")
            result = np.empty(shape, images.dtype)
            for index, image in enumerate(images if result.size else ()):
                numbers = transforms[index % len(transforms)]
                result[index] = _warp(image, numbers, target, value, *options)
            return result

        return transform


_declare("ImageProjectiveTransformV2", "")
_declare("ImageProjectiveTransformV3", ", fill_value: float32")
