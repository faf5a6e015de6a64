"""Ways to declare an elementwise op and to build its body."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.support import IN_PLACE_SIZE, DType, Tensor, is_small

UNARY = "x: T -> y: T"
BINARY = "x: T, y: T -> z: T"

# On NumPy's scalars, such as a loop's counters, these are ten times as fast as the ufuncs.
_OPERATORS: dict[np.ufunc, Body] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
}


def unary(site: Site, ufunc: np.ufunc) -> Body:
    """`ufunc`, whose result has its operand's dtype, writing into that operand if it may."""
    if 0 not in site.owned or is_small(site):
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

    if not site.owned or is_small(site):
        return paired(site, ufunc)
    return into_first if 0 in site.owned else into_second


def paired(site: Site, ufunc: np.ufunc) -> Body:
    """`ufunc` of two operands, in the form that is quickest for them if they are small."""
    # NumPy's loops for complex numbers round differently from one another.
    if not is_small(site) or site.layouts[0].dtype.kind not in "biuf":
        return ufunc
    shape = np.broadcast_shapes(*(layout.shape for layout in site.layouts))
    on_scalars = not shape and ufunc in _OPERATORS
    function = _OPERATORS[ufunc] if on_scalars else ufunc
    for position, constant in site.constants.items():
        if on_scalars:
            return _with_constant(function, position, constant[()])
        if constant.ndim and constant.shape != shape == site.layouts[1 - position].shape:
            # Broadcasting on each call would take longer than the arithmetic.
            return _with_constant(function, position, np.broadcast_to(constant, shape).copy())
    if on_scalars:  # A loop's limit is often an array of rank 0, which would bring the ufunc back.
        return lambda x, y: function(x, y[()] if type(y) is np.ndarray else y)
    return ufunc


def _with_constant(function: Body, position: int, constant: Tensor) -> Body:
    if position == 0:
        return lambda _, y: function(constant, y)
    return lambda x, _: function(x, constant)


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
        if ufunc.nin == 1:
            return unary(site, ufunc) if keeps_dtype else ufunc
        return binary(site, ufunc) if keeps_dtype else paired(site, ufunc)


def as_strings(result: Any) -> Tensor:
    """NumPy gives a lone string as itself, and a register holds an array."""
    return np.asarray(result, object)
