import uuid

import numpy as np

from tests.kernels.tf.harness import case


@case(
    *("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad"),
    *("ReluGrad", "Relu6Grad", "SoftplusGrad", "SoftsignGrad", "EluGrad", "LeakyReluGrad"),
    trials=20,
)
def elementwise(t):
    dtype, shape = t.dtype(), t.shape()
    high = 8 if "Relu" in t.name else 2
    operands = {i.name: t.tensor(dtype, shape, low=-2, high=high) for i in t.op.inputs}
    t.check(**operands, **({"alpha": t.choice(0.5, -2.0)} if "alpha" in t.op.parameters else {}))


@case("BiasAddGrad")
def bias_add_grad(t):
    gradient = t.tensor(t.dtype(), t.shape(1), low=-1, high=1)
    t.check(out_backprop=gradient, data_format=t.choice("NHWC", "NCHW"))


@case("BroadcastGradientArgs", trials=80)
def broadcast_gradient_args(t):
    dtype, shape = t.dtype(), t.shape()
    other = t.broadcastable(shape) if t.chance(0.8) else t.shape()
    t.check(s0=t.indices(t.broadcastable(shape), dtype), s1=t.indices(other, dtype))


@case("SoftmaxCrossEntropyWithLogits")
def cross_entropy(t):
    dtype, shape = t.dtype(), (t.integer(0, 4), t.integer(1, 4))
    labels = t.tensor(dtype, t.choice(shape, shape, (1, shape[1]), (5, 5)), low=0, high=1)
    t.check(features=t.tensor(dtype, shape, low=-2, high=2), labels=labels)


@case("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(t):
    rows, classes = t.shape(2, 2)
    low, high = -t.chance(0.1), max(classes - t.chance(0.9), 0)
    labels = t.tensor(t.dtype("Tlabels"), [rows], low=low, high=high)
    t.check(features=t.tensor(t.dtype(), (rows, classes), low=-2, high=2), labels=labels)


@case("StridedSliceGrad", trials=60)
def strided_slice_grad(t):
    shape, index_type = t.shape(1, empty=False), t.dtype("Index")
    count = t.integer(1, len(shape))
    arguments = {
        "begin": t.tensor(index_type, [count], low=-1, high=1),
        "end": t.tensor(index_type, [count]),
        "strides": t.indices([t.choice(1, 1, 2, -1) for _ in range(count)], index_type),
        "ellipsis_mask": t.choice(0, 0, 1 << t.integer(0, count - 1)),
    }
    for mask in ("begin", "end", "new_axis", "shrink_axis"):
        arguments[f"{mask}_mask"] = t.choice(0, t.integer(0, 2**count - 1))
    part = t.call("StridedSlice", input=np.zeros(shape, np.float32), **arguments)
    dy = t.tensor(t.dtype({"float32", "int32"}), part.shape if t.chance(0.9) else [7])
    t.check(shape=t.indices(shape, index_type), dy=dy, **arguments)


OPTIMIZERS = ("GradientDescent", "Momentum", "KerasMomentum", "Adam", "AdagradV2", "RMSProp")


@case(*(f"ResourceApply{name}" for name in OPTIMIZERS), trials=20)
def optimizer(t):
    dtype, shape = t.dtype(), t.shape()
    arguments = {flag: t.chance() for flag in t.op.defaults}
    handles = []
    for name, kind, _ in t.op.inputs:
        if kind == "resource":
            handle = t.call("VarHandleOp", dtype=dtype, shape=shape, shared_name=uuid.uuid4().hex)
            t.call("AssignVariableOp", resource=handle, value=t.tensor(dtype, shape, low=1, high=2))
            arguments[name] = handle
            handles.append(handle)
        else:
            wanted = shape if name in ("grad", "delta") else ()
            arguments[name] = t.tensor(dtype, wanted if t.chance(0.97) else [5], low=0.1, high=0.6)
    t.check(**arguments)
    for handle in handles:
        t.call("ReadVariableOp", resource=handle, dtype=dtype)
