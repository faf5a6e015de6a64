"""The `tfrt_test` ops of TFRT's CPU op handler. Each is a function from attributes to a body."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from asyncrt import ProgramError
from asyncrt.registry import ir
from asyncrt_kernels.corert.handles import print_tensorhandle
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt_tensor import Array, HostTensor, ScalarTensor, check_shape, densify
from asyncrt_kernels.tfrt_tensor.literals import constant_tensor, read_dimensions, read_values

Body: TypeAlias = Callable[..., Any]
_Binder: TypeAlias = Callable[[ir.Attributes], Body]
_Attribute = TypeVar("_Attribute")


class CpuOp(NamedTuple):
    bind: _Binder
    operands: int
    results: int


CPU_OPS: dict[str, CpuOp] = {}


def _op(name: str, operands: int, results: int = 1) -> Callable[[_Binder], _Binder]:
    def decorate(bind: _Binder) -> _Binder:
        CPU_OPS[f"tfrt_test.{name}"] = CpuOp(bind, operands, results)
        return bind

    return decorate


def _required(attributes: ir.Attributes, name: str, kind: type[_Attribute]) -> _Attribute:
    if name not in attributes:
        raise ProgramError(f"missing {name!r} attribute")
    found = attributes[name]
    if not isinstance(found, kind):
        raise ProgramError(f"the attribute {name!r} is of the wrong kind")
    return found


def _numbers(tensor: HostTensor) -> Array:
    if tensor.dtype.kind not in "biuf":
        raise failure(f"unsupported dtype {tensor.dtype.name}")
    return densify(tensor)


def _check_alike(name: str, left: HostTensor, right: HostTensor) -> None:
    if left.dtype != right.dtype:
        raise failure(f"incompatible dtypes for {name}")
    if left.shape != right.shape:
        raise failure(f"arguments of {name} must have same shape")


@_op("create_dense_tensor", 0)
def create_dense_tensor(attributes: ir.Attributes) -> Body:
    """Give a tensor of `shape` from the list `values`. A single element fills it."""
    values = read_values("values", _required(attributes, "values", ir.ArrayAttr))
    tensor = constant_tensor(_required(attributes, "shape", ir.ArrayAttr), values)
    return lambda: tensor


@_op("create_from_scalar", 0)
def create_from_scalar(attributes: ir.Attributes) -> Body:
    """Give a tensor of `shape` that stores `value` once for all its elements."""
    value = attributes.get("value")
    if not isinstance(value, ir.IntAttr | ir.FloatAttr):
        raise ProgramError("the attribute 'value' must be a number")
    shape = check_shape(read_dimensions(_required(attributes, "shape", ir.ArrayAttr)), 0)
    tensor = ScalarTensor(shape, read_values("value", ir.ArrayAttr((value,))).reshape(()))
    return lambda: tensor


@_op("add", 2)
def add(attributes: ir.Attributes) -> Body:
    """Add two tensors of one shape."""

    def body(left: HostTensor, right: HostTensor) -> HostTensor:
        _check_alike("test.add", left, right)
        if isinstance(left, ScalarTensor) and isinstance(right, ScalarTensor):
            return ScalarTensor(left.shape, np.asarray(left.values + right.values))
        return np.asarray(_numbers(left) + _numbers(right))

    return body


@_op("equal", 2)
def equal(attributes: ir.Attributes) -> Body:
    """Give 1 where two tensors agree and 0 elsewhere, in their own dtype."""

    def body(left: HostTensor, right: HostTensor) -> Array:
        _check_alike("test.equal", left, right)
        return np.asarray(_numbers(left) == _numbers(right), left.dtype)

    return body


@_op("relu", 1)
def relu(attributes: ir.Attributes) -> Body:
    """Raise negative elements to zero."""
    return lambda tensor: np.maximum(_numbers(tensor), tensor.dtype.type(0))


@_op("cast", 1)
def cast(attributes: ir.Attributes) -> Body:
    """Convert to the `type` "f32" or "f16"."""
    name = _required(attributes, "type", ir.StringAttr).plain()
    dtype = {"f32": np.float32, "f16": np.float16}.get(name)
    if dtype is None:
        raise ProgramError("only casting to f32/f16 is supported")
    return lambda tensor: _numbers(tensor).astype(dtype)


def _along_axis(attributes: ir.Attributes, reduce: Callable[[Array, int], Any]) -> Body:
    axis = _required(attributes, "axis", ir.IntAttr).value

    def body(tensor: HostTensor) -> Any:
        if not 0 <= axis < len(tensor.shape):
            raise failure("axis must less than input rank")
        return reduce(_numbers(tensor), axis)

    return body


@_op("argmax", 1)
def argmax(attributes: ir.Attributes) -> Body:
    """Give the `i32` index of the first maximum along `axis`."""
    return _along_axis(attributes, lambda array, axis: array.argmax(axis).astype(np.int32))


def _mean(array: Array, axis: int) -> Any:
    total, count = array.sum(axis), array.shape[axis]
    if array.dtype.kind == "f":
        return total / count
    return ((total - np.fmod(total, count)) // count).astype(array.dtype)


@_op("reduce_mean", 1)
def reduce_mean(attributes: ir.Attributes) -> Body:
    """Average along `axis`. The mean of integers is rounded towards zero."""
    return _along_axis(attributes, _mean)


@_op("odd_collector", 1)
def odd_collector(attributes: ir.Attributes) -> Body:
    """Keep the odd elements of an `i32` vector."""

    def body(tensor: HostTensor) -> Any:
        if len(tensor.shape) != 1:
            raise failure("expected a 1D tensor input")
        if tensor.dtype != np.int32:
            raise failure("expected a i32 element type")
        vector = densify(tensor)
        return vector[vector % 2 == 1]

    return body


@_op("identity", 1)
def identity(attributes: ir.Attributes) -> Body:
    """Give the operand back as a dense tensor."""
    return densify


@_op("async.noop", 1)
@_op("async.noop_no_md", 1)
def async_noop(attributes: ir.Attributes) -> Body:
    """Give the operand back from a task."""

    async def body(tensor: HostTensor) -> HostTensor:
        return tensor

    return body


@_op("error.tensor", 1)
def error_tensor(attributes: ir.Attributes) -> Body:
    """Fail."""

    def body(tensor: HostTensor) -> NoReturn:
        raise failure("error from test.error.tensor implementation")

    return body


@_op("print", 1, results=0)
def print_(attributes: ir.Attributes) -> Body:
    """Print a tensor."""
    return print_tensorhandle
