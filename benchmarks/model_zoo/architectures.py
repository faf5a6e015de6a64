"""The models, in Keras, with seeded random weights. Each takes and gives a dict of tensors."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

Tensor = Any
VOCABULARY = 1000  # Every integer input is an id below this.


def _stack(x: Tensor, *steps: Callable[[Tensor], Tensor]) -> Tensor:
    for step in steps:
        x = step(x)
    return x


def _dense(x: Tensor, *widths: int, last: str | None = None) -> Tensor:
    hidden = [layers.Dense(width, "relu") for width in widths[:-1]]
    return _stack(x, *hidden, layers.Dense(widths[-1], last))


def _model(inputs: list[Tensor], **outputs: Tensor) -> keras.Model:
    return keras.Model({tensor.name: tensor for tensor in inputs}, outputs)


def mlp() -> keras.Model:
    x = keras.Input((64,), name="x")
    return _model([x], y=_dense(x, 128, 64, 10, last="softmax"))


def cross_network() -> keras.Model:
    """A deep and cross network, over 13 numbers and 8 categories."""
    numbers, ids = keras.Input((13,), name="numbers"), keras.Input((8,), dtype="int32", name="ids")
    embedded = _stack(ids, layers.Embedding(VOCABULARY, 8), layers.Flatten())
    crossed = first = layers.concatenate([numbers, embedded])
    for _ in range(3):
        crossed = first * layers.Dense(first.shape[-1])(crossed) + crossed
    joined = layers.concatenate([crossed, _dense(first, 64, 32, last="relu")])
    return _model([numbers, ids], y=_dense(joined, 1, last="sigmoid"))


def gru_and_lstm() -> keras.Model:
    x = keras.Input((20, 16), name="x")
    recurrent = layers.GRU(32, return_sequences=True, name="gru"), layers.LSTM(32, name="lstm")
    return _model([x], y=_stack(x, *recurrent, layers.Dense(4, name="head")))


def _transformer(tokens: int, vocabulary: int, depth: int, width: int, heads: int) -> keras.Model:
    """An encoder laid out as BERT is, which gives the mean of its tokens' vectors."""
    ids = keras.Input((tokens,), dtype="int32", name="ids")
    positions = np.random.default_rng(0).normal(0, 0.05, (1, tokens, width)).astype(np.float32)
    x = layers.Embedding(vocabulary, width, name="words")(ids) + positions
    for block in range(depth):
        attend = layers.MultiHeadAttention(heads, width // heads, name=f"attention{block}")
        x = layers.LayerNormalization(name=f"first_norm{block}")(x + attend(x, x))
        widened = layers.Dense(4 * width, "gelu", name=f"widen{block}")(x)
        narrowed = layers.Dense(width, name=f"narrow{block}")(widened)
        x = layers.LayerNormalization(name=f"second_norm{block}")(x + narrowed)
    model = _model([ids], y=layers.GlobalAveragePooling1D()(x))
    model.positions, model.depth = positions, depth
    return model


def attention() -> keras.Model:
    return _transformer(tokens=16, vocabulary=VOCABULARY, depth=1, width=32, heads=4)


def cnn() -> keras.Model:
    image = keras.Input((28, 28, 1), name="image")
    x = image
    for filters in (8, 16):
        x = _stack(x, layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D())
    return _model([image], y=_dense(layers.Flatten()(x), 32, 10, last="softmax"))


def two_towers() -> keras.Model:
    """Scores 20 items for a user, and gives the best five scores."""
    user, context = keras.Input((), dtype="int32", name="user"), keras.Input((16,), name="context")
    items = keras.Input((20,), dtype="int32", name="items")
    query = _dense(layers.concatenate([layers.Embedding(VOCABULARY, 32)(user), context]), 64, 32)
    candidates = _dense(layers.Embedding(VOCABULARY, 32)(items), 64, 32)
    scores = layers.Dot((1, 2), normalize=True)([query, candidates])
    return _model([user, context, items], y=ops.top_k(scores, 5)[0])


def _classifier(application: Callable[..., keras.Model]) -> keras.Model:
    image = keras.Input((224, 224, 3), name="image")
    return _model([image], y=application(weights=None, input_tensor=image).output)


def mobilenet_v2() -> keras.Model:
    return _classifier(keras.applications.MobileNetV2)


def encoder() -> keras.Model:
    """It has the sizes of MiniLM-L6."""
    return _transformer(tokens=128, vocabulary=30522, depth=6, width=384, heads=12)


def resnet50() -> keras.Model:
    return _classifier(keras.applications.ResNet50)


def random_inputs(model: keras.Model, batch: int, seed: int = 0) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    return {
        name: random.integers(VOCABULARY, size=(batch, *x.shape[1:]), dtype=np.int32)
        if x.dtype == "int32"
        else random.standard_normal((batch, *x.shape[1:]), np.float32)
        for name, x in model.input.items()
    }


def build(name: str) -> keras.Model:
    """Build a model whose weights are spread as a trained one's are.

    Keras starts biases at zero, which a converter would drop. It also starts batch normalisation
    with statistics under which a deep network's activations vanish, so that any answer would match.
    """
    keras.utils.set_random_seed(0)
    model = globals()[name]()
    random = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign_add(random.normal(0, 0.1, weight.shape).astype(np.float32))
    if normalisations := [x for x in model.layers if isinstance(x, layers.BatchNormalization)]:
        for layer in normalisations:
            layer.momentum = 0.0
        model(random_inputs(model, batch=4, seed=1), training=True)
    return model
