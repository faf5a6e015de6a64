"""Ops that only move elements. Most become views, and cost nothing."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt.native.graph import Array, Tensor, concatenate, constant, pad, where
from asyncrt.native.lowering import Call, Value
from asyncrt.registry.tf_ops import lowering


@lowering("Identity", "Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault")
@lowering("IdentityN", "EnsureShape")
def identity(call: Call, *tensors: Tensor) -> Sequence[Tensor]:
    return tensors


@lowering("Const", "Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "Range")
@lowering("BroadcastArgs", known="s0 s1")
def folded(call: Call, *operands: object) -> Sequence[Value]:
    return call.folded()


@lowering("Reshape", "Squeeze", "ExpandDims")
def reshape(call: Call, x: Tensor, *_: Array) -> Tensor:
    return x.reshape(call.shape)


@lowering("Transpose", "ConjugateTranspose")
def transpose(call: Call, x: Tensor, permutation: Array) -> Tensor:
    return x.transpose(permutation.tolist())


@lowering("ReverseV2", known="axis")
def reverse(call: Call, x: Tensor, axes: Array) -> Tensor:
    for axis in axes.tolist():
        x = x.along(axis % x.ndim, slice(None, None, -1))
    return x


@lowering("BroadcastTo")
def broadcast_to(call: Call, x: Tensor, shape: Array) -> Tensor:
    return x.broadcast(call.shape)


@lowering("Fill")
def fill(call: Call, shape: Array, value: Tensor) -> Tensor:
    return value.reshape(()).broadcast(call.shape)


def _interleaved(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return list(itertools.chain(*zip(first, second, strict=True)))


@lowering("Tile")
def tile(call: Call, x: Tensor, multiples: Array) -> Tensor:
    spread = x[(None, slice(None)) * x.ndim]
    return spread.broadcast(_interleaved(multiples.tolist(), x.shape)).reshape(call.shape)


def _split(call: Call, x: Tensor, axis: int) -> list[Tensor]:
    ends = itertools.accumulate([result.shape[axis] for result in call.results], initial=0)
    return [x.along(axis % x.ndim, slice(*bounds)) for bounds in itertools.pairwise(ends)]


@lowering("Split")
def split(call: Call, axis: Array, x: Tensor) -> list[Tensor]:
    return _split(call, x, axis.item())


@lowering("SplitV")
def split_v(call: Call, x: Tensor, sizes: Array, axis: Array) -> list[Tensor]:
    return _split(call, x, axis.item())


@lowering("Unpack")
def unpack(call: Call, x: Tensor, *, axis: int) -> list[Tensor]:
    return [x.along(axis % x.ndim, index) for index in range(x.shape[axis])]


@lowering("ConcatV2")
def concat(call: Call, *operands: Any) -> Tensor:
    *tensors, axis = operands
    return concatenate(tensors, axis.item())


@lowering("Pack")
def pack(call: Call, *tensors: Tensor, axis: int) -> Tensor:
    return concatenate([x.along(axis % (x.ndim + 1), None) for x in tensors], axis)


@lowering("Pad", "PadV2")
def pad_(call: Call, x: Tensor, paddings: Array, filler: Tensor | float = 0) -> Tensor:
    return pad(x, paddings.tolist(), filler)


@lowering("MirrorPad")
def mirror_pad(call: Call, x: Tensor, paddings: Array, *, mode: str) -> Tensor:
    skip = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(paddings.tolist()):
        if before or after:
            mirrored, end = x.along(axis, slice(None, None, -1)), x.shape[axis] - skip
            first, last = slice(end - before, end), slice(skip, skip + after)
            x = concatenate([mirrored.along(axis, first), x, mirrored.along(axis, last)], axis)
    return x


@lowering("Roll", known="shift axis")
def roll(call: Call, x: Tensor, shifts: Array, axes: Array) -> Tensor:
    for shift, signed in zip(shifts.ravel().tolist(), axes.ravel().tolist(), strict=True):
        axis, cut = signed % x.ndim, -shift % x.shape[signed]
        x = concatenate([x.along(axis, slice(cut, None)), x.along(axis, slice(cut))], axis)
    return x


@lowering("MatrixBandPart", known="num_lower num_upper")
def matrix_band_part(call: Call, x: Tensor, lower: Array, upper: Array) -> Tensor:
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    inside = ((offsets >= -lower) | (lower < 0)) & ((offsets <= upper) | (upper < 0))
    return where(constant(inside), x, 0)


@lowering("SpaceToBatchND")
def space_to_batch(call: Call, x: Tensor, blocks: Array, paddings: Array) -> Tensor:
    n = len(blocks)
    x = pad(x, [(0, 0), *paddings.tolist(), *[(0, 0)] * (x.ndim - n - 1)])
    spatial = _interleaved(call.shape[1 : n + 1], blocks.tolist())
    x = x.reshape((x.shape[0], *spatial, math.prod(x.shape[n + 1 :])))
    return x.transpose([*range(2, 2 * n + 1, 2), 0, *range(1, 2 * n + 2, 2)]).reshape(call.shape)


@lowering("BatchToSpaceND")
def batch_to_space(call: Call, x: Tensor, block_shape: Array, crops: Array) -> Tensor:
    blocks, n, batch = block_shape.tolist(), len(block_shape), call.shape[0]
    counts, rest = x.shape[1 : n + 1], x.shape[n + 1 :]
    x = x.reshape((*blocks, batch, *counts, math.prod(rest)))
    x = x.transpose([n, *_interleaved(range(n + 1, 2 * n + 1), range(n)), -1])
    x = x.reshape((batch, *map(math.prod, zip(counts, blocks, strict=True)), *rest))
    starts = zip(crops[:, 0].tolist(), call.shape[1:], strict=False)
    return x[:, *[slice(start, start + size) for start, size in starts]]


def _exchange_blocks(call: Call, x: Tensor, inner: Sequence[int], data_format: str) -> Tensor:
    """Give each image the axes `inner`, channels last, and exchange the second and third."""
    last, first = ([0, 2, 3, 1], [0, 3, 1, 2]) if data_format == "NCHW" else (range(4), range(4))
    exchanged = x.transpose(last).reshape((x.shape[0], *inner)).moveaxis(2, 3)
    return exchanged.reshape([call.shape[axis] for axis in last]).transpose(first)


@lowering("SpaceToDepth")
def space_to_depth(call: Call, x: Tensor, *, block_size: int, data_format: str) -> Tensor:
    height, width = (call.shape[data_format.index(axis)] for axis in "HW")
    inner = (height, block_size, width, block_size, x.shape[data_format.index("C")])
    return _exchange_blocks(call, x, inner, data_format)


@lowering("DepthToSpace")
def depth_to_space(call: Call, x: Tensor, *, block_size: int, data_format: str) -> Tensor:
    height, width = (x.shape[data_format.index(axis)] for axis in "HW")
    inner = (height, width, block_size, block_size, call.shape[data_format.index("C")])
    return _exchange_blocks(call, x, inner, data_format)
