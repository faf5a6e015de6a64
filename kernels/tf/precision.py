"""Sixteen-bit floats are computed as float32 and rounded once: NumPy has no fast loops for them."""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.support import Tensor

_INNER = "without_widening"


def is_half(tensor: Tensor) -> bool:
    """Whether `tensor` holds float16 or bfloat16."""
    return bool(tensor.itemsize == 2 and tensor.dtype.kind not in "iu")


def widen(tensor: Tensor) -> Tensor:
    return tensor.astype(np.float32) if is_half(tensor) else tensor


def widened(body: Body) -> Body:
    """Make `body`, whose results have the dtype of its first operand, take sixteen-bit floats."""

    def run(*operands: Tensor) -> Tensor:
        first = operands[0]
        if first.itemsize != 2 or not is_half(first):
            return body(*operands)
        results = body(*map(widen, operands))
        if isinstance(results, tuple):
            return [result.astype(first.dtype) for result in results]
        return results.astype(first.dtype)

    vars(run)[_INNER] = body
    return run


def unwidened(body: Body, site: Site) -> Body:
    """Undo `widened` where the operands are known not to need it."""
    if not site.layouts or any(layout.dtype.itemsize == 2 for layout in site.layouts):
        return body
    return getattr(body, _INNER, body)
