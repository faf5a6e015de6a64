import contextlib
import uuid

import numpy as np
import pytest

from asyncrt_kernels.tf.support import NUMBERS
from tests.kernels.tf.cases.indexing import below, nd_indices
from tests.kernels.tf.direct import run_op
from tests.kernels.tf.harness import ANY, BothFailed, case


def new_variable(t, dtype, shape, *, initialized=True):
    handle = t.call("VarHandleOp", dtype=dtype, shape=shape, shared_name=uuid.uuid4().hex)
    if initialized:
        t.call("AssignVariableOp", resource=handle, value=t.tensor(dtype, shape))
    return handle


@case("VarHandleOp", "VarIsInitializedOp", "ReadVariableOp", "AssignVariableOp")
def assign_and_read(t):
    dtype, shape = t.dtype(ANY), t.shape()
    handle = new_variable(t, dtype, shape, initialized=t.chance(0.8))
    t.call("VarIsInitializedOp", resource=handle)
    t.call("ReadVariableOp", resource=handle, dtype=dtype)
    value = t.tensor(dtype if t.chance(0.9) else t.dtype(ANY), t.choice(shape, t.shape()))
    with contextlib.suppress(BothFailed):
        t.call("AssignVariableOp", resource=handle, value=value, validate_shape=t.chance())
    t.call("ReadVariableOp", resource=handle, dtype=dtype if t.chance(0.9) else t.dtype(ANY))


@case("AssignAddVariableOp", "AssignSubVariableOp")
def update(t):
    dtype, shape = t.dtype("dtype"), t.shape()
    handle = new_variable(t, dtype, shape, initialized=t.chance(0.9))
    t.check(resource=handle, value=t.tensor(dtype, shape if t.chance(0.8) else t.shape()))
    t.call("ReadVariableOp", resource=handle, dtype=dtype)


@case("ResourceGather")
def resource_gather(t):
    dtype, shape = t.dtype(ANY), t.shape(1, empty=False)
    batch = t.integer(0, len(shape) - 1)
    indices = below(t, shape[batch], shape[:batch] + t.shape(0, 2))
    if batch:  # TensorFlow lets a bad index stray into the next batch.
        indices = indices.clip(0, shape[batch] - 1)
    t.check(resource=new_variable(t, dtype, shape), indices=indices, dtype=dtype, batch_dims=batch)


@case("ResourceGatherNd")
def resource_gather_nd(t):
    dtype, shape = t.dtype(NUMBERS), t.shape(1, empty=False)
    t.check(resource=new_variable(t, dtype, shape), indices=nd_indices(t, shape), dtype=dtype)


@case(*(f"ResourceScatter{kind}" for kind in ("Update", "Add", "Sub", "Mul", "Min", "Max")))
def scatter(t):
    dtype, shape = t.dtype("dtype"), t.shape(1, 3, empty=False)
    handle = new_variable(t, dtype, shape)
    for _ in range(2):
        indices = below(t, shape[0], t.shape(0, 2))
        updates = t.tensor(dtype, t.choice((), indices.shape + shape[1:]), low=0, high=2)
        t.check(resource=handle, indices=indices, updates=updates)
    t.call("ReadVariableOp", resource=handle, dtype=dtype, tolerance=0.1 * (dtype.size == 2))


@case(*(f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")), trials=20)
def scatter_nd(t):
    dtype, shape = t.dtype({"float32", "int64"}), t.shape(1, empty=False)
    handle, indices = new_variable(t, dtype, shape), nd_indices(t, shape, 1)
    updates = t.tensor(dtype, indices.shape[:-1] + shape[indices.shape[-1] :])
    t.check(ref=handle, indices=indices, updates=updates, bad_indices_policy=t.choice("", "IGNORE"))
    t.call("ReadVariableOp", resource=handle, dtype=dtype)


@case("ResourceStridedSliceAssign")
def assign_slice(t):
    dtype, shape = t.dtype({"float32", "int64", "string"}), t.shape(1, empty=False)
    handle, count = new_variable(t, dtype, shape), t.integer(1, len(shape))
    arguments = {
        "begin": np.int32([t.integer(-1, 0) for _ in range(count)]),
        "end": np.int32([t.integer(0, 4) for _ in range(count)]),
        "strides": np.int32([t.choice(1, 1, 2) for _ in range(count)]),
        "shrink_axis_mask": t.choice(0, 0, 1),
    }
    part = t.call("StridedSlice", input=np.zeros(shape), **arguments)
    value = t.tensor(dtype, t.choice(part.shape, t.broadcastable(part.shape), (7,)))
    t.check(ref=handle, value=value, **arguments)
    t.call("ReadVariableOp", resource=handle, dtype=dtype)


@case("VariableV2", "Assign", "AssignAdd", "AssignSub", trials=8)
def references(t):
    """Eager TensorFlow has no references, so the whole story runs in a session there."""
    dtype, shape = t.dtype({"float32", "int64"}), t.shape(empty=False)
    first = t.tensor(dtype, shape)
    second = t.tensor(dtype, shape if t.chance(0.8) else (*shape, 2))
    name = "Assign" if t.name == "VariableV2" else t.name

    def in_session():
        with t.tf.Graph().as_default(), t.tf.compat.v1.Session() as session:
            ref = t.tf.raw_ops.VariableV2(shape=shape, dtype=dtype.number)
            session.run(t.tf.raw_ops.Assign(ref=ref, value=first))
            return session.run(getattr(t.tf.raw_ops, name)(ref=ref, value=second))

    def ours():
        ref = run_op("VariableV2", t.resources, shape=shape, dtype=dtype, shared_name="v")
        run_op("Assign", ref=ref, value=first)
        return run_op("ReadVariableOp", resource=run_op(name, ref=ref, value=second), dtype=dtype)

    if first.shape == second.shape:
        np.testing.assert_array_equal(ours(), in_session(), strict=True)
        t.agreed.add(t.name)
        return
    for story in (ours, in_session):
        with pytest.raises(ValueError, match=r"shape"):
            story()


@case("VariableShape", trials=10)
def variable_shape(t):
    t.check(input=new_variable(t, t.dtype(NUMBERS), t.shape()), out_type=t.dtype("out_type"))
