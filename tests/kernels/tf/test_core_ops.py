"""Where TensorFlow's ops differ from NumPy's habits. These need no TensorFlow."""

import math

import numpy as np
import pytest

from asyncrt.registry import dtypes
from tests.kernels.tf.direct import run_op

f32, i32, i8 = np.float32, np.int32, np.int8
GRID = i32([[1, 2, 3], [4, 5, 6]])
WORDS = np.array([b"a", b"b"], object)
ZERO, ONE = i32(0), i32(1)

ANSWERS = [
    ("Div", {"x": i32([-7, 7]), "y": i32(2)}, i32([-3, 3])),
    ("FloorDiv", {"x": f32(1), "y": f32(0.1)}, f32(10)),
    ("FloorMod", {"x": i32(-7), "y": i32(2)}, ONE),
    ("Mod", {"x": i32(-7), "y": i32(2)}, i32(-1)),
    ("DivNoNan", {"x": f32([1, 1]), "y": f32([0, 2])}, f32([0, 0.5])),
    ("MulNoNan", {"x": f32(np.inf), "y": f32(0)}, f32(0)),
    ("Round", {"x": f32([0.5, 1.5, 2.5])}, f32([0, 2, 2])),
    ("Sigmoid", {"x": f32([-200, 0, 200])}, f32([0, 0.5, 1])),
    ("LeftShift", {"x": i8([1, 1]), "y": i8([-1, 20])}, i8([1, -128])),
    ("Add", {"x": WORDS[0, ...], "y": WORDS[1, ...]}, np.array(b"ab", object)),
    ("Equal", {"x": i32([1, 2]), "y": i32([1, 2, 3]), "incompatible_shape_error": False}, False),
    (
        "Select",
        {"condition": np.array([True, False]), "t": GRID, "e": -GRID},
        GRID * i32([[1], [-1]]),
    ),
    ("Cast", {"x": f32([-1.9, 1.9]), "DstT": dtypes.BY_NAME["int32"]}, i32([-1, 1])),
    ("Bitcast", {"input": f32(1), "type": dtypes.BY_NAME["uint16"]}, np.uint16([0, 0x3F80])),
    ("Bucketize", {"input": f32([0, 1, 5]), "boundaries": [1.0, 2.0]}, i32([0, 1, 2])),
    ("Sum", {"input": i8([100, 100]), "reduction_indices": ZERO}, i8(-56)),
    ("Sum", {"input": GRID, "reduction_indices": i32([])}, GRID),
    ("Mean", {"input": i32([-1, -2]), "reduction_indices": ZERO}, i32(-1)),
    ("Mean", {"input": f32(GRID), "reduction_indices": ONE, "keep_dims": True}, f32([[2], [5]])),
    ("Max", {"input": f32([]), "reduction_indices": ZERO}, f32(-np.inf)),
    ("ArgMax", {"input": f32([1, np.nan, 2]), "dimension": ZERO}, np.int64(2)),
    ("Cumsum", {"x": GRID[0], "axis": ZERO, "exclusive": True, "reverse": True}, i32([5, 3, 0])),
    ("TopKV2", {"input": i32([1, 3, 3, 2]), "k": i32(2)}, [i32([3, 3]), i32([1, 2])]),
    ("Unique", {"x": i32([3, 1, 3])}, [i32([3, 1]), i32([0, 1, 0])]),
    ("SegmentSum", {"data": GRID[0], "segment_ids": i32([0, 2, 2])}, i32([1, 0, 5])),
    (
        "UnsortedSegmentSum",
        {"data": GRID[0], "segment_ids": i32([0, -1, 0]), "num_segments": ONE},
        i32([4]),
    ),
    ("Shape", {"input": GRID}, i32([2, 3])),
    (
        "Reshape",
        {"tensor": np.zeros((0, 6), f32), "shape": i32([0, -1, 2])},
        np.zeros((0, 3, 2), f32),
    ),
    ("Pack", {"values": [WORDS[0, ...], WORDS[1, ...]]}, WORDS),
    ("Unpack", {"value": WORDS, "num": 2}, [WORDS[0, ...], WORDS[1, ...]]),
    (
        "SplitV",
        {"value": GRID[0], "size_splits": i32([-1, 1]), "split_dim": ZERO, "num_split": 2},
        [i32([1, 2]), i32([3])],
    ),
    (
        "StridedSlice",
        {
            "input": GRID,
            "begin": i32([-1, 0]),
            "end": i32([0, 0]),
            "strides": i32([1, -1]),
            "shrink_axis_mask": 1,
            "begin_mask": 2,
            "end_mask": 2,
        },
        i32([6, 5, 4]),
    ),
    (
        "MirrorPad",
        {"input": GRID[0], "paddings": i32([[2, 1]]), "mode": "REFLECT"},
        i32([3, 2, 1, 2, 3, 2]),
    ),
    ("Range", {"start": f32(1), "limit": f32(0), "delta": f32(-0.5)}, f32([1, 0.5])),
    (
        "OneHot",
        {"indices": i32([-1, 1]), "depth": i32(2), "on_value": ONE, "off_value": ZERO},
        i32([[0, 0], [0, 1]]),
    ),
    (
        "GatherV2",
        {"params": GRID, "indices": i32([2, 0]), "axis": ONE, "batch_dims": 1},
        i32([3, 4]),
    ),
    ("GatherV2", {"params": WORDS, "indices": ONE, "axis": ZERO}, WORDS[1, ...]),
    (
        "ScatterNd",
        {"indices": i32([[1], [1]]), "updates": i32([2, 3]), "shape": i32([2])},
        i32([0, 5]),
    ),
    (
        "MatrixBandPart",
        {"input": GRID, "num_lower": ZERO, "num_upper": ONE},
        i32([[1, 2, 0], [0, 5, 6]]),
    ),
    (
        "DepthToSpace",
        {"input": i32([[[[1, 2, 3, 4]]]]), "block_size": 2},
        i32([[[[1], [2]], [[3], [4]]]]),
    ),
]

FAILURES = [
    ("FloorMod", {"x": ONE, "y": ZERO}, "Integer division by zero"),
    (
        "GatherV2",
        {"params": GRID, "indices": i32([0, -1]), "axis": ZERO},
        r"indices\[1\] = -1 is not in \[0, 2\)",
    ),
    ("GatherNd", {"params": GRID, "indices": i32([[0, -1]])}, r"\[0, -1\] does not index into"),
    ("Slice", {"input": GRID[0], "begin": i32([2]), "size": i32([2])}, "does not fit"),
    ("Split", {"split_dim": ONE, "value": GRID, "num_split": 2}, "equal parts"),
    ("AddN", {"inputs": [GRID, GRID[0]]}, "same shape"),
    ("SegmentSum", {"data": GRID, "segment_ids": i32([1, 0])}, "increasing"),
    ("Range", {"start": ZERO, "limit": ONE, "delta": ZERO}, "do not lead"),
    ("EnsureShape", {"input": GRID, "shape": (-1, 2)}, "not compatible"),
    ("CheckNumerics", {"tensor": f32([np.nan]), "message": "loss"}, "loss : Tensor had NaN"),
    ("Assert", {"condition": np.False_, "data": [WORDS, GRID]}, r"\[a b\] \[\[1 2 3\]\.\.\.\]"),
    ("PrintV2", {"input": WORDS[0, ...], "output_stream": "file://log"}, "not supported"),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), ANSWERS, ids=[a[0] for a in ANSWERS])
def test_op_gives_tensorflows_answer(name, arguments, expected):
    results = run_op(name, **arguments)
    pairs = zip(results, expected, strict=True) if type(expected) is list else [(results, expected)]
    for result, wanted in pairs:
        np.testing.assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize(("name", "arguments", "message"), FAILURES, ids=[f[0] for f in FAILURES])
def test_op_fails_with_the_reason(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        run_op(name, **arguments)


@pytest.mark.parametrize(
    ("name", "exact", "tolerance"), [("Erf", math.erf, 5e-7), ("Erfc", math.erfc, 2e-5)]
)
def test_error_function_is_accurate_in_float32(name, exact, tolerance):
    x = f32([*np.linspace(-9, 9, 20001), 1e-20, -1e30, 1e30, np.inf, -np.inf, np.nan])
    np.testing.assert_allclose(run_op(name, x=x), list(map(exact, x.tolist())), tolerance)


def test_print_goes_to_its_stream(capsys):
    run_op("PrintV2", input=WORDS[0, ...], output_stream="stdout", end="!")
    assert capsys.readouterr() == ("a!", "")
