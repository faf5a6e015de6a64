"""Strided views: which element of a flat buffer stands at each index of a shape."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

Shape: TypeAlias = tuple[int, ...]


class View(NamedTuple):
    """The element at `index` is number `offset + sum(index * strides)` of the buffer."""

    shape: Shape
    strides: Shape  # in elements; 0 repeats an element, and a negative stride reverses
    offset: int = 0

    @staticmethod
    def dense(shape: Sequence[int]) -> "View":
        """The row-major view of a whole buffer."""
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return View(tuple(shape), tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return not self.offset and self._runs() in ([], [(self.size, 1)])

    def bounds(self) -> tuple[int, int]:
        """The lowest and the highest element that the view reaches."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return self.offset + low, self.offset + high

    def _runs(self) -> list[tuple[int, int]]:
        """The size and stride of each longest run of axes that steps evenly, innermost first."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if size == 1:
                continue
            if runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1] = (runs[-1][0] * size, runs[-1][1])
            else:
                runs.append((size, stride))
        return runs

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """The same elements in the same order under `shape`, if strides can express that."""
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {tuple(shape)}")
        if not self.size:
            return View.dense(shape)
        runs = iter(self._runs())
        strides, left, stride = [], 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = next(runs)
            if left % size:
                return None
            strides.append(stride if size > 1 else 0)
            left, stride = left // size, stride * size
        return View(tuple(shape), tuple(strides[::-1]), self.offset)

    def broadcast(self, shape: Sequence[int]) -> "View":
        strides = [0] * (len(shape) - len(self.shape))
        for old, stride, new in zip(self.shape, self.strides, shape[len(strides) :], strict=True):
            if old not in (1, new):
                raise ValueError(f"cannot broadcast {self.shape} to {tuple(shape)}")
            strides.append(0 if old == 1 else stride)
        return View(tuple(shape), tuple(strides), self.offset)

    def with_axes(self, axes: Sequence[int]) -> "View":
        """Keep `axes`, in that order. Any other axis stays at its first index."""
        shape = tuple(self.shape[axis] for axis in axes)
        return View(shape, tuple(self.strides[axis] for axis in axes), self.offset)

    def indexed(self, index: Sequence[Any]) -> "View":
        """Apply NumPy's basic indexing: integers, slices, None and one ellipsis."""
        entries: list[Any] = list(index) if ... in index else [*index, ...]
        skipped = len(self.shape) - sum(entry not in (None, ...) for entry in entries)
        at = entries.index(...)
        entries[at : at + 1] = [slice(None)] * skipped
        axes = zip(self.shape, self.strides, strict=True)
        shape, strides, offset = [], [], self.offset
        for entry in entries:
            size, stride = (1, 0) if entry is None else next(axes)
            if entry is None or isinstance(entry, slice):
                chosen = range(size)[entry or slice(None)]
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else 0)
                offset += stride * chosen.start
            else:
                offset += stride * range(size)[entry]
        return View(tuple(shape), tuple(strides), offset)
