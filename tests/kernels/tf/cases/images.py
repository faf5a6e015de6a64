import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case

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


@case(*(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")))
def suppression(t):
    count, iou = t.integer(0, 25), t.choice(0.0, 0.1, 0.25, 0.5, 1.0, 1.5)
    options = {"iou_threshold": np.float32(iou) if t.name[-1].isdigit() else iou}
    if t.name.endswith(("V3", "V4", "V5")):
        options["score_threshold"] = np.float32(t.choice(-np.inf, 0, 2))
    if t.name.endswith(("V4", "V5")):
        options["pad_to_max_output_size"] = t.chance()
    if t.name.endswith("V5"):
        options["soft_nms_sigma"] = np.float32(t.choice(0, 0.5))
    t.check(
        boxes=t.tensor(FLOAT32, (count, 4)).round(t.choice(0, 3)),
        scores=t.tensor(FLOAT32, [count + t.chance(0.05)], low=0).round(t.choice(0, 3)),
        max_output_size=np.int32(t.integer(0, 20)),
        **options,
    )


@case("ExtractImagePatches")
def patches(t):
    def steps(most):
        return [1, t.integer(1, most), t.integer(1, most), 1]

    padding = t.choice("SAME", "VALID")
    t.check(images=images(t), ksizes=steps(3), strides=steps(3), rates=steps(2), padding=padding)


@case("NonMaxSuppressionWithOverlaps")
def suppression_with_overlaps(t):
    count = t.integer(0, 12)
    t.check(
        overlaps=t.tensor(FLOAT32, (count, count + t.chance(0.05)), low=0, high=1),
        scores=t.tensor(FLOAT32, [count]),
        max_output_size=np.int32(t.integer(0, 8)),
        overlap_threshold=np.float32(t.choice(0.3, 0.8, 2)),
        score_threshold=np.float32(t.choice(-np.inf, 0)),
    )


@case("CombinedNonMaxSuppression", trials=60)
def combined_suppression(t):
    """Scores are distinct and above -1, as TensorFlow's order is not defined otherwise."""
    batch, count, classes = t.integer(1, 3), t.choice(0, 1, 5, 60), t.integer(1, 4)
    sets = t.choice(1, classes, classes + t.chance(0.1))
    t.check(
        boxes=t.tensor(FLOAT32, (batch, count, sets, 4), low=-0.2, high=1.2),
        scores=t.tensor(FLOAT32, (batch, count, classes), low=-0.5, high=1),
        max_output_size_per_class=np.int32(t.integer(0, 12)),
        max_total_size=np.int32(t.integer(0, 15)),
        iou_threshold=np.float32(t.choice(0, 0.05, 0.2, 0.5, 1, 1 + t.chance(0.3))),
        score_threshold=np.float32(t.choice(-np.inf, 0, 0.8)),
        pad_per_class=t.chance(),
        clip_boxes=t.chance(),
    )


@case("ResizeArea")
def resize_area(t):
    t.check(images=images(t), size=size(t), align_corners=t.chance(), tolerance=1e-4)


@case("ScaleAndTranslate", trials=120)
def scale_and_translate(t):
    pixels = t.tensor(
        t.dtype(), (t.integer(0, 2), t.integer(1, 50), t.integer(1, 12), t.integer(1, 3))
    )
    target = np.array([t.integer(0, 40), t.integer(1, 20)], np.int32)
    scale, shift = np.float32(target / pixels.shape[1:3]), np.zeros(2, np.float32)
    if t.chance():
        scale, shift = t.tensor(FLOAT32, [2], low=-0.1, high=3), t.tensor(FLOAT32, [2])
    kernels = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic"]
    t.check(
        images=pixels,
        size=target,
        scale=scale,
        translation=shift,
        kernel_type=t.choice(*kernels, "mitchellcubic", "Box", "sinc"),
        antialias=t.chance(),
        tolerance=1e-4,
    )


@case("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", trials=80)
def projective_transform(t):
    shape = t.integer(0, 2), t.integer(1, 9), t.integer(1, 9), t.integer(1, 3)
    pixels = t.tensor(t.dtype("dtype"), shape, low=0, high=100)
    transforms = t.tensor(FLOAT32, (t.choice(1, 1, len(pixels), len(pixels), 3), 8), low=-3, high=3)
    transforms[:, 6:] *= t.choice(0, 0, 0.1, 1)
    fill = {"fill_value": np.float32(t.choice(0, 7.5))} if t.name.endswith("V3") else {}
    t.check(
        images=pixels,
        transforms=(2 * transforms).round() / 2 if t.chance() else transforms,
        output_shape=size(t),
        interpolation=t.choice("NEAREST", "BILINEAR"),
        fill_mode=t.choice("CONSTANT", "NEAREST", "REFLECT", "WRAP"),
        **fill,
    )
