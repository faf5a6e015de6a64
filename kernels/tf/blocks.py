"""Ops that move blocks of space into the batch or the depth, and back."""

import math
from collections.abc import Sequence

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.joining import Margins, margins_in, padded
from asyncrt_kernels.tf.support import INDICES, Tensor, one_of, vector


def _read_blocks(x: Tensor, block_shape: Tensor, edges: Tensor) -> tuple[list[int], Margins]:
    blocks, margins = vector(block_shape, "block_shape"), margins_in(edges, "paddings or crops")
    if len(blocks) >= x.ndim or len(margins) != len(blocks) or min(blocks, default=1) < 1:
        raise ValueError(
            f"blocks of {blocks} with margins of {margins} do not fit shape {list(x.shape)}"
        )
    return blocks, margins


def _count_blocks(sizes: Sequence[int], blocks: Sequence[int]) -> list[int]:
    pairs = list(zip(sizes, blocks, strict=True))
    if any(size % block for size, block in pairs):
        raise ValueError(f"sizes {list(sizes)} are not divisible by {list(blocks)}")
    return [size // block for size, block in pairs]


def _interleave(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [item for pair in zip(first, second, strict=True) for item in pair]


@tf_op(
    "SpaceToBatchND",
    "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T",
    Tblock_shape=INDICES,
    Tpaddings=INDICES,
    shaped_by="block_shape paddings",
)
def space_to_batch(site: Site) -> Body:
    def body(x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
        blocks, margins = _read_blocks(x, block_shape, paddings)
        n = len(blocks)
        rest = x.shape[n + 1 :]
        x = padded(x, [(0, 0), *margins, *[(0, 0)] * len(rest)])
        counts = _count_blocks(x.shape[1 : n + 1], blocks)
        split = x.reshape(len(x), *_interleave(counts, blocks), math.prod(rest))
        moved = split.transpose(*range(2, 2 * n + 1, 2), 0, *range(1, 2 * n + 2, 2))
        return moved.reshape(len(x) * math.prod(blocks), *counts, *rest)

    return body


@tf_op(
    "BatchToSpaceND",
    "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T",
    Tblock_shape=INDICES,
    Tcrops=INDICES,
    shaped_by="block_shape crops",
)
def batch_to_space(site: Site) -> Body:
    def body(x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
        blocks, margins = _read_blocks(x, block_shape, crops)
        n = len(blocks)
        counts, rest = x.shape[1 : n + 1], x.shape[n + 1 :]
        (batch,) = _count_blocks([len(x)], [math.prod(blocks)])
        sizes = [count * block for count, block in zip(counts, blocks, strict=True)]
        kept = [slice(a, size - b) for size, (a, b) in zip(sizes, margins, strict=True)]
        if any(part.start > part.stop for part in kept):
            raise ValueError(f"crops of {margins} are larger than the sizes {sizes}")
        split = x.reshape(*blocks, batch, *counts, math.prod(rest))
        moved = split.transpose(n, *_interleave(range(n + 1, 2 * n + 1), range(n)), -1)
        return moved.reshape(batch, *sizes, *rest)[:, *kept]

    return body


def _on_images(rearrange: Body, block_size: int, data_format: str) -> Body:
    """Apply `rearrange`, which takes and gives NHWC, to images in `data_format`."""
    one_of("data_format", data_format, "NHWC", "NCHW")
    if block_size < 2:
        raise ValueError("block_size must be 2 or more")

    def body(x: Tensor) -> Tensor:
        if x.ndim != 4:
            raise ValueError(f"the input must have rank 4, not shape {list(x.shape)}")
        if data_format == "NHWC":
            return rearrange(x)
        return rearrange(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)

    return body


@tf_op("SpaceToDepth", "input: T -> output: T")
def space_to_depth(site: Site, *, block_size: int, data_format: str = "NHWC") -> Body:
    def rearrange(x: Tensor) -> Tensor:
        batch, depth = x.shape[0], x.shape[3]
        height, width = _count_blocks(x.shape[1:3], [block_size] * 2)
        split = x.reshape(batch, height, block_size, width, block_size, depth)
        return split.swapaxes(2, 3).reshape(batch, height, width, depth * block_size**2)

    return _on_images(rearrange, block_size, data_format)


@tf_op("DepthToSpace", "input: T -> output: T")
def depth_to_space(site: Site, *, block_size: int, data_format: str = "NHWC") -> Body:
    def rearrange(x: Tensor) -> Tensor:
        batch, height, width = x.shape[:3]
        (depth,) = _count_blocks(x.shape[3:], [block_size**2])
        split = x.reshape(batch, height, width, block_size, block_size, depth)
        return split.swapaxes(2, 3).reshape(batch, height * block_size, width * block_size, depth)

    return _on_images(rearrange, block_size, data_format)
