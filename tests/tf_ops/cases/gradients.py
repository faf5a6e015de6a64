from tests.tf_ops.harness import case


@case(
    *("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad"),
    *("ReluGrad", "Relu6Grad", "SoftplusGrad", "EluGrad", "LeakyReluGrad"),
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
