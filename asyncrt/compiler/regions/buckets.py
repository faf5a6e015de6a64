"""Lets a few versions serve every batch size, by padding a batch to the next size that has one.

That is right only if the padding cannot reach the real rows, and if the region does the same to a
row whatever the size of its batch. A mean over the batch breaks the first rule, and a division by
its size the second. So a size may use a bucket only once three things have been seen: the bucket's
graph keeps its rows apart, the graph for that size has the same nodes and constants, and the two
agree on a real call.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt.compiler.regions.tracing import Trace
from asyncrt.compiler.regions.version import Results, Version, agree
from asyncrt.native.executable import Board
from asyncrt.native.graph import Array, Graph, View, nodes
from asyncrt.native.graph.rows import MOST_ROWS


def bucket_size(rows: int) -> int | None:
    """The next of 4, 6, 8, 12, 16, 24 and so on."""
    power = max(4, 1 << (rows - 1).bit_length())
    size = power * 3 // 4 if power > 4 and rows <= power * 3 // 4 else power
    return size if size <= MOST_ROWS else None


def padded(operands: Sequence[Any], batched: Sequence[int], rows: Array) -> list[Any]:
    """Padding repeats real rows, so that it passes the same checks as they do."""
    operands = list(operands)
    for place in batched:
        operands[place] = operands[place].take(rows, 0, None, "wrap")
    return operands


class Bucket(NamedTuple):
    """A version whose rows are computed apart."""

    version: Version
    size: int
    inputs: Sequence[int]  # the places of those that have a row for each of the batch's
    outputs: Sequence[int]
    outline: list["Sketch"]


def batched_outputs(small: Trace, large: Trace, rows: int, size: int) -> list[int] | None:
    """The outputs that grow with the batch, or None if the two cannot be one padded computation."""
    shapes = [(a.shape, b.shape) for a, b in zip(small.results, large.results, strict=True)]
    places = [place for place, (a, b) in enumerate(shapes) if b[:1] == (size,) and a[:1] == (rows,)]
    kept = [(a[1:], b[1:]) if place in places else (a, b) for place, (a, b) in enumerate(shapes)]
    return places if all(a == b for a, b in kept) else None


class Sketch(NamedTuple):
    """What is compared of a node, between the graphs for two batch sizes."""

    kind: tuple[object, ...]
    views: list[View]  # of its operands
    constant: Array | None

    def scales_to(self, large: "Sketch", rows: int, size: int) -> bool:
        def scales(a: View, b: View) -> bool:
            # A view may start later in a larger batch only if it skips whole batches, as of steps.
            (start, end), (its_start, _) = a.bounds(), b.bounds()
            skips = start * size == its_start * rows and end - start < start
            counts = a.size == b.size or a.size * size == b.size * rows
            return counts and (start == its_start or skips)

        alike = self.kind == large.kind and all(map(scales, self.views, large.views))
        ours, theirs = _one_row(self.constant, rows), _one_row(large.constant, size)
        return alike and (_same(self.constant, large.constant) or _same(ours, theirs))


def outline_of(graph: Graph) -> list[Sketch]:
    return [
        Sketch(
            (type(node), node.dtype, getattr(node, "function", ""), len(node.operands)),
            [operand.view for operand in node.operands],
            node.array if isinstance(node, nodes.Constant) else None,
        )
        for node in graph.needed()
    ]


def _one_row(constant: Array | None, rows: int) -> Array | None:
    """The first row of a constant that only repeats it for each row of the batch, as a mask may."""
    if constant is None or constant.shape[:1] != (rows,):
        return constant
    return constant[:1] if (constant == constant[0]).all() else constant


def _same(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None:
        return a is b
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return a.ctypes.data == b.ctypes.data or np.array_equal(a, b, equal_nan=True)


class Padded(Version):
    """Stands in for the version of a smaller batch."""

    def __init__(self, bucket: Bucket, rows: int) -> None:
        super().__init__(bucket.version.executable, bucket.version.seconds)
        self._bucket = bucket
        self._rows = rows
        self._numbers = np.arange(bucket.size)

    def call(self, operands: Sequence[Any]) -> Results | None:
        return self._cut(super().call(padded(operands, self._bucket.inputs, self._numbers)))

    def run(self, operands: Sequence[Any], board: Board, most_threads: int) -> Results | None:
        operands = padded(operands, self._bucket.inputs, self._numbers)
        return self._cut(super().run(operands, board, most_threads))

    def _cut(self, results: Results | None) -> Results | None:
        if results is None:
            return None
        self.wasted += self.seconds * (1 - self._rows / self._bucket.size)
        cut = list(results)
        for place in self._bucket.outputs:
            cut[place] = cut[place][: self._rows]
        return tuple(cut)

    def stands_for(self, exact: Trace, samples: Sequence[Array]) -> bool:
        small, large, sizes = (
            outline_of(exact.graph),
            self._bucket.outline,
            (self._rows, self._bucket.size),
        )
        pairs = zip(small, large, strict=False)
        if len(small) != len(large) or not all(a.scales_to(b, *sizes) for a, b in pairs):
            return False
        operands = padded(samples, self._bucket.inputs, self._numbers)
        return agree(self._cut(self.trial(operands)), exact.results)
