import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case

FLOAT32 = dtypes.BY_NAME["float32"]
RANGES = [(-6.0, 6.0), (0.0, 6.0), (-1.0, 1.0), (0.3, 2.7), (-3.1, -0.4), (-0.1, 63.65), (0.0, 0.0)]


def exactly(ours, theirs):
    np.testing.assert_array_equal(ours, theirs)


@case(*(f"FakeQuantWithMinMax{kind}" for kind in ("Args", "Vars", "VarsPerChannel")), trials=60)
def fake_quant(t):
    per_channel = t.name.endswith("Channel")
    x = t.tensor(FLOAT32, (*t.shape(0, 3), 40)[t.choice(0, 0, 5) * (not per_channel) :])
    low, high = t.choice(*RANGES)
    if per_channel:
        low, high = np.float32([t.choice(*RANGES) for _ in range(40 + t.chance(0.1))]).T
    elif t.name.endswith("Vars"):
        low, high = np.float32(low), np.float32(high)
    t.check(
        inputs=np.array(x.round(t.choice(1, 7))),
        min=low,
        max=high,
        num_bits=t.choice(1, 2, 4, 8, 8, 8, 16),
        narrow_range=t.chance(),
        compare=exactly,
    )


@case(*(f"QuantizeAndDequantizeV{version}" for version in (2, 3, 4)), trials=60)
def quantize_and_dequantize(t):
    dtype = t.dtype()
    x = t.tensor(dtype, t.shape(1, 3, empty=False)).round(t.choice(1, 7))
    axis = t.integer(-1, x.ndim - 1)
    ranges = [t.choice(*RANGES) for _ in range(x.shape[axis])]
    low, high = np.array(ranges[0] if axis == -1 else ranges, dtype.numpy).T
    bits = t.choice(2, 4, 8, 8, 16)
    if t.name.endswith("V3"):
        options = {"num_bits": np.int32(bits)}
    else:
        options = {"num_bits": bits, "round_mode": t.choice("HALF_TO_EVEN", "HALF_UP")}
    flags = {name: t.chance() for name in ("signed_input", "range_given", "narrow_range")}
    if axis != -1 and not t.name.endswith("V3"):
        flags["range_given"] = False  # TensorFlow refuses every range here, against its own docs.
    t.check(input=x, input_min=low, input_max=high, axis=axis, **flags, **options)
