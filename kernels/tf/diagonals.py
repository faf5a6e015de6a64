"""The bands and diagonals of matrices."""

import math
from collections.abc import Iterator

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import (
    INDICES,
    NUMBERS,
    Tensor,
    element_count,
    one_of,
    scalar,
    zeros,
)


def _matrix_size(x: Tensor) -> tuple[int, int]:
    if x.ndim < 2:
        raise ValueError(f"the input must have rank 2 or more, not shape {list(x.shape)}")
    return x.shape[-2], x.shape[-1]


@tf_op(
    "MatrixBandPart",
    "input: T, num_lower: Tindex, num_upper: Tindex -> band: T",
    Tindex=INDICES,
    fresh=True,
)
def matrix_band_part(site: Site) -> Body:
    def body(x: Tensor, num_lower: Tensor, num_upper: Tensor) -> Tensor:
        rows, columns = _matrix_size(x)
        lower, upper = scalar(num_lower, "num_lower"), scalar(num_upper, "num_upper")
        if lower > rows or upper > columns:
            raise ValueError(f"a band of {lower} and {upper} is wider than {rows} by {columns}")
        offsets = np.arange(columns) - np.arange(rows)[:, None]
        inside = ((offsets >= -lower) | (lower < 0)) & ((offsets <= upper) | (upper < 0))
        return np.where(inside, x, zeros((), x.dtype))

    return body


class _Band:
    """Diagonals `low` to `high`, which are stored as rows of one length, the highest first."""

    def __init__(self, k: Tensor, align: str) -> None:
        if k.ndim > 1 or k.size not in (1, 2) or k.flat[0] > k.flat[-1]:
            raise ValueError("k must be one diagonal, or a lower and an upper one")
        self.low, self.high = int(k.flat[0]), int(k.flat[-1])
        self.count = self.high - self.low + 1
        self._above, self._below = align.split("_")

    def within(self, x: Tensor) -> "_Band":
        rows, columns = _matrix_size(x)
        if any(k and not -rows < k < columns for k in (self.low, self.high)):
            raise ValueError(f"k is out of range for a matrix of {rows} by {columns}")
        return self

    def stored_shape(self, rows: int, columns: int) -> tuple[int, ...]:
        longest = min(rows + min(self.high, 0), columns - max(self.low, 0))
        return (self.count, longest) if self.count > 1 else (longest,)

    def places(self, rows: int, columns: int) -> Iterator[tuple[Tensor, Tensor]]:
        """For each diagonal, its index in the matrices and its index in the stored rows."""
        longest = self.stored_shape(rows, columns)[-1]
        for k in range(self.low, self.high + 1):
            steps = np.arange(min(rows + min(k, 0), columns - max(k, 0)))
            side = self._above if k >= 0 else self._below
            start = 0 if side == "LEFT" else longest - len(steps)
            row = (self.high - k,) if self.count > 1 else ()
            yield (..., steps - min(k, 0), steps + max(k, 0)), (..., *row, start + steps)

    def write(self, matrices: Tensor, stored: Tensor) -> Tensor:
        size = _matrix_size(matrices)
        expected = matrices.shape[:-2] + self.stored_shape(*size)
        if stored.shape != expected:
            raise ValueError(f"diagonal must have shape {list(expected)}, not {list(stored.shape)}")
        for in_matrix, in_storage in self.places(*size):
            matrices[in_matrix] = stored[in_storage]
        return matrices


def _check_align(align: str) -> None:
    one_of("align", align, "LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")


def _filled(shape: tuple[int, ...], padding: Tensor) -> Tensor:
    scalar(padding, "padding_value")
    return np.full(shape, padding, padding.dtype)


def _matrix_diag_work(
    diagonal: Tensor, k: Tensor, rows: Tensor, columns: Tensor, _: Tensor
) -> float:
    side = max(diagonal.shape[-1:], default=0) + sum(map(abs, k.ravel().tolist()))
    return float(diagonal.size * side + side * side + element_count(rows) * element_count(columns))


@tf_op(
    "MatrixDiagV3",
    "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T",
    fresh=True,
    work=_matrix_diag_work,
    shaped_by="k num_rows num_cols",
)
def matrix_diag(site: Site, *, align: str = "RIGHT_LEFT") -> Body:
    _check_align(align)

    def body(stored: Tensor, k: Tensor, num_rows: Tensor, num_cols: Tensor, pad: Tensor) -> Tensor:
        band = _Band(k, align)
        stored_rank = min(band.count, 2)
        if stored.ndim < stored_rank:
            raise ValueError(f"diagonal must have rank {stored_rank} or more")
        least_rows = stored.shape[-1] - min(band.high, 0)
        least_columns = stored.shape[-1] + max(band.low, 0)
        rows, columns = scalar(num_rows, "num_rows"), scalar(num_cols, "num_cols")
        if rows == columns == -1:
            rows = columns = max(least_rows, least_columns)
        size = (least_rows if rows == -1 else rows, least_columns if columns == -1 else columns)
        return band.write(_filled(stored.shape[:-stored_rank] + size, pad), stored)

    return body


@tf_op("MatrixSetDiagV3", "input: T, diagonal: T, k: int32 -> output: T", fresh=True)
def matrix_set_diag(site: Site, *, align: str = "RIGHT_LEFT") -> Body:
    _check_align(align)
    return lambda x, stored, k: _Band(k, align).within(x).write(x.copy(), stored)


@tf_op(
    "MatrixDiagPartV3",
    "input: T, k: int32, padding_value: T -> diagonal: T",
    fresh=True,
    shaped_by="k",
)
def matrix_diag_part(site: Site, *, align: str = "RIGHT_LEFT") -> Body:
    _check_align(align)

    def body(x: Tensor, k: Tensor, padding: Tensor) -> Tensor:
        band, size = _Band(k, align).within(x), _matrix_size(x)
        stored = _filled(x.shape[:-2] + band.stored_shape(*size), padding)
        for in_matrix, in_storage in band.places(*size):
            stored[in_storage] = x[in_matrix]
        return stored

    return body


@tf_op("Diag", "diagonal: T -> output: T", T=NUMBERS, fresh=True, work=lambda x: x.size**2)
def diag(site: Site) -> Body:
    def body(x: Tensor) -> Tensor:
        if not x.ndim:
            raise ValueError("the diagonal must have rank 1 or more")
        return np.diag(x.ravel()).reshape(x.shape * 2)

    return body


@tf_op("DiagPart", "input: T -> diagonal: T", T=NUMBERS)
def diag_part(site: Site) -> Body:
    def body(x: Tensor) -> Tensor:
        half = x.shape[: x.ndim // 2]
        if x.shape != half * 2:
            raise ValueError(f"shape {list(x.shape)} does not have two equal halves")
        side = math.prod(half)
        return x.reshape(side, side).diagonal().reshape(half)

    return body
