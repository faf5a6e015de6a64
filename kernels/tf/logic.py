"""Comparisons, logic, selection and operations on bits."""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.elementwise import BINARY, UNARY, declare_ufunc, paired
from asyncrt_kernels.tf.support import FLOATS, INTEGERS, REALS, DType, Tensor, is_true

_COMPARISON = "x: T, y: T -> z: bool"
_CONNECTIVE = "x: bool, y: bool -> z: bool"
_TEST = "x: T -> y: bool"
_SELECTION = "condition: bool, t: T, e: T -> output: T"

declare_ufunc("Less", _COMPARISON, np.less, REALS)
declare_ufunc("LessEqual", _COMPARISON, np.less_equal, REALS)
declare_ufunc("Greater", _COMPARISON, np.greater, REALS)
declare_ufunc("GreaterEqual", _COMPARISON, np.greater_equal, REALS)
declare_ufunc("IsFinite", _TEST, np.isfinite, FLOATS)
declare_ufunc("IsInf", _TEST, np.isinf, FLOATS)
declare_ufunc("IsNan", _TEST, np.isnan, FLOATS)
declare_ufunc("BitwiseAnd", BINARY, np.bitwise_and, INTEGERS)
declare_ufunc("BitwiseOr", BINARY, np.bitwise_or, INTEGERS)
declare_ufunc("BitwiseXor", BINARY, np.bitwise_xor, INTEGERS)
declare_ufunc("Invert", UNARY, np.invert, INTEGERS)


def _or_else(compare: np.ufunc, answer: bool) -> Body:
    """Compare, or give `answer` for shapes that do not broadcast."""

    def body(x: Tensor, y: Tensor) -> Tensor:
        try:
            return compare(x, y)
        except ValueError:
            return np.bool_(answer)

    return body


@tf_op("Equal", _COMPARISON, fresh=True)
def equal(site: Site, *, incompatible_shape_error: bool = True) -> Body:
    return paired(site, np.equal) if incompatible_shape_error else _or_else(np.equal, False)


@tf_op("NotEqual", _COMPARISON, fresh=True)
def not_equal(site: Site, *, incompatible_shape_error: bool = True) -> Body:
    return paired(site, np.not_equal) if incompatible_shape_error else _or_else(np.not_equal, True)


@tf_op("LogicalAnd", _CONNECTIVE, fresh=True)
def logical_and(site: Site) -> Body:
    return paired(site, np.logical_and)


@tf_op("LogicalOr", _CONNECTIVE, fresh=True)
def logical_or(site: Site) -> Body:
    return paired(site, np.logical_or)


@tf_op("LogicalNot", "x: bool -> y: bool", fresh=True)
def logical_not(site: Site) -> Body:
    return np.logical_not


@tf_op("SelectV2", _SELECTION, fresh=True)
def select_v2(site: Site) -> Body:
    return np.where


@tf_op("Select", _SELECTION, fresh=True)
def select(site: Site) -> Body:
    def body(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
        if t.shape != e.shape or condition.shape not in ((), t.shape[:1], t.shape):
            shapes = ", ".join(str(list(tensor.shape)) for tensor in (condition, t, e))
            raise ValueError(
                "t and e must have one shape, and the condition must be a scalar or match that"
                f" shape or its first axis, not {shapes}"
            )
        return np.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)

    return body


def _shifter(shift: np.ufunc, dtype: DType) -> Body:
    """TensorFlow holds the distance to the width of the type, where NumPy would shift all out."""
    farthest = 8 * dtype.size - 1
    return lambda x, y: shift(x, np.minimum(np.maximum(y, 0), farthest))


@tf_op("LeftShift", BINARY, T=INTEGERS, fresh=True)
def left_shift(site: Site, *, T: DType) -> Body:
    return _shifter(np.left_shift, T)


@tf_op("RightShift", BINARY, T=INTEGERS, fresh=True)
def right_shift(site: Site, *, T: DType) -> Body:
    return _shifter(np.right_shift, T)


@tf_op("ToBool", "input: T -> output: bool", work=None)
def to_bool(site: Site) -> Body:
    return lambda x: np.bool_(is_true(x))
