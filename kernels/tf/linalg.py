"""Matrix products, through BLAS."""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.support import NUMBERS, DType, Tensor

_MULTIPLY_ADDS_PER_NANOSECOND = 16


def _product_work(a: Tensor, b: Tensor) -> float:
    """Exact unless `a` is transposed and `b` is not, where the inner dimension is a guess."""
    if a.ndim < 2 or b.ndim < 2:
        return 0
    inner = a.shape[-1] if a.shape[-1] in b.shape[-2:] else a.shape[-2]
    batch = min(
        a.size // (a.shape[-2] * a.shape[-1] or 1), b.size // (b.shape[-2] * b.shape[-1] or 1)
    )
    multiply_adds = a.size * b.size / (inner * batch or 1)
    return float(multiply_adds / _MULTIPLY_ADDS_PER_NANOSECOND + (a.size + b.size) / 4)


def _matrix_work(a: Tensor, b: Tensor) -> float:
    if a.ndim == 2 == b.ndim and a.shape[1] == len(b):
        return float((len(a) + 4) * b.size / _MULTIPLY_ADDS_PER_NANOSECOND)
    return _product_work(a, b)


def _mismatch(a: Tensor, b: Tensor) -> ValueError:
    return ValueError(f"Matrix size-incompatible: In[0]: {list(a.shape)}, In[1]: {list(b.shape)}")


_widened_dot = widened(np.dot)


@tf_op(
    "MatMul",
    "a: T, b: T -> product: T",
    T=NUMBERS,
    fresh=True,
    calls_blas=True,
    work=_matrix_work,
    hints="grad_a grad_b",
)
def mat_mul(site: Site, *, transpose_a: bool = False, transpose_b: bool = False) -> Body:
    if site.layouts and site.layouts[0].dtype.itemsize != 2 and not transpose_a:
        return (lambda a, b: a.dot(b.T)) if transpose_b else np.ndarray.dot

    def multiply(a: Tensor, b: Tensor) -> Tensor:
        if a.ndim != 2 or b.ndim != 2:
            raise ValueError(f"both operands must be matrices, not of rank {a.ndim} and {b.ndim}")
        left = a.T if transpose_a else a
        right = b.T if transpose_b else b
        try:
            return _widened_dot(left, right) if a.itemsize == 2 else left.dot(right)
        except ValueError:
            raise _mismatch(a, b) from None

    return multiply


def _batch_product(site: Site, adj_x: bool, adj_y: bool) -> Body:
    if site.layouts and len(site.layouts[1].shape) > 2 and not (adj_x or adj_y):
        return widened(np.matmul)

    def multiply(x: Tensor, y: Tensor) -> Tensor:
        if x.ndim < 2 or y.ndim < 2:
            raise ValueError(f"both operands must have rank 2 or more, not {x.ndim} and {y.ndim}")
        left = x.mT.conj() if adj_x else x
        right = y.mT.conj() if adj_y else y
        if left.shape[-1] != right.shape[-2]:
            raise _mismatch(x, y)
        if right.ndim == 2 and left.size:
            # One tall product is much faster than a product for each matrix of the batch.
            rows = left.reshape(-1, len(right)).dot(right)
            return rows.reshape(left.shape[:-1] + right.shape[1:])
        return np.matmul(left, right)

    return widened(multiply)


_BATCHED = "x: T, y: T -> output: T"
_HINTS = "grad_x grad_y"


@tf_op(
    "BatchMatMul",
    _BATCHED,
    T=NUMBERS,
    fresh=True,
    calls_blas=True,
    work=_product_work,
    hints=_HINTS,
)
def batch_mat_mul(site: Site, *, adj_x: bool = False, adj_y: bool = False) -> Body:
    product = _batch_product(site, adj_x, adj_y)

    def multiply(x: Tensor, y: Tensor) -> Tensor:
        if x.shape[:-2] != y.shape[:-2]:
            raise ValueError(f"the batch dimensions of {list(x.shape)} and {list(y.shape)} differ")
        return product(x, y)

    return multiply


@tf_op(
    "BatchMatMulV2",
    _BATCHED,
    T=NUMBERS,
    fresh=True,
    calls_blas=True,
    work=_product_work,
    hints=_HINTS,
)
def batch_mat_mul_v2(site: Site, *, adj_x: bool = False, adj_y: bool = False) -> Body:
    return _batch_product(site, adj_x, adj_y)


@tf_op(
    "BatchMatMulV3",
    "x: Ta, y: Tb -> output: Tout",
    Ta=NUMBERS,
    Tb=NUMBERS,
    Tout=NUMBERS,
    fresh=True,
    calls_blas=True,
    work=_product_work,
    hints=_HINTS,
)
def batch_mat_mul_v3(site: Site, *, Tout: DType, adj_x: bool = False, adj_y: bool = False) -> Body:
    product = _batch_product(site, adj_x, adj_y)
    dtype = Tout.numpy
    return lambda x, y: product(x.astype(dtype, copy=False), y.astype(dtype, copy=False))
