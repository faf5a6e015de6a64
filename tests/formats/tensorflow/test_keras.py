"""Models exported from Keras here and now, against TensorFlow's own answers."""

import numpy as np
import pytest

from asyncrt.formats.tensorflow import read_tensorflow
from tests.formats.tensorflow.support import MODELS, assert_matches, load, op_counts, through_bef

# What TensorFlow and Keras warn of is not this project's to fix.
pytestmark = pytest.mark.filterwarnings("ignore:::(keras|tensorflow)")
tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
layers = keras.layers


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def stack(x, *steps):
    for step in steps:
        x = step(x)
    return x


def masked_bidirectional_rnn(x):
    return stack(
        x,
        layers.Embedding(10, 4, mask_zero=True),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
        layers.SimpleRNN(2),
    )


def convolutional_lstm(x):
    return layers.ConvLSTM2D(2, 3, padding="same")(x)


def dilated_causal_convolutions(x):
    for rate in (1, 2):
        convolve = layers.Conv1D(3, 2, padding="causal", dilation_rate=rate)
        x = x + stack(x, convolve, layers.BatchNormalization(), layers.ELU())
    return layers.GlobalMaxPooling1D()(x)


def u_net(x):
    down = stack(x, layers.SeparableConv2D(4, 3, padding="same"), layers.MaxPooling2D())
    up = stack(down, layers.Conv2DTranspose(2, 3, 2, "same"), layers.BatchNormalization())
    return layers.concatenate([x, up, layers.UpSampling2D(interpolation="bilinear")(down)])


def inverted_residual(x):
    y = x
    for layer in (layers.Conv2D(6, 1), layers.DepthwiseConv2D(3, 1, "same", depth_multiplier=2)):
        y = stack(y, layer, layers.BatchNormalization(), layers.ReLU(6))
    return x + stack(y, layers.Conv2D(3, 1, use_bias=False), layers.BatchNormalization())


def additive_attention(x):
    return layers.AdditiveAttention()([layers.Dense(3)(x), x], use_causal_mask=True)


def string_features(x):
    known = stack(x, layers.StringLookup(vocabulary=["a", "b"]), layers.Embedding(3, 2))
    return known + stack(x, layers.Hashing(5), layers.Embedding(5, 2))


ARCHITECTURES = {
    masked_bidirectional_rnn: np.int32([[3, 1, 4, 0], [1, 5, 9, 2], [0, 0, 0, 0]]),
    convolutional_lstm: numbers(2, 3, 4, 4, 2),
    dilated_causal_convolutions: numbers(2, 9, 3),
    u_net: numbers(2, 6, 4, 3),
    inverted_residual: numbers(2, 5, 5, 3),
    additive_attention: numbers(2, 4, 3),
    string_features: np.array([[b"a", b"z"], [b"b", b""]], object),
}


def export(architecture, folder):
    example = ARCHITECTURES[architecture]
    keras.utils.set_random_seed(0)
    x = keras.Input(example.shape[1:], dtype=tf.as_dtype(example.dtype).name, name="x")
    model = keras.Model(x, architecture(x))
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.set_weights(list(np.abs(numbers(4, layer.gamma.shape[0])) + 0.1))
    model.export(str(folder), verbose=False)
    return example


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=lambda build: build.__name__)
async def test_an_exported_model_matches_tensorflow(architecture, tmp_path, monkeypatch):
    x = export(architecture, tmp_path)
    reference = tf.saved_model.load(tmp_path)
    expected = reference.signatures["serving_default"](x=tf.constant(x))
    program = read_tensorflow(tmp_path)
    for tier in ("never", "always"):
        monkeypatch.setenv("ASYNCRT_COMPILE", tier)
        assert_matches(await load(program)["serving_default"](x=x), expected)
    if architecture is inverted_residual:
        assert not op_counts(*program.functions).keys() & {"Mul", "Sub", "Rsqrt"}


async def test_the_fallback_runs_ops_that_have_no_kernel(tmp_path):
    stored = through_bef(read_tensorflow(MODELS / "service"), tmp_path)
    result = await load(stored, fallback="tensorflow")["rare"](x=3.0)
    assert_matches(result, {"y": tf.math.zeta(3.0, 1.0) + tf.math.digamma(3.0)})


async def test_ops_keep_their_outputs_and_defaults_in_a_file_made_without_the_fallback(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([3, 3])])
    def decompose(x):
        s, _, v = tf.raw_ops.Svd(input=x)
        # The file leaves out this op's `out_type`, which is the default.
        return {"y": tf.abs(v) * s, "rank": tf.raw_ops.LowerBound(sorted_inputs=x * 0, values=x)}

    module = tf.Module()
    module.decompose = decompose
    tf.saved_model.save(module, tmp_path, decompose)
    model = load(through_bef(read_tensorflow(tmp_path), tmp_path), fallback="tensorflow")
    assert_matches(await model["serving_default"](x=numbers(3, 3)), decompose(numbers(3, 3)))


async def test_a_training_step_differentiates_through_branches_and_loops(tmp_path):
    module = tf.Module()
    module.w = tf.Variable(numbers(3))

    def step(state, row):
        mixed = state * module.w + row
        return tf.cond(row[0] > 0, lambda: tf.sin(mixed * mixed), lambda: tf.tanh(mixed) * state)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.scan(step, x) ** 2)
        return {"w": module.w.assign_sub(0.001 * tape.gradient(loss, module.w))}

    tf.saved_model.save(module, tmp_path, train)
    served = load(tmp_path)["serving_default"]
    for _ in range(60):  # It is compiled on the way.
        assert_matches(await served(x=numbers(5, 3)), train(numbers(5, 3)))
