import numpy as np

from asyncrt.registry import dtypes
from tests.tf_ops.harness import case

FLOAT32 = dtypes.BY_NAME["float32"]


def images(t):
    return t.tensor(
        t.dtype(), (t.integer(1, 2), t.integer(1, 12), t.integer(1, 12), t.integer(1, 3))
    )


def size(t):
    return np.array([t.integer(0, 20), t.integer(1, 20)], np.int32)


@case("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", trials=60)
def resize(t):
    corners, centres = t.choice(*[(False, False), (True, False), (False, True)] * 4, (True, True))
    t.check(images=images(t), size=size(t), align_corners=corners, half_pixel_centers=centres)


@case("CropAndResize")
def crop_and_resize(t):
    image, count = images(t), t.integer(0, 4)
    t.check(
        image=image,
        boxes=t.tensor(FLOAT32, (count, 4), low=-0.2, high=1.2),
        box_ind=t.rng.integers(-t.chance(0.1), len(image) + t.chance(0.1), count, np.int32),
        crop_size=size(t),
        method=t.choice("bilinear", "nearest"),
        extrapolation_value=t.choice(0.0, -7.5),
    )


@case("NonMaxSuppressionV3", "NonMaxSuppressionV4", "NonMaxSuppressionV5")
def suppression(t):
    count, options = t.integer(0, 25), {}
    if not t.name.endswith("V3"):
        options["pad_to_max_output_size"] = t.chance()
    if t.name.endswith("V5"):
        options["soft_nms_sigma"] = np.float32(t.choice(0, 0.5))
    t.check(
        boxes=t.tensor(FLOAT32, (count, 4)).round(t.choice(0, 3)),
        scores=t.tensor(FLOAT32, [count + t.chance(0.05)], low=0).round(t.choice(0, 3)),
        max_output_size=np.int32(t.integer(0, 20)),
        iou_threshold=np.float32(t.choice(0, 0.1, 0.25, 0.5, 1, 1.5)),
        score_threshold=np.float32(t.choice(-np.inf, 0, 2)),
        **options,
    )


@case("ExtractImagePatches")
def patches(t):
    def steps(most):
        return [1, t.integer(1, most), t.integer(1, most), 1]

    padding = t.choice("SAME", "VALID")
    t.check(images=images(t), ksizes=steps(3), strides=steps(3), rates=steps(2), padding=padding)
