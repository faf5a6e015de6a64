"""Trains the network of classifier.mlir on generated pictures, and writes its weights there.

python bef_examples/train_classifier.py
asyncrt translate bef_examples/classifier.mlir -o bef_examples/classifier.bef
"""

import re
from pathlib import Path

import numpy as np

from asyncrt import FallbackTensor

FONT = """
### .#. ### ### #.# ### ### ### ### ###
#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#
#.# .#. ### ### ### ### ### ..# ### ###
#.# .#. #.. ..# ..# ..# #.# ..# #.# ..#
### ### ### ### ..# ### ### ..# ### ###
"""
GLYPHS = (
    np.array([pixel == "#" for pixel in FONT if pixel in "#."]).reshape(5, 10, 3).swapaxes(0, 1)
)
HIDDEN = 12


def smudged(random, count):
    """Return `count` pictures with noise in every pixel, and the digits that they show."""
    digits = random.integers(10, size=count)
    pictures = GLYPHS[digits] + random.normal(0, 0.2, (count, 5, 3))
    return pictures.clip(0, 1).astype(np.float32), digits


def train(random, steps=3000, batch=128, rate=0.2):
    """Minimise the cross-entropy by gradient descent, on fresh pictures at each step."""
    w1, b1 = random.normal(0, 0.3, (15, HIDDEN)), np.zeros(HIDDEN)
    w2, b2 = random.normal(0, 0.3, (HIDDEN, 10)), np.zeros(10)
    for _ in range(steps):
        pictures, digits = smudged(random, batch)
        pixels = pictures.reshape(batch, 15)
        hidden = np.maximum(pixels @ w1 + b1, 0)
        scores = hidden @ w2 + b2
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        by_scores = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[digits]) / batch
        by_hidden = by_scores @ w2.T * (hidden > 0)
        w2 -= rate * hidden.T @ by_scores
        b2 -= rate * by_scores.sum(axis=0)
        w1 -= rate * pixels.T @ by_hidden
        b1 -= rate * by_hidden.sum(axis=0)
    return {"w1": w1, "b1": b1, "w2": w2, "b2": b2}


def with_weights(program, weights):
    """Return the text of `program` with each TensorProto replaced by the weight of its name."""

    def replace(found):
        proto = FallbackTensor(weights[found["name"]].astype(np.float32)).to_proto()
        return found["head"] + '"' + "".join(f"\\{byte:02X}" for byte in proto) + '"'

    return re.sub(r'(?P<head>%(?P<name>\w+) = \S+const_tensor_proto )".*"', replace, program)


if __name__ == "__main__":
    path = Path(__file__).with_name("classifier.mlir")
    path.write_text(with_weights(path.read_text(), train(np.random.default_rng(0))))
