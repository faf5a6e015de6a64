import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case

FLOAT32 = dtypes.BY_NAME["float32"]


def small_or_large(t, min_rank=0):
    """Large tensors take other paths."""
    return t.shape(min_rank) if t.chance(0.8) else (2, 30, 25, t.choice(1, 3, 40, 70))


@case("Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign", trials=25)
def activation(t):
    high = t.choice(8, 100)
    t.check(features=t.tensor(t.dtype(), small_or_large(t), low=-high, high=high))


@case("LeakyRelu")
def leaky_relu(t):
    alpha = t.choice(0.25, 0.0, 1.0, 1.5, -0.5)
    t.check(features=t.tensor(t.dtype(), small_or_large(t)), alpha=alpha)


@case("Softmax", "LogSoftmax")
def softmax(t):
    dtype = t.dtype()
    high = t.choice(3, 200) if dtype.size > 2 else 3
    t.check(logits=t.tensor(dtype, small_or_large(t), low=-high, high=high))


@case("BiasAdd")
def bias_add(t):
    dtype, shape, data_format = t.dtype(), small_or_large(t, 1), t.choice("NHWC", "NCHW")
    channels = shape[-1] if data_format == "NHWC" else shape[:2][-1]
    bias = t.tensor(dtype, [channels + t.chance(0.1)])
    t.check(value=t.tensor(dtype, shape), bias=bias, data_format=data_format)


@case("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(t):
    formats = ["NHWC", "NCHW", *(["NDHWC", "NCDHW"] if t.name.endswith("V3") else [])]
    data_format, training = t.choice(*formats), t.chance()
    shape = t.shape(len(data_format), len(data_format), empty=False)
    if len(shape) == 4 and t.chance(0.2):
        shape = (2, 30, 25, 3)
    channels = [shape[data_format.index("C")]]
    weight = t.choice(1.0, 0.25)
    tracked = [0] if training and weight == 1 and t.chance() else channels

    def without_scratch_space(**arguments):
        """TensorFlow leaves the outputs that no gradient will need uninitialised."""
        results = list(getattr(t.tf.raw_ops, t.name)(**arguments))
        saved = results[3:5] if training else results[1:3]
        return results[:3] + saved + [np.zeros((), np.float32)] * len(results[5:])

    t.check(
        x=t.tensor(FLOAT32 if t.name == "FusedBatchNorm" else t.dtype(), shape),
        scale=t.tensor(FLOAT32, [channels[0] + t.chance(0.05)], low=-1, high=1),
        offset=t.tensor(FLOAT32, channels),
        mean=t.tensor(FLOAT32, tracked),
        variance=t.tensor(FLOAT32, tracked, low=0.5),
        epsilon=t.choice(0.001, 0.5),
        exponential_avg_factor=weight,
        data_format=data_format,
        is_training=training,
        reference=without_scratch_space,
        tolerance=1e-4,
    )


@case("LRN")
def local_response_normalization(t):
    t.check(
        input=t.tensor(t.dtype({"float32", "float16"}), (*t.shape(3, 3, empty=False), 7)),
        depth_radius=t.integer(0, 8),
        bias=t.choice(1.0, 2.0),
        alpha=t.choice(1.0, 0.125),
        beta=t.choice(0.5, 0.75, 1.0),
        tolerance=1e-4,
    )
