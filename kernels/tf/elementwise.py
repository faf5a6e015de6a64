"""Ways to declare an elementwise op and to build its body."""

from collections.abc import Collection
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.support import IN_PLACE_SIZE, DType, Tensor

UNARY = "x: T -> y: T"
BINARY = "x: T, y: T -> z: T"


def unary(site: Site, ufunc: np.ufunc) -> Body:
    """`ufunc`, whose result has its operand's dtype, writing into that operand if it may."""
    if 0 not in site.owned:
        return ufunc
    return lambda x: ufunc(x) if x.size < IN_PLACE_SIZE else ufunc(x, out=x)


def binary(site: Site, ufunc: np.ufunc) -> Body:
    """`ufunc`, whose result has its operands' dtype, writing into one of them if it may."""

    def into_first(x: Tensor, y: Tensor) -> Tensor:
        if x.size < IN_PLACE_SIZE or not _covers(x, y):
            return ufunc(x, y)
        return ufunc(x, y, out=x)

    def into_second(x: Tensor, y: Tensor) -> Tensor:
        if y.size < IN_PLACE_SIZE or not _covers(y, x):
            return ufunc(x, y)
        return ufunc(x, y, out=y)

    if 0 in site.owned:
        return into_first
    return into_second if 1 in site.owned else ufunc


def _covers(large: Tensor, small: Tensor) -> bool:
    """Whether broadcasting the two together gives the shape of `large`."""
    return bool(large.shape == small.shape or np.broadcast(large, small).shape == large.shape)


def in_float32(body: Body, dtype: DType) -> Body:
    """`body`, computing in float32 if `dtype` is a narrower float."""
    return widened(body) if dtype.name in ("float16", "bfloat16") else body


def number(value: float, dtype: DType) -> Tensor:
    """A constant for a body under `in_float32`. A ufunc takes it faster than a Python number."""
    return np.array(value, np.promote_types(dtype.numpy, np.float32))


def declare_ufunc(name: str, signature: str, ufunc: np.ufunc, types: Collection[str]) -> None:
    """Declare an op that is just a ufunc."""
    keeps_dtype = signature.endswith(": T")

    @tf_op(name, signature, T=types, fresh=True)
    def bind(site: Site) -> Body:
        if not keeps_dtype:
            return ufunc
        return unary(site, ufunc) if ufunc.nin == 1 else binary(site, ufunc)


def as_strings(result: Any) -> Tensor:
    """NumPy gives a lone string as itself, and a register holds an array."""
    return np.asarray(result, object)
