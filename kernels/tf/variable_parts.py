"""Updates of a part of a variable, as `v[1:].assign(x)` and `v.scatter_nd_add(i, x)` make."""

import operator
from collections.abc import Collection

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.indexing import Scatter, ignores_bad_indices, scatter_into
from asyncrt_kernels.tf.slicing import Masks
from asyncrt_kernels.tf.state import update_work, variable_in
from asyncrt_kernels.tf.support import INDICES, NUMBERS, REALS, DType, Tensor


def _declare_scatter(kind: str, scatter: Scatter, types: Collection[str]) -> None:
    @tf_op(
        f"ResourceScatterNd{kind}",
        "ref: resource, indices: Tindices, updates: T ->",
        T=types,
        Tindices=INDICES,
        state="writes",
        work=update_work,
        hints="use_locking",
    )
    def bind(site: Site, *, T: DType, bad_indices_policy: str = "") -> Body:
        ignore = ignores_bad_indices(bad_indices_policy)

        def update(handle: Tensor, indices: Tensor, updates: Tensor) -> None:
            variable = variable_in(handle, T)
            with variable.lock:
                scatter_into(scatter, variable.draft(), indices, updates, ignore)

        return update


_declare_scatter("Update", operator.setitem, NUMBERS | {"bool", "string"})
_declare_scatter("Add", np.add.at, NUMBERS)
_declare_scatter("Sub", np.subtract.at, NUMBERS)
_declare_scatter("Min", np.minimum.at, REALS)
_declare_scatter("Max", np.maximum.at, REALS)


@tf_op(
    "ResourceStridedSliceAssign",
    "ref: resource, begin: Index, end: Index, strides: Index, value: T ->",
    Index=INDICES,
    state="writes",
    work=update_work,
)
def resource_strided_slice_assign(
    site: Site,
    *,
    T: DType,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Body:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    def assign(handle: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor) -> None:
        variable, index = variable_in(handle, T), masks.index(begin, end, strides)
        with variable.lock:
            part = variable.draft()[index]
            if part.size:  # TensorFlow does not look at the value for an empty slice.
                part[...] = value

    return assign
