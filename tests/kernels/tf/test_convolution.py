"""Convolution and pooling against their definitions, without TensorFlow."""

import tracemalloc

import numpy as np
import pytest

from tests.kernels.tf.direct import run_op


def random(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def by_definition(x, weights, stride=1, dilation=1):
    """A VALID convolution, with a stride and a dilation along the width."""
    height, width = weights.shape[0], (weights.shape[1] - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, (height, width), (1, 2))
    return np.einsum("nhwcij,ijcm->nhwm", windows[:, :, ::stride, :, :, ::dilation], weights)


def convolve(x, weights, stride=1, dilation=1, op="Conv2D"):
    strides, dilations = [1, 1, stride, 1], [1, 1, dilation, 1]
    return run_op(
        op, input=x, filter=weights, strides=strides, dilations=dilations, padding="VALID"
    )


@pytest.mark.parametrize(
    ("shape", "filter_shape", "stride", "dilation"),
    [
        ((2, 5, 6, 3), (2, 3, 3, 4), 1, 1),
        ((1, 1, 9001, 1), (1, 128, 1, 1), 2, 1),
        ((2, 40, 203, 8), (3, 21, 8, 2), 1, 1),
        ((1, 30, 301, 2), (3, 9, 2, 1), 3, 2),
        ((3, 30, 30, 32), (3, 3, 32, 40), 1, 1),
        ((70, 6, 6, 32), (3, 3, 32, 40), 1, 1),
    ],
    ids=["small", "long filter", "few outputs", "dilated", "rows at a time", "images at a time"],
)
def test_each_way_to_convolve_gives_the_definition(shape, filter_shape, stride, dilation):
    x, weights = random(*shape), random(*filter_shape)
    expected = by_definition(x, weights, stride, dilation)
    np.testing.assert_allclose(convolve(x, weights, stride, dilation), expected, atol=1e-4)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(value):
    x, weights = random(1, 1, 9001, 1), random(1, 128, 1, 1)
    x[0, 0, 5000] = value
    spoiled = np.flatnonzero(~np.isfinite(convolve(x, weights)))
    assert spoiled.tolist() == list(range(5000 - 127, 5001))


def test_scratch_memory_does_not_grow_with_the_filter():
    x, weights = random(1, 200, 200, 8), random(9, 9, 8, 16)
    tracemalloc.start()
    try:
        convolve(x, weights)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * x.nbytes  # all the windows at once would take 75 times


@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_filters_see_one_channel_each(stride):
    x, weights = random(2, 6, 7, 3), random(2, 3, 3, 2)
    channels = [by_definition(x[..., [c]], weights[:, :, [c]], stride) for c in range(3)]
    result = convolve(x, weights, stride, op="DepthwiseConv2dNative")
    np.testing.assert_allclose(result, np.concatenate(channels, -1), atol=1e-5)


@pytest.mark.parametrize("groups", [1, 2])
def test_the_gradients_are_the_adjoints_of_the_convolution(groups):
    x, weights = random(2, 7, 8, 4), random(3, 2, 4 // groups, 6)
    options = {"strides": [1, 2, 3, 1], "dilations": [1, 1, 2, 1], "padding": "SAME"}
    y = run_op("Conv2D", input=x, filter=weights, **options)
    options["out_backprop"] = dy = random(*y.shape)
    dx = run_op("Conv2DBackpropInput", input_sizes=np.int32(x.shape), filter=weights, **options)
    dw = run_op("Conv2DBackpropFilter", input=x, filter_sizes=np.int32(weights.shape), **options)
    assert [np.vdot(x, dx), np.vdot(weights, dw)] == pytest.approx([np.vdot(y, dy)] * 2, abs=1e-3)


@pytest.mark.parametrize(("op", "expected"), [("MaxPool", [-1, -3]), ("AvgPool", [-1.5, -3])])
def test_pooling_leaves_the_padding_out(op, expected):
    x = np.float32([-1, -2, -3]).reshape(1, 1, 3, 1)
    operand = {"input" if op == "MaxPool" else "value": x}
    pooled = run_op(op, **operand, ksize=[1, 1, 2, 1], strides=[1, 1, 2, 1], padding="SAME")
    assert pooled.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"strides": [2, 1, 1, 1]}, "strides is not supported on the batch"),
        ({"strides": [1, 0, 1, 1]}, "strides must cover 4 axes"),
        ({"dilations": [1, 1]}, "dilations must cover 4 axes"),
        ({"data_format": "NCHW_VECT_C"}, "data_format"),
        ({"padding": "FULL"}, "padding"),
        ({"padding": "EXPLICIT"}, "explicit_paddings must cover"),
        ({"explicit_paddings": [0] * 8}, "explicit_paddings must be empty"),
    ],
)
def test_attributes_that_cannot_be_honoured_are_refused(attributes, message):
    attributes = {"strides": [1, 1, 1, 1], "padding": "SAME", **attributes}
    with pytest.raises(ValueError, match=message):
        run_op("Conv2D", input=random(1, 4, 4, 1), filter=random(2, 2, 1, 1), **attributes)
