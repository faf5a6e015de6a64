"""Resizing with a filter that may cover many pixels, as `tf.image.resize(antialias=True)` does.

Along each axis, an output pixel is a weighted sum of a run of input pixels. The runs of a few
neighbouring outputs make a small dense matrix, so the work is a series of matrix products.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.images import check_images, resize_work, target_size
from asyncrt_kernels.tf.support import REALS, Tensor, check_size, one_of, vector
from asyncrt_kernels.tf.windows import PLANS_KEPT

_BLOCK = 16  # output pixels to a matrix
_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny


class _Filter(NamedTuple):
    radius: float
    weight: Callable[[Tensor], Tensor]  # at a distance that is not negative


def _lanczos(radius: int) -> _Filter:
    def weight(x: Tensor) -> Tensor:
        return np.where(x <= 1e-3, 1, np.sinc(x) * np.sinc(x / radius)) * (x <= radius)

    return _Filter(radius, weight)


def _cubic(near: tuple[float, ...], far: tuple[float, ...]) -> _Filter:
    return _Filter(2, lambda x: np.where(x < 1, np.polyval(near, x), np.polyval(far, x)) * (x < 2))


_FILTERS = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": _Filter(1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": _Filter(1, lambda x: np.where(x == 0.5, 0.5, x < 0.5)),
    "triangle": _Filter(1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": _cubic((1.5, -2.5, 0, 1), (-0.5, 2.5, -4, 2)),
    "mitchellcubic": _cubic((7 / 6, -2, 0, 8 / 9), (-7 / 18, 2, -10 / 3, 16 / 9)),
}


class _Taps(NamedTuple):
    """For each output pixel, a row of input pixels, which may repeat, and their weights."""

    pixels: Tensor
    weights: Tensor


class _Resampler:
    def __init__(self, taps: _Taps) -> None:
        self._taps = taps
        self._blocks = []
        for first in range(0, len(taps.pixels), _BLOCK):
            pixels, weights = (part[first : first + _BLOCK] for part in taps)
            start, stop = pixels.min(), pixels.max() + 1
            matrix = np.zeros((len(pixels), stop - start), np.float32)
            np.add.at(matrix, (np.arange(len(pixels))[:, None], pixels - start), weights)
            self._blocks.append((slice(first, first + _BLOCK), slice(start, stop), matrix))

    def __call__(self, x: Tensor) -> Tensor:
        """Resample the middle axis of three."""
        shape = len(x), len(self._taps.pixels), x.shape[2]
        check_size(shape, 4, "the resized image")
        result = np.empty(shape, np.float32)
        for outputs, inputs, matrix in self._blocks:
            np.matmul(matrix, x[:, inputs].astype(np.float32, copy=False), out=result[:, outputs])
        if not np.isfinite(result).all():
            # A product spreads an infinity or a NaN to its whole block, even where the weight is 0.
            result[...] = 0
            for pixels, weights in zip(self._taps.pixels.T, self._taps.weights.T, strict=True):
                result += x[:, pixels].astype(np.float32) * weights[:, None]
        return result


def _resample(images: Tensor, rows: _Resampler, columns: _Resampler) -> Tensor:
    batch, height, width, channels = images.shape
    tall = rows(images.reshape(batch, height, width * channels))
    height = tall.shape[1]
    turned = tall.reshape(batch * height, width, channels).transpose(2, 1, 0)
    wide = columns(np.ascontiguousarray(turned))
    return wide.transpose(2, 1, 0).copy().reshape(batch, height, wide.shape[1], channels)


def _runs(firsts: Tensor, lasts: Tensor) -> tuple[Tensor, Tensor]:
    """A row of pixels from each first to its last, which repeats, and which are not repeats."""
    pixels = firsts[:, None] + np.arange(max((lasts - firsts).max(), 0) + 1)
    return np.minimum(pixels, lasts[:, None]), pixels <= lasts[:, None]


def _filter_taps(
    kernel: _Filter, antialias: bool, old: int, new: int, scale: float, shift: float
) -> _Taps:
    """Positions are float32, as in TensorFlow, since a box filter jumps at its edge."""
    step = np.float32(1 / scale)
    stretch = max(step, np.float32(1)) if antialias else np.float32(1)
    centres = (np.arange(new, dtype=np.float32) + 0.5) * step - step * np.float32(shift)
    reach = np.float32(kernel.radius) * stretch
    ends = np.ceil(centres - reach - 0.5), np.floor(centres + reach - 0.5)
    pixels, counts = _runs(*(np.nan_to_num(end).clip(0, old - 1).astype(np.intp) for end in ends))
    distances = abs((pixels.astype(np.float32) + 0.5 - centres[:, None]) * (1 / stretch))
    weights = np.where(counts, kernel.weight(distances), 0)
    totals = weights.sum(1)
    is_used = (centres >= 0) & (centres <= old) & (abs(totals) >= _LEAST_TOTAL)
    return _Taps(pixels, np.where(is_used[:, None], weights / totals[:, None], 0))


def _checked_target(images: Tensor, size: Tensor) -> list[int]:
    check_images(images)
    target = target_size(size, "size")
    check_size([max(len(images), 1), *target, images.shape[3]], 4, "the resized image")
    return target


@tf_op(
    "ScaleAndTranslate",
    "images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32",
    T=REALS,
    fresh=True,
    work=lambda images, size, *_: 2 * resize_work(images, size),
    calls_blas=True,
    shaped_by="size",
)
def scale_and_translate(
    site: Site, *, kernel_type: str = "lanczos3", antialias: bool = True
) -> Body:
    one_of("kernel_type", kernel_type.lower(), *_FILTERS)
    taps = functools.partial(_filter_taps, _FILTERS[kernel_type.lower()], antialias)
    plan = functools.lru_cache(PLANS_KEPT)(lambda *axis: _Resampler(taps(*axis)))

    def resize(images: Tensor, size: Tensor, scale: Tensor, translation: Tensor) -> Tensor:
        target = _checked_target(images, size)
        scales, shifts = vector(scale, "scale"), vector(translation, "translation")
        if len(scales) != 2 or len(shifts) != 2 or not (scale > 0).all():
            raise ValueError("scale and translation must be pairs, and the scale positive")
        return _resample(images, *map(plan, images.shape[1:3], target, scales, shifts))

    return resize


def _area_taps(align_corners: bool, old: int, new: int) -> _Taps:
    ends = align_corners and min(old, new) > 1
    scale = np.float32(old - ends) / np.float32(new - ends)
    edges = np.arange(new + 1, dtype=np.float32) * scale
    pixels, counts = _runs(np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int) - 1)
    covered = np.minimum(pixels + 1, edges[1:, None]) - np.maximum(pixels, edges[:-1, None])
    return _Taps(pixels.clip(0, old - 1), covered * counts / scale)


@tf_op(
    "ResizeArea",
    "images: T, size: int32 -> resized_images: float32",
    T=REALS,
    fresh=True,
    work=resize_work,
    calls_blas=True,
    shaped_by="size",
)
def resize_area(site: Site, *, align_corners: bool = False) -> Body:
    plan = functools.lru_cache(PLANS_KEPT)(
        lambda *axis: _Resampler(_area_taps(align_corners, *axis))
    )

    def resize(images: Tensor, size: Tensor) -> Tensor:
        target = _checked_target(images, size)
        return _resample(images, *map(plan, images.shape[1:3], target))

    return resize
