"""Resizing and cropping images. Coordinates are float32, as in TensorFlow, to pick its pixels."""

import functools
import math
from collections.abc import Callable

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import (
    NUMBERS,
    REALS,
    Tensor,
    check_indices,
    element_count,
    one_of,
    staged,
    vector,
)
from asyncrt_kernels.tf.windows import PLANS_KEPT, Shape, Windows, output_shape, window_viewer

# From each output pixel's position and the input's size, to a function that resamples an axis.
_Resampler = Callable[[Tensor, int], Callable[[Tensor, int], Tensor]]

_CUBIC_STEPS = 1024  # TensorFlow reads its cubic weights from a table of this resolution


def resize_work(images: Tensor, size: Tensor) -> float:
    if images.ndim != 4:
        return 0
    return float(images.size + 6.0 * len(images) * images.shape[3] * element_count(size))


def check_images(images: Tensor) -> None:
    if images.ndim != 4 or 0 in images.shape[1:]:
        raise ValueError(
            "images must be [batch, height, width, channels] with at least one pixel, "
            f"not {list(images.shape)}"
        )


def target_size(size: Tensor, what: str) -> list[int]:
    target = vector(size, what)
    if len(target) != 2 or min(target) < 1:
        raise ValueError(f"{what} must be a positive height and width, not {target}")
    return target


def _along(values: Tensor, axis: int) -> Tensor:
    return values.reshape((-1,) + (1,) * (3 - axis))


def _between(low: Tensor, high: Tensor, fraction: Tensor) -> Tensor:
    """Interpolate, in the buffer of `high`."""
    high -= low
    high *= fraction
    high += low
    return high


def _resize(
    site: Site,
    resampler: _Resampler,
    align_corners: bool,
    half_pixel_centers: bool,
    interpolates: bool = True,
) -> Body:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers cannot both be true")

    @functools.lru_cache(maxsize=PLANS_KEPT)
    def plan(old: int, new: int) -> Callable[[Tensor, int], Tensor]:
        ends = align_corners and new > 1
        scale = np.float32(old - ends) / np.float32(new - ends)
        pixels = np.arange(new, dtype=np.float32)
        if not half_pixel_centers:
            return resampler(pixels * scale, old)
        return resampler((pixels + 0.5) * scale - (0.5 if interpolates else 0), old)

    def prepare(size: Tensor) -> Body:
        height, width = target_size(size, "size")

        def resize(images: Tensor, _: Tensor) -> Tensor:
            check_images(images)
            if interpolates:
                if images.shape[1:3] == (height, width):
                    return images.astype(np.float32)
                images = images.astype(np.float32, copy=False)
            # Whole rows are cheap to pick, so resample the width where there are fewest of them.
            steps = [(1, height), (2, width)]
            for axis, new in steps if height < images.shape[1] else reversed(steps):
                images = plan(images.shape[axis], new)(images, axis)
            return images

        return resize

    return staged(site, prepare, 1)


def _clamped(positions: Tensor, size: int) -> Tensor:
    return positions.astype(np.intp).clip(0, size - 1)


def _rounded(positions: Tensor) -> Tensor:
    """Halves go up, and not to the even neighbour."""
    return np.floor(positions.astype(np.float64) + 0.5)


def _linear(positions: Tensor, size: int) -> Callable[[Tensor, int], Tensor]:
    low, high = _clamped(np.floor(positions), size), _clamped(np.ceil(positions), size)
    fraction = positions - np.floor(positions)
    return lambda x, axis: _between(x.take(low, axis), x.take(high, axis), _along(fraction, axis))


def _cubic(half_pixel_centers: bool, positions: Tensor, size: int) -> Callable[..., Tensor]:
    a = -0.5 if half_pixel_centers else -0.75
    fraction = np.rint((positions - np.floor(positions)) * _CUBIC_STEPS) / _CUBIC_STEPS
    offsets = np.arange(-1, 3, dtype=np.float32)[:, None]
    pixels, distance = np.floor(positions) + offsets, np.abs(offsets - fraction)
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    weights = np.where(distance <= 1, near, far)
    indices = _clamped(pixels, size)
    if half_pixel_centers:
        weights[indices != pixels] = 0
        weights /= weights.sum(0)

    def resample(x: Tensor, axis: int) -> Tensor:
        return sum(x.take(indices[tap], axis) * _along(weights[tap], axis) for tap in range(4))

    return resample


def _declare_resize(name: str, result: str) -> Callable[[Body], Body]:
    signature = f"images: T, size: int32 -> resized_images: {result}"
    return tf_op(name, signature, T=REALS, fresh=True, work=resize_work, shaped_by="size")


@_declare_resize("ResizeBilinear", "float32")
def resize_bilinear(
    site: Site, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Body:
    return _resize(site, _linear, align_corners, half_pixel_centers)


@_declare_resize("ResizeBicubic", "float32")
def resize_bicubic(
    site: Site, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Body:
    resampler = functools.partial(_cubic, half_pixel_centers)
    return _resize(site, resampler, align_corners, half_pixel_centers)


@_declare_resize("ResizeNearestNeighbor", "T")
def resize_nearest_neighbor(
    site: Site, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Body:
    def nearest(positions: Tensor, size: int) -> Callable[[Tensor, int], Tensor]:
        indices = _clamped(_rounded(positions) if align_corners else positions, size)
        return lambda x, axis: x.take(indices, axis)

    return _resize(site, nearest, align_corners, half_pixel_centers, interpolates=False)


def _samples(start: Tensor, stop: Tensor, size: int, count: int) -> Tensor:
    """For each box, the positions of `count` samples along an axis of `size` pixels."""
    if count == 1:
        return (0.5 * (start + stop) * (size - 1))[:, None]
    step = (stop - start) * (size - 1) / (count - 1)
    return start[:, None] * (size - 1) + np.arange(count, dtype=np.float32) * step[:, None]


def _crop_work(images: Tensor, boxes: Tensor, owners: Tensor, size: Tensor) -> float:
    channels = images.shape[-1] if images.ndim else 0
    return float(owners.size * element_count(size) * (60 + 6 * channels))


@tf_op(
    "CropAndResize",
    "image: T, boxes: float32, box_ind: int32, crop_size: int32 -> crops: float32",
    T=REALS,
    fresh=True,
    work=_crop_work,
    shaped_by="crop_size",
)
def crop_and_resize(
    site: Site, *, method: str = "bilinear", extrapolation_value: float = 0.0
) -> Body:
    one_of("method", method, "bilinear", "nearest")

    def crop(images: Tensor, boxes: Tensor, owners: Tensor, size: Tensor) -> Tensor:
        if images.ndim != 4 or 0 in images.shape[1:3]:
            raise ValueError(f"image must have rank 4 and some pixels, not {list(images.shape)}")
        _, height, width, channels = images.shape
        rows, columns = target_size(size, "crop_size")
        if not boxes.size and not owners.size:
            return np.empty((0, rows, columns, channels), np.float32)
        if owners.ndim != 1 or boxes.shape != (len(owners), 4) or not np.isfinite(boxes).all():
            raise ValueError("boxes must have four finite numbers for each entry of box_ind")
        try:
            check_indices(owners, len(images), "box_ind")
        except ValueError as error:
            raise KernelError(str(error), "OutOfRange") from None
        y = _samples(boxes[:, 0], boxes[:, 2], height, rows)[:, :, None]
        x = _samples(boxes[:, 1], boxes[:, 3], width, columns)[:, None, :]

        def pixels(row: Tensor, column: Tensor) -> Tensor:
            picked = images[owners[:, None, None], _clamped(row, height), _clamped(column, width)]
            return picked.astype(np.float32, copy=False)

        def across(row: Tensor) -> Tensor:
            return _between(pixels(row, np.floor(x)), pixels(row, np.ceil(x)), x[..., None] % 1)

        if method == "nearest":
            crops = pixels(_rounded(y), _rounded(x))
        else:
            crops = _between(across(np.floor(y)), across(np.ceil(y)), y[..., None] % 1)
        crops[(y < 0) | (y > height - 1) | (x < 0) | (x > width - 1)] = extrapolation_value
        return crops

    return crop


@tf_op(
    "ExtractImagePatches",
    "images: T -> patches: T",
    T=NUMBERS | {"bool"},
    fresh=True,
    work=lambda x: 4 * x.size,
)
def extract_image_patches(
    site: Site, *, ksizes: Shape, strides: Shape, rates: Shape, padding: str
) -> Body:
    windows = Windows(2, "NHWC", strides, padding, dilations=rates)
    taps = windows.spatial("ksizes", ksizes)

    def extract(images: Tensor) -> Tensor:
        axes = windows.axes(images.shape, taps)
        shape = output_shape(len(images), axes, math.prod(taps) * images.shape[-1])
        if 0 in shape:
            return np.empty(shape, images.dtype)
        return window_viewer(images.shape, axes, images.itemsize)(images).copy().reshape(shape)

    return extract
