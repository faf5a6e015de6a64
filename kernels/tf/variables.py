"""Variables. Where TensorFlow 1 has a reference to one, these ops have a resource handle."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Constant, Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.indexing import gather, gather_nd
from asyncrt_kernels.tf.state import Variable, update_work, variable_in
from asyncrt_kernels.tf.support import (
    INDICES,
    INT32,
    NUMBERS,
    REALS,
    DType,
    Tensor,
    boxed,
    check_indices,
    keeper,
)

# TensorFlow's name for a resource that is new each time that its op runs.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


@tf_op(
    "VarHandleOp",
    "-> resource: resource",
    state="handle",
    work=None,
    hints="shape debug_name allowed_devices",
)
@tf_op("VariableV2", "-> ref: resource", state="handle", work=None, hints="shape")
def var_handle(
    site: Site, *, dtype: DType, container: str = "", shared_name: str = ""
) -> Body | Constant:
    if shared_name == _ANONYMOUS:
        return lambda: boxed(Variable("anonymous", dtype))
    key = ("variable", container, shared_name or id(site.op))
    if key not in site.resources:
        site.resources[key] = boxed(Variable(shared_name, dtype))
    return Constant((site.resources[key],))


@tf_op("VarIsInitializedOp", "resource: resource -> is_initialized: bool", state="reads", work=None)
def var_is_initialized(site: Site) -> Body:
    return lambda handle: np.bool_(variable_in(handle).is_initialized())


@tf_op(
    "ReadVariableOp", "resource: resource -> value: dtype", state="reads", work=None, shaped_by=None
)
def read_variable(site: Site, *, dtype: DType) -> Body:
    return lambda handle: variable_in(handle, dtype).read()


@tf_op("AssignVariableOp", "resource: resource, value: dtype ->", state="writes")
def assign_variable(site: Site, *, dtype: DType, validate_shape: bool = False) -> Body:
    keep = keeper(site, 1)

    def assign(handle: Tensor, value: Tensor) -> None:
        variable, value = variable_in(handle, dtype), keep(value)
        with variable.lock:
            if validate_shape and variable.is_initialized():
                _check_shape(variable, value)
            variable.publish(value)

    return assign


def _check_shape(variable: Variable, value: Tensor) -> None:
    if variable.peek().shape != value.shape:
        raise ValueError(
            f"cannot update the variable {variable.name!r} of shape {list(variable.peek().shape)}"
            f" with a tensor of shape {list(value.shape)}"
        )


def _updater(combine: np.ufunc, dtype: DType, unset_code: str = "FailedPrecondition") -> Body:
    def update(handle: Tensor, value: Tensor) -> None:
        variable = variable_in(handle, dtype)
        with variable.lock:
            if not variable.is_initialized():
                message = f"the variable {variable.name!r} has not been initialized"
                raise KernelError(message, unset_code)
            _check_shape(variable, value)
            variable.publish(combine(variable.peek(), value))

    return update


@tf_op("AssignAddVariableOp", "resource: resource, value: dtype ->", dtype=NUMBERS, state="writes")
def assign_add_variable(site: Site, *, dtype: DType) -> Body:
    return _updater(np.add, dtype, "NotFound")


@tf_op("AssignSubVariableOp", "resource: resource, value: dtype ->", dtype=NUMBERS, state="writes")
def assign_sub_variable(site: Site, *, dtype: DType) -> Body:
    return _updater(np.subtract, dtype, "NotFound")


def _returning_handle(update: Body) -> Body:
    def body(handle: Tensor, value: Tensor) -> Tensor:
        update(handle, value)
        return handle

    return body


_BY_REFERENCE = "ref: resource, value: T -> output_ref: resource"


@tf_op("Assign", _BY_REFERENCE, state="writes", hints="use_locking")
def assign(site: Site, *, T: DType, validate_shape: bool = True) -> Body:
    return _returning_handle(assign_variable(site, dtype=T, validate_shape=validate_shape))


@tf_op("AssignAdd", _BY_REFERENCE, T=NUMBERS, state="writes", hints="use_locking")
def assign_add(site: Site, *, T: DType) -> Body:
    return _returning_handle(_updater(np.add, T))


@tf_op("AssignSub", _BY_REFERENCE, T=NUMBERS, state="writes", hints="use_locking")
def assign_sub(site: Site, *, T: DType) -> Body:
    return _returning_handle(_updater(np.subtract, T))


def _looking_up(look_up: Body, dtype: DType) -> Body:
    def body(handle: Tensor, indices: Tensor) -> Tensor:
        variable = variable_in(handle, dtype)
        with variable.lock:
            return look_up(variable.peek(), indices)

    return body


def _lookup_work(handle: Tensor, indices: Tensor) -> float:
    return float(64 * indices.size)  # A guess at the row: placement learns the real rate.


_LOOKUP = "resource: resource, indices: Tindices -> output: dtype"
_looks_up = functools.partial(
    tf_op, Tindices=INDICES, state="reads", fresh=True, work=_lookup_work, shaped_by=None
)


@_looks_up("ResourceGather", _LOOKUP, hints="validate_indices")
def resource_gather(site: Site, *, dtype: DType, batch_dims: int = 0) -> Body:
    if batch_dims < 0:
        raise ValueError("batch_dims must not be negative")
    return _looking_up(lambda value, indices: gather(value, indices, batch_dims, batch_dims), dtype)


@_looks_up("ResourceGatherNd", _LOOKUP)
def resource_gather_nd(site: Site, *, dtype: DType) -> Body:
    return _looking_up(gather_nd, dtype)


def _declare_scatter(
    name: str, scatter: Callable[[Tensor, Tensor, Tensor], object], **allowed: Any
) -> None:
    signature = "resource: resource, indices: Tindices, updates: dtype ->"

    @tf_op(name, signature, state="writes", work=update_work, Tindices=INDICES, **allowed)
    def bind(site: Site, *, dtype: DType) -> Body:
        def body(handle: Tensor, indices: Tensor, updates: Tensor) -> None:
            variable = variable_in(handle, dtype)
            with variable.lock:
                shape = variable.peek().shape
                if not shape or (updates.ndim and updates.shape != indices.shape + shape[1:]):
                    raise ValueError(
                        f"updates must be a scalar or have shape indices.shape + params.shape[1:],"
                        f" not {list(updates.shape)} for {list(indices.shape)} and {list(shape)}"
                    )
                check_indices(indices, shape[0])
                rows = updates.reshape(indices.size, *shape[1:]) if updates.ndim else updates
                scatter(variable.draft(), indices.ravel(), rows)

        return body


_declare_scatter("ResourceScatterUpdate", operator.setitem)
_declare_scatter("ResourceScatterAdd", np.add.at, dtype=NUMBERS)
_declare_scatter("ResourceScatterSub", np.subtract.at, dtype=NUMBERS)
_declare_scatter("ResourceScatterMul", np.multiply.at, dtype=NUMBERS)
_declare_scatter("ResourceScatterMin", np.minimum.at, dtype=REALS)
_declare_scatter("ResourceScatterMax", np.maximum.at, dtype=REALS)


@tf_op(
    "VariableShape",
    "input: resource -> output: out_type",
    out_type=INDICES,
    state="reads",
    work=None,
    shaped_by=None,
)
def variable_shape(site: Site, *, out_type: DType = INT32) -> Body:
    def body(handle: Tensor) -> Tensor:
        variable = variable_in(handle)
        with variable.lock:
            return np.array(variable.peek().shape, out_type.numpy)

    return body
