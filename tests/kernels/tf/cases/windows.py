"""Convolutions and pooling."""

import numpy as np

from tests.kernels.tf.harness import case


class Geometry:
    """Random windows. TensorFlow's CPU kernels want channels last, so the reference transposes."""

    def __init__(self, t, explicit):
        self.t = t
        self.rank = 3 if "3D" in t.name else 2
        self.first = t.chance(0.25)
        self.taps = [t.integer(1, 3) for _ in range(self.rank)]
        self.sizes = [t.integer(5, 8) for _ in range(self.rank)]
        self.batch = t.choice(1, 1, 2, 3)
        if t.chance(0.3):  # long rows, which are convolved in blocks
            self.taps[-1], self.sizes[-1] = t.integer(1, 20), t.integer(100, 400)
        # TensorFlow's 3-D kernels shift the windows where SAME calls for a padding below -1.
        strides = (1, 1, 2, 3) if self.rank == 2 else (1, 2)
        self.options = {
            "strides": self.full([t.choice(*strides) for _ in range(self.rank)]),
            "padding": t.choice("SAME", "VALID", *["EXPLICIT"] * (explicit and self.rank == 2)),
            "data_format": "N" + "DHW"[-self.rank :] + "C",
        }
        if self.options["padding"] == "EXPLICIT":
            pads = [t.integer(0, taps - 1) for taps in self.taps for _ in range(2)]
            self.options["explicit_paddings"] = [0, 0, *pads, 0, 0]

    def full(self, spatial):
        return [1, *spatial, 1]

    def shape(self, channels):
        return (self.batch, *self.sizes, channels)

    def tensor(self, dtype, shape):
        high = 1 if dtype.size > 2 else 0.15
        return self.t.tensor(dtype, shape, low=-high, high=high)

    def tensors(self, arguments):
        constant = self.t.tf.constant
        return {k: constant(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}

    def forward(self, name, **operands):
        """TensorFlow's result of a forward op, to make up a gradient for."""
        return getattr(self.t.tf.raw_ops, name)(**self.tensors(operands), **self.options).numpy()

    def check(self, images, sizes=(), transposed_result=True, reference=None, **arguments):
        """`images` and `sizes` name the arguments that follow the data format."""
        t, arguments = self.t, {**arguments, **self.options}
        reference = reference or getattr(t.tf.raw_ops, t.name)
        if not self.first:
            return t.check(**arguments, reference=reference, tolerance=1e-4)
        order = [0, self.rank + 1, *range(1, self.rank + 1)]
        moved = {name: arguments[name].transpose(order) for name in images}
        for name in {*sizes, "strides", "dilations", "ksize", "explicit_paddings"} & {*arguments}:
            values = np.reshape(arguments[name], (len(order), -1))[order].ravel()
            moved[name] = values if isinstance(arguments[name], np.ndarray) else values.tolist()
        moved["data_format"] = "".join(arguments["data_format"][axis] for axis in order)

        def with_channels_last(**_):
            result = reference(**self.tensors(arguments))
            return t.tf.transpose(result, order) if transposed_result else result

        return t.check(**{**arguments, **moved}, reference=with_channels_last, tolerance=1e-4)


def dilated(weights, dilations):
    """The filter with its gaps filled in, for kernels of TensorFlow's that cannot dilate."""
    shape = [(size - 1) * step + 1 for size, step in zip(weights.shape, dilations, strict=False)]
    result = np.zeros((*shape, *weights.shape[-2:]), weights.dtype)
    result[tuple(slice(None, None, step) for step in dilations)] = weights
    return result


def with_dilation(t, g):
    """Picks dilations. Returns them, and a reference that does without."""
    dilations = [t.choice(1, 1, 2) for _ in range(g.rank)]

    def reference(filter, dilations, **others):
        weights = dilated(np.asarray(filter), dilations[1:-1])
        return getattr(t.tf.raw_ops, t.name)(filter=weights, **others)

    return dilations, reference


@case("Conv2D", "Conv3D", trials=60)
def convolution(t):
    g, dtype = Geometry(t, explicit=True), t.dtype()
    groups = t.choice(1, 1, 2, 3) if g.rank == 2 and dtype.name == "float32" else 1
    depth, outputs = t.choice(1, 2, 5), groups * t.choice(1, 2, 9)
    dilations, reference = with_dilation(t, g)
    g.batch *= t.chance(0.95)
    g.check(
        ["input"],
        input=g.tensor(dtype, g.shape(groups * depth + (depth == 5 and t.chance(0.1)))),
        filter=g.tensor(dtype, (*g.taps, depth, outputs)),
        dilations=g.full(dilations),
        reference=reference,
    )


@case("DepthwiseConv2dNative", trials=60)
def depthwise(t):
    g, dtype, channels = Geometry(t, explicit=True), t.dtype(), t.choice(1, 2, 5)
    g.options["strides"] = g.full([t.integer(1, 3)] * 2)
    dilations, reference = with_dilation(t, g)
    g.check(
        ["input"],
        input=g.tensor(dtype, g.shape(channels + 2 * t.chance(0.05))),
        filter=g.tensor(dtype, (*g.taps, channels, t.choice(1, 1, 3))),
        dilations=g.full(dilations),
        reference=reference,
    )


@case("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(t):
    g, dtype = Geometry(t, explicit=True), t.dtype()
    shape = g.shape(t.choice(1, 3))
    weights = g.tensor(dtype, (*g.taps, shape[-1], t.choice(1, 4)))
    dilations, reference = with_dilation(t, g)
    spread = dilated(np.zeros(weights.shape, np.float32), dilations)
    output = g.forward(f"Conv{g.rank}D", input=np.zeros(shape, np.float32), filter=spread).shape
    spatial_only = g.rank == 2 and not g.first and t.chance(0.2)
    g.check(
        ["out_backprop"],
        ["input_sizes"],
        input_sizes=np.array(shape[1:3] if spatial_only else shape, np.int32),
        filter=weights,
        out_backprop=g.tensor(dtype, (*output[:-1], output[-1] + t.chance(0.05))),
        dilations=g.full(dilations),
        reference=reference,
    )


@case("Conv2DBackpropFilter")
def filter_gradient(t):
    g, dtype = Geometry(t, explicit=True), t.dtype({"float32", "float64"})
    x = g.tensor(dtype, g.shape(t.choice(1, 3)))
    sizes = (*g.taps, x.shape[-1], t.choice(1, 4))
    output = g.forward("Conv2D", input=x, filter=np.zeros(sizes, x.dtype))
    g.check(
        ["input", "out_backprop"],
        transposed_result=False,
        input=x,
        filter_sizes=np.array(sizes, np.int32),
        out_backprop=g.tensor(dtype, output.shape),
    )


@case("MaxPool", "MaxPoolV2", "AvgPool", "MaxPool3D", "AvgPool3D")
def pooling(t):
    g, dtype = Geometry(t, explicit=t.name == "MaxPool"), t.dtype()
    if t.chance(0.1):
        g.sizes = g.taps
    g.options["ksize"] = g.full(g.taps)
    if t.name == "MaxPoolV2":
        g.options.update({key: np.array(g.options[key], np.int32) for key in ("ksize", "strides")})
    name = t.op.inputs[0].name
    shape = g.shape(t.choice(1, 3))
    g.check([name], **{name: t.tensor(dtype, shape) if "Max" in t.name else g.tensor(dtype, shape)})


@case("MaxPool", trials=10)
def pooling_across_channels(t):
    window = [1, 1, 1, t.integer(2, 3)]
    x = t.tensor(t.dtype({"float64", "int32"}), (*t.shape(3, 3, empty=False), t.choice(4, 6)))
    t.check(input=x, ksize=window, strides=window, padding="VALID")


@case("MaxPoolGrad", "AvgPoolGrad")
def pooling_gradient(t):
    g, dtype = Geometry(t, explicit=False), t.dtype({"float32", "float64"})
    g.options["ksize"] = g.full(g.taps)
    x = t.tensor(dtype, g.shape(t.choice(1, 3))).round()
    pooled = g.forward("MaxPool", input=x)
    gradient = t.tensor(dtype, pooled.shape)
    if t.name == "MaxPoolGrad":
        images = {"orig_input": x, "orig_output": pooled, "grad": gradient}
        g.check(images, **images)
    else:
        shape = np.array(x.shape, np.int32)
        g.check(["grad"], ["orig_input_shape"], orig_input_shape=shape, grad=gradient)
