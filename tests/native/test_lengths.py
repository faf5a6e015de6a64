"""A model that is called with many lengths, whose code comes to share its kernels among them."""

import random

import numpy as np
import pytest

from asyncrt.native.executable import Kernels
from tests.native.support import Compiled, Writer, numbers, program, recurrence, targets


def attention():
    """Its sums run over the length in three ways: across vectors, along them and for a mean."""
    w = Writer(1)
    keys = w.op("MatMul", 0, numbers(24, 24) / 4)
    weights = w.op("Softmax", w.op("MatMul", 0, keys, transpose_b=True))
    mixed = w.op("Tanh", w.op("MatMul", weights, 0))
    return program(w.function(mixed, w.op("Mean", mixed, np.int32(0))))


@pytest.mark.parametrize("narrow", [False, True])
def test_attention_is_right_at_each_length_and_needs_ever_fewer_new_kernels(narrow):
    source, kernels, compiled, counts = attention(), Kernels(), [], []
    for length in random.Random(0).sample(range(1, 200), 40):
        x = numbers(length, 24)
        compiled.append(Compiled(source, [x], targets()[narrow], kernels))
        compiled[-1].check(x, helpers=1)
        counts.append(len(kernels.compiled))
    assert (counts[-1] - counts[-11]) / 10 < counts[0] / 3


def test_a_recurrent_layer_keeps_to_its_own_length_in_kernels_that_it_shares():
    kernels, compiled, counts, state = Kernels(), [], [], numbers(1, 20)
    for steps in (40, 52, 64, 44, 60):
        x, count = numbers(steps, 1, 3), np.array(steps, np.int32)
        compiled.append(Compiled(recurrence(steps), [x, count, state], kernels=kernels))
        compiled[-1].check(x, count, state, tolerance=1e-3)
        assert compiled[-1].native(x, np.array(steps + 1, np.int32), state) is None
        counts.append(len(kernels.compiled))
    assert counts[-1] - counts[-2] < counts[1] - counts[0]
