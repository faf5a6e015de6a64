"""Kernels on host tensors, which write into an operand. They use only arrays' own methods."""

from asyncrt.registry import declare, dtypes, total_size
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt_tensor import TENSOR, Array, format_list, require_dense

_F32 = dtypes.BY_MLIR["f32"]
_INTO = f"({TENSOR}, {TENSOR}, !tfrt.chain) -> (!tfrt.chain)"


@declare("tfrt_test.flatten.f32", _INTO, work=total_size)
def flatten(source: Array, output: Array) -> None:
    """Copy a tensor into one with the same size and first dimension."""
    require_dense(_F32, source, output)
    if source.size != output.size or source.shape[:1] != output.shape[:1]:
        raise failure(
            f"Flatten output shape {format_list(output.shape)} does not match the input shape "
            f"{format_list(source.shape)}"
        )
    output[...] = source.reshape(output.shape)


def _window_starts(length: int, size: int, stride: int, padding: str) -> range:
    if padding == "valid":
        return range(0, length - size + 1, stride)
    overhang = size - (length % stride or stride)
    before = max(overhang, 0) // 2
    return range(-before, length - before, stride)


@declare(
    "tfrt_test.max_pooling_2d.f32",
    _INTO,
    attributes={"padding": "string", "pool_size": "array<i32>", "strides": "array<i32>"},
    work=lambda source, output: 10 * source.size,
)
def max_pooling_2d(
    source: Array, output: Array, *, padding: str, pool_size: list[int], strides: list[int]
) -> None:
    """Write the maximum of each window of an NHWC tensor into the second operand."""
    require_dense(_F32, source, output, rank=4)
    for name, pair in (("pool_size", pool_size), ("strides", strides)):
        if len(pair) != 2:
            raise failure(f"MaxPool2D expects {name} to have 2 elements")
        if min(pair) < 1:
            raise failure(f"MaxPool2D expects {name} to be positive")
    if padding not in ("same", "valid"):
        raise failure(f"MaxPool2D padding '{padding}' is not recognized")

    batch, height, width, channels = source.shape
    tops = _window_starts(height, pool_size[0], strides[0], padding)
    lefts = _window_starts(width, pool_size[1], strides[1], padding)
    expected = (batch, len(tops), len(lefts), channels)
    if output.shape != expected:
        raise failure(
            f"MaxPool2D output shape {format_list(output.shape)} does not match the expected "
            f"output shape {format_list(expected)}"
        )
    if not output.size:
        return
    # A window's maximum is the maximum of its columns' maxima, so each axis takes one pass.
    columns = source[:, : len(tops)].copy()
    for row, top in enumerate(tops):
        source[:, max(top, 0) : top + pool_size[0]].max(axis=1, out=columns[:, row])
    for column, left in enumerate(lefts):
        columns[:, :, max(left, 0) : left + pool_size[1]].max(axis=2, out=output[:, :, column])
