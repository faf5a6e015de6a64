"""Gathering and scattering by tensors of indices. An index out of range fails: none wraps."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import (
    INDICES,
    NUMBERS,
    REALS,
    Tensor,
    check_axis,
    check_indices,
    element_count,
    one_of,
    scalar,
    vector,
    zeros,
)

Scatter = Callable[[Tensor, Tensor, Tensor], object]


def gather(params: Tensor, indices: Tensor, axis: int, batch_dims: int) -> Tensor:
    axis = check_axis(axis, params.ndim)
    check_indices(indices, params.shape[axis])
    if (
        not batch_dims
        and params.flags.c_contiguous
        and (indices.ndim or not params.dtype.hasobject)
    ):
        return params.take(indices, axis)
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, indices.ndim) or params.shape[:batch] != indices.shape[:batch]:
        raise ValueError(
            f"cannot gather along axis {axis} of shape {list(params.shape)} with indices of shape"
            f" {list(indices.shape)} and batch_dims = {batch_dims}"
        )
    before, after = params.shape[:axis], params.shape[axis + 1 :]
    batches, each = math.prod(before[:batch]), indices.shape[batch:]
    rows = params.reshape(batches, math.prod(before[batch:]), *params.shape[axis:])
    picked = rows[np.arange(batches)[:, None], :, indices.reshape(batches, math.prod(each))]
    return picked.swapaxes(1, 2).reshape(before + each + after)


def _gather_work(params: Tensor, indices: Tensor, axis: Tensor) -> float:
    along = axis.item() if axis.size == 1 else params.ndim
    if not -params.ndim <= along < params.ndim:
        return 0
    return float(indices.size * (5 + params.size // (params.shape[along] or 1)))


@tf_op(
    "GatherV2",
    "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams",
    Tindices=INDICES | {"int16"},
    Taxis=INDICES,
    fresh=True,
    work=_gather_work,
    shaped_by="axis",
)
def gather_v2(site: Site, *, batch_dims: int = 0) -> Body:
    return lambda params, indices, axis: gather(params, indices, scalar(axis, "axis"), batch_dims)


def _locate(indices: Tensor, shape: Sequence[int], ignore: bool) -> tuple[Tensor, Tensor]:
    """The rows of `indices` that lie within `shape`, and which rows those are."""
    depth = indices.shape[-1]
    rows = indices.reshape(math.prod(indices.shape[:-1]), depth)
    valid = ((rows >= 0) & (rows < shape[:depth])).all(1)
    if valid.all():
        return rows, slice(None)
    if not ignore:
        bad = valid.argmin()
        place = ",".join(map(str, np.unravel_index(bad, indices.shape[:-1] or 1)))
        raise ValueError(
            f"indices[{place}] = {rows[bad].tolist()} does not index into shape {list(shape)}"
        )
    return rows[valid], valid


def _as_index(rows: Tensor) -> tuple[Tensor, ...]:
    """Index `tensor[None]` with this. The extra axis serves where the rows have no columns."""
    return (np.zeros(len(rows), np.intp), *rows.T)


def _check_depth(indices: Tensor, shape: Sequence[int]) -> int:
    if not shape or not indices.ndim or indices.shape[-1] > len(shape):
        raise ValueError(f"indices of shape {list(indices.shape)} cannot index shape {list(shape)}")
    return int(indices.shape[-1])


def gather_nd(params: Tensor, indices: Tensor, ignore: bool = False) -> Tensor:
    slice_shape = params.shape[_check_depth(indices, params.shape) :]
    if not params.size and math.prod(indices.shape[:-1]):
        raise ValueError(f"cannot gather from an empty tensor of shape {list(params.shape)}")
    if indices.size and params.flags.c_contiguous:
        depth = indices.shape[-1]
        with contextlib.suppress(ValueError):  # An index is out of range, which is seen to below.
            flat = np.ravel_multi_index(tuple(indices.reshape(-1, depth).T), params.shape[:depth])
            picked = params.reshape(-1, *slice_shape).take(flat, 0)
            return picked.reshape(indices.shape[:-1] + slice_shape)
    rows, valid = _locate(indices, params.shape, ignore)
    picked = params[None][_as_index(rows)]
    if not isinstance(valid, slice):
        picked, found = zeros((len(valid), *slice_shape), params.dtype), picked
        picked[valid] = found
    return picked.reshape(indices.shape[:-1] + slice_shape)


def ignores_bad_indices(bad_indices_policy: str) -> bool:
    one_of("bad_indices_policy", bad_indices_policy, "", "DEFAULT", "ERROR", "IGNORE")
    return bad_indices_policy == "IGNORE"


def _gather_nd_work(params: Tensor, indices: Tensor) -> float:
    depth = indices.shape[-1] if indices.ndim else 0
    return float(math.prod(indices.shape[:-1]) * (30 + math.prod(params.shape[depth:])))


@tf_op(
    "GatherNd",
    "params: Tparams, indices: Tindices -> output: Tparams",
    Tindices=INDICES | {"int16"},
    fresh=True,
    work=_gather_nd_work,
)
def gather_nd_op(site: Site, *, bad_indices_policy: str = "") -> Body:
    return functools.partial(gather_nd, ignore=ignores_bad_indices(bad_indices_policy))


def scatter_into(
    scatter: Scatter, target: Tensor, indices: Tensor, updates: Tensor, ignore: bool
) -> Tensor:
    if indices.ndim == 1:
        indices = indices[:, None]  # Here a vector is a list of rows, and not one index.
    slice_shape = target.shape[_check_depth(indices, target.shape) :]
    if updates.shape != indices.shape[:-1] + slice_shape:
        raise ValueError(
            f"updates must have shape {list(indices.shape[:-1] + slice_shape)},"
            f" not {list(updates.shape)}"
        )
    if not indices.shape[-1] or (indices.size and not target.size):
        raise ValueError("cannot scatter by indices of no length, or into an empty tensor")
    rows, valid = _locate(indices, target.shape, ignore)
    slices = updates.reshape(math.prod(indices.shape[:-1]), *slice_shape)
    scatter(target[None], _as_index(rows), slices[valid])
    return target


@tf_op(
    "ScatterNd",
    "indices: Tindices, updates: T, shape: Tindices -> output: T",
    T=NUMBERS | {"bool", "string"},
    Tindices=INDICES | {"int16"},
    fresh=True,
    work=lambda _, updates, shape: 20 * updates.size + element_count(shape),
    shaped_by="shape",
)
def scatter_nd(site: Site, *, bad_indices_policy: str = "") -> Body:
    ignore = ignores_bad_indices(bad_indices_policy)

    def body(indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
        target = zeros(vector(shape, "shape"), updates.dtype)
        return scatter_into(np.add.at, target, indices, updates, ignore)

    return body


def _declare_tensor_scatter(name: str, scatter: Scatter, types: Collection[str]) -> None:
    signature = "tensor: T, indices: Tindices, updates: T -> output: T"

    @tf_op(name, signature, T=types, Tindices=INDICES | {"int16", "uint16"}, fresh=True)
    def bind(site: Site, *, bad_indices_policy: str = "") -> Body:
        ignore, owned = ignores_bad_indices(bad_indices_policy), 0 in site.owned
        return lambda x, indices, updates: scatter_into(
            scatter, x if owned else x.copy(), indices, updates, ignore
        )


_declare_tensor_scatter("TensorScatterUpdate", operator.setitem, NUMBERS | {"bool", "string"})
_declare_tensor_scatter("TensorScatterAdd", np.add.at, NUMBERS)
_declare_tensor_scatter("TensorScatterSub", np.subtract.at, NUMBERS)
_declare_tensor_scatter("TensorScatterMin", np.minimum.at, REALS)
_declare_tensor_scatter("TensorScatterMax", np.maximum.at, REALS)


_STITCH = "indices: N*int32, data: N*T -> merged: T"


@tf_op("DynamicStitch", _STITCH, fresh=True, shaped_by="indices")
@tf_op("ParallelDynamicStitch", _STITCH, fresh=True, shaped_by="indices")
def dynamic_stitch(site: Site, *, N: int) -> Body:
    def body(*operands: Tensor) -> Tensor:
        indices, data = operands[:N], operands[N:]
        row = data[0].shape[indices[0].ndim :]
        count = 1 + max(int(places.max(initial=-1)) for places in indices)
        result = zeros((count, *row), data[0].dtype)
        for places, rows in zip(indices, data, strict=True):
            if rows.shape != places.shape + row:
                raise ValueError(
                    f"data must have shape {[*places.shape, *row]}, not {list(rows.shape)}"
                )
            check_indices(places, count)
            result[places.ravel()] = rows.reshape(places.size, *row)
        return result

    return body


@tf_op(
    "DynamicPartition",
    "data: T, partitions: int32 -> outputs: num_partitions*T",
    fresh=True,
    shaped_by="partitions",
)
def dynamic_partition(site: Site, *, num_partitions: int) -> Body:
    def body(data: Tensor, partitions: Tensor) -> list[Tensor]:
        if data.shape[: partitions.ndim] != partitions.shape:
            raise ValueError(
                f"shape {list(data.shape)} does not start with {list(partitions.shape)}"
            )
        check_indices(partitions, num_partitions, "partitions")
        return [data[partitions == number] for number in range(num_partitions)]

    return body
