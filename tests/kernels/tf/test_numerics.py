"""Products, transforms, layers, images and training ops on known answers, without TensorFlow."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from asyncrt.registry import dtypes
from tests.kernels.tf.direct import run_op

FLOAT32 = dtypes.BY_NAME["float32"]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_mat_mul_transposes_and_names_shapes_that_do_not_fit():
    a = counting(2, 3)
    assert run_op("MatMul", a=a, b=a, transpose_b=True).tolist() == [[5, 14], [14, 50]]
    with pytest.raises(ValueError, match=r"In\[0\]: \[2, 3\], In\[1\]: \[2, 3\]"):
        run_op("MatMul", a=a, b=a)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 5)]),
        ("aecd,abcd->acbe", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk->...ik", [(3, 1, 2, 4), (5, 4, 2)]),
        ("iij,k->k", [(3, 3, 2), (4,)]),
        ("ij->ji", [(2, 3)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    inputs = [counting(*shape) for shape in shapes]
    result = run_op("Einsum", inputs=inputs, equation=equation)
    np.testing.assert_array_equal(result, np.einsum(equation, *inputs), strict=True)


def test_real_transforms_stay_in_single_precision_and_invert_each_other():
    signal, length = counting(2, 8), np.int32([8])
    spectrum = run_op("RFFT", input=signal, fft_length=length)
    assert (spectrum.dtype, spectrum[0, 0]) == (np.complex64, 28)
    restored = run_op("IRFFT", input=spectrum, fft_length=length)
    np.testing.assert_allclose(restored, signal, atol=1e-5, strict=True)


@pytest.mark.parametrize("rows", [1, 2000])
def test_softmax_does_not_overflow(rows):
    logits = np.tile(np.float32([1000, 1000, -np.inf]), (rows, 1))
    assert run_op("Softmax", logits=logits).tolist() == [[0.5, 0.5, 0]] * rows


@pytest.mark.parametrize("rows", [1, 2000])
@pytest.mark.parametrize(("op", "top"), [("Relu", np.inf), ("Relu6", 6)])
def test_rectifiers_keep_nan(op, top, rows):
    features = np.tile(np.float32([-1, 2, np.inf, np.nan]), (rows, 1))
    np.testing.assert_array_equal(run_op(op, features=features), [[0, 2, top, np.nan]] * rows)


def test_batch_norm_in_training_uses_the_batch_s_statistics():
    one, none = np.float32([1]), np.float32([])
    x = np.float32([1, 5]).reshape(2, 1, 1, 1)
    y, mean, variance, *_ = run_op(
        "FusedBatchNormV3", x=x, scale=one, offset=one, mean=none, variance=none, epsilon=0.0
    )
    assert (y.ravel().tolist(), mean.item(), variance.item()) == ([0, 2], 3, 8)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 6, 12, 12]),
        ({"align_corners": True}, [0, 4, 8, 12]),
        ({"half_pixel_centers": True}, [0, 3, 9, 12]),
    ],
)
def test_resizing_places_pixels_as_its_attributes_say(options, expected):
    image = np.uint8([0, 12]).reshape(1, 1, 2, 1)
    resized = run_op("ResizeBilinear", images=image, size=np.int32([1, 4]), **options)
    assert resized.ravel().tolist() == pytest.approx(expected)


def test_suppression_drops_boxes_that_overlap_a_better_one():
    picked = run_op(
        "NonMaxSuppressionV3",
        boxes=np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [5, 5, 4, 4]]),
        scores=np.float32([0.8, 0.9, 0.3]),
        max_output_size=np.int32(3),
        iou_threshold=np.float32(0.5),
        score_threshold=np.float32(0),
    )
    assert picked.tolist() == [1, 2]


def test_random_tensors_repeat_only_with_a_seed():
    def draw(seed):
        return run_op("RandomStandardNormal", shape=np.int32([9999]), dtype=FLOAT32, seed=seed)

    assert (draw(7) == draw(7)).all()
    assert (draw(0) != draw(0)).any()
    assert (draw(7).mean(), draw(7).std()) == pytest.approx((0, 1), abs=0.05)


def test_a_label_out_of_range_fails_and_does_not_wrap():
    with pytest.raises(ValueError, match=r"labels\[0\] = -1 is not in \[0, 3\)"):
        run_op(
            "SparseSoftmaxCrossEntropyWithLogits", features=counting(1, 3), labels=np.int32([-1])
        )


def test_concurrent_optimiser_steps_lose_no_update():
    var, accum = (run_op("VarHandleOp", dtype=FLOAT32, shared_name=name) for name in "va")
    ones = np.ones(50_000, np.float32)
    for handle in (var, accum):
        run_op("AssignVariableOp", resource=handle, value=0 * ones)

    def step(_):
        one = np.float32(1)
        run_op("ResourceApplyKerasMomentum", var=var, accum=accum, lr=one, grad=ones, momentum=one)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, range(100)))
    assert (run_op("ReadVariableOp", resource=var, dtype=FLOAT32) == -5050).all()


@pytest.mark.parametrize("name", ["SqrtGrad", "RsqrtGrad", "ReciprocalGrad"])
def test_a_masked_gradient_stays_zero(name):
    y = np.float32([0, np.inf, np.nan])
    assert run_op(name, y=y, dy=np.zeros_like(y)).tolist() == [0, 0, 0]


def test_a_guard_on_zero_takes_a_denormal_for_zero():
    y = np.float32([1e-40, -1e-45, 2e-38])
    assert run_op("DivNoNan", x=y, y=y).tolist() == [0, 0, 1]
    assert run_op("DivNoNan", x=np.float16(1e-7), y=np.float16(1e-7)) == 1
