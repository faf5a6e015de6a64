"""The fused layers are not in `tf.raw_ops`, so the reference is the ops that they are made from."""

from tests.kernels.tf.harness import case


def fusion(t, dtype, shape, axis):
    """The fused ops and their arguments, and a function that applies them in TensorFlow."""
    tf, alpha, epsilon = t.tf, t.choice(0.2, 0.5), t.choice(1e-4, 0.1)
    activations = {
        "Relu": tf.nn.relu,
        "Relu6": tf.nn.relu6,
        "Elu": tf.nn.elu,
        "LeakyRelu": lambda x: tf.nn.leaky_relu(x, alpha),
        "Tanh": tf.tanh,
        "Sigmoid": tf.sigmoid,
        "GeluExact": tf.nn.gelu,
        "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    }
    head = t.choice(["BiasAdd"], ["BiasAdd"], ["BiasAdd", "Add"], ["FusedBatchNorm"])
    tail = [t.choice(*activations)] * t.chance(0.8)
    count = 4 if head == ["FusedBatchNorm"] else 1
    args = [t.tensor(dtype, [shape[axis]], low=0.5, high=2) for _ in range(count)]
    args += [t.tensor(dtype, [1] * len(shape))] * ("Add" in head)

    def finish(y, args):
        if count == 4:
            y = tf.nn.batch_normalization(y, args[2], args[3], args[1], args[0], epsilon)
        else:
            y = sum(args[1:], tf.nn.bias_add(y, args[0]))
        return activations[tail[0]](y) if tail else y

    options = {"fused_ops": head + tail, "epsilon": epsilon, "leakyrelu_alpha": alpha}
    return finish, {"args": args, "num_args": len(args), **options}


@case("_FusedMatMul")
def mat_mul(t):
    dtype, (rows, inner, columns) = t.dtype({"float32", "float64"}), t.shape(3, 3)
    flags = {"transpose_a": t.chance(), "transpose_b": t.chance()}
    a = t.tensor(dtype, (rows, inner + t.chance(0.05))[:: -1 if flags["transpose_a"] else 1])
    b = t.tensor(dtype, (inner, columns)[:: -1 if flags["transpose_b"] else 1])
    finish, options = fusion(t, dtype, (rows, columns), 1)

    def reference(a, b, args, **_):
        return finish(t.tf.raw_ops.MatMul(a=a, b=b, **flags), args)

    t.check(a=a, b=b, **flags, **options, reference=reference, tolerance=1e-5)


@case("_FusedConv2D", "_FusedDepthwiseConv2dNative")
def convolution(t):
    dtype, channels, filters = t.dtype({"float32", "float64"}), t.integer(1, 3), t.integer(1, 3)
    x = t.tensor(dtype, (t.integer(1, 2), t.integer(3, 7), t.integer(3, 7), channels))
    weights = t.tensor(dtype, (t.integer(1, 3), t.integer(1, 3), channels, filters), low=-1, high=1)
    step = t.integer(1, 2)
    window = {"strides": [1, step, step, 1], "padding": t.choice("SAME", "VALID")}
    is_depthwise = "Depthwise" in t.name
    finish, options = fusion(t, dtype, (1, 1, 1, filters * channels**is_depthwise), 3)

    def reference(input, filter, args, **_):
        product = getattr(t.tf.raw_ops, t.name.removeprefix("_Fused"))
        return finish(product(input=input, filter=filter, **window), args)

    options |= {} if is_depthwise else {"host_args": []}
    t.check(input=x, filter=weights, **window, **options, reference=reference, tolerance=1e-4)
