"""Non-maximum suppression: picking the best boxes that do not overlap much."""

import math
from collections.abc import Callable

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widen
from asyncrt_kernels.tf.support import Tensor, check_size, element_count, scalar

_TYPES = ("float16", "float32")
_INPUTS = "boxes: T, scores: T, max_output_size: int32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"
_LOWEST_SCORE = np.finfo(np.float32).min
_FIRST_CANDIDATES = 4  # for each place in the result

_Overlaps = Callable[[int, Tensor], Tensor]  # of one box with some others, all by their indices


def _work(boxes: Tensor, scores: Tensor, limit: Tensor, *thresholds: Tensor) -> float:
    picks = min(scores.size, int(limit.max(initial=0)))
    return float(picks * (15_000 + 10 * scores.size))


def _overlaps(boxes: Tensor) -> _Overlaps:
    """Intersection over union. The corners of a box may come in either order."""
    corners = widen(boxes).T
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    areas = (high - low).prod(0)

    def overlaps(box: int, others: Tensor) -> Tensor:
        sides = np.minimum(high.take(others, 1), high[:, box, None])
        sides -= np.maximum(low.take(others, 1), low[:, box, None])
        np.maximum(sides, 0, out=sides)
        shared = sides[0] * sides[1]
        return np.where(shared > 0, shared / (areas[others] + areas[box] - shared), 0)

    return overlaps


def _pick(
    overlaps: _Overlaps,
    scores: Tensor,
    max_output_size: Tensor,
    most_overlap: float,
    least_score: float,
    sigma: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The indices and scores of the boxes picked. With a `sigma`, overlap lowers a box's score."""
    limit = scalar(max_output_size, "max_output_size")
    if limit < 0 or sigma < 0:
        raise ValueError("max_output_size and soft_nms_sigma must not be negative")
    left = np.flatnonzero(scores > least_score)
    current = widen(scores)[left]
    picked: list[int] = []
    picked_scores = []
    while len(left) and len(picked) < limit:
        best = current.argmax()
        picked.append(left[best])
        picked_scores.append(current[best])
        overlap = overlaps(left[best], left)
        if sigma:
            current = current * np.exp(-0.5 / sigma * overlap * overlap)
        keep = current > least_score if sigma else overlap <= most_overlap
        keep[best] = False
        left, current = left[keep], current[keep]
    return np.array(picked, np.int32), np.array(picked_scores, scores.dtype)


def _iou_threshold(threshold: Tensor) -> float:
    value: float = scalar(threshold, "iou_threshold")
    if not 0 <= value <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], not {value}")
    return value


def _suppress(
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor = _LOWEST_SCORE,
    sigma: float = 0.0,
) -> tuple[Tensor, Tensor]:
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        shapes = f"{list(boxes.shape)} and {list(scores.shape)}"
        raise ValueError(f"boxes and scores must be [n, 4] and [n], not {shapes}")
    thresholds = _iou_threshold(iou_threshold), scalar(score_threshold, "score_threshold")
    return _pick(_overlaps(boxes), scores, max_output_size, *thresholds, sigma)


def _padded(values: Tensor, size: Tensor, pad: bool) -> Tensor:
    return np.pad(values, (0, int(size) - len(values))) if pad else values


@tf_op(
    "NonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size: int32 -> selected_indices: int32",
    fresh=True,
    work=_work,
    shaped_by=None,
)
def non_max_suppression(site: Site, *, iou_threshold: float = 0.5) -> Body:
    return lambda boxes, scores, size: _suppress(boxes, scores, size, np.float32(iou_threshold))[0]


@tf_op(
    "NonMaxSuppressionV2",
    f"{_INPUTS}, iou_threshold: T_threshold -> selected_indices: int32",
    T=_TYPES,
    T_threshold=_TYPES,
    fresh=True,
    work=_work,
    shaped_by=None,
)
@tf_op(
    "NonMaxSuppressionV3",
    f"{_INPUTS}, {_THRESHOLDS} -> selected_indices: int32",
    T=_TYPES,
    T_threshold=_TYPES,
    fresh=True,
    work=_work,
    shaped_by=None,
)
def non_max_suppression_v3(site: Site) -> Body:
    return lambda *operands: _suppress(*operands)[0]


@tf_op(
    "NonMaxSuppressionV4",
    f"{_INPUTS}, {_THRESHOLDS} -> selected_indices: int32, valid_outputs: int32",
    T=_TYPES,
    T_threshold=_TYPES,
    fresh=True,
    work=_work,
    shaped_by=None,
)
def non_max_suppression_v4(site: Site, *, pad_to_max_output_size: bool = False) -> Body:
    def suppress(boxes: Tensor, scores: Tensor, size: Tensor, *thresholds: Tensor) -> Tensor:
        indices, _ = _suppress(boxes, scores, size, *thresholds)
        return _padded(indices, size, pad_to_max_output_size), np.int32(len(indices))

    return suppress


@tf_op(
    "NonMaxSuppressionV5",
    f"{_INPUTS}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T"
    " -> selected_indices: int32, selected_scores: T, valid_outputs: int32",
    T=_TYPES,
    fresh=True,
    work=_work,
    shaped_by=None,
)
def non_max_suppression_v5(site: Site, *, pad_to_max_output_size: bool = False) -> Body:
    def suppress(
        boxes: Tensor, scores: Tensor, size: Tensor, iou: Tensor, least: Tensor, sigma: Tensor
    ) -> Tensor:
        picked = _suppress(boxes, scores, size, iou, least, scalar(sigma, "soft_nms_sigma"))
        padded = [_padded(values, size, pad_to_max_output_size) for values in picked]
        return (*padded, np.int32(len(picked[0])))

    return suppress


@tf_op(
    "NonMaxSuppressionWithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32,"
    " score_threshold: float32 -> selected_indices: int32",
    fresh=True,
    work=_work,
    shaped_by=None,
)
def non_max_suppression_with_overlaps(site: Site) -> Body:
    def suppress(
        matrix: Tensor, scores: Tensor, size: Tensor, most: Tensor, least: Tensor
    ) -> Tensor:
        if scores.ndim != 1 or matrix.shape != scores.shape * 2:
            shapes = f"{list(matrix.shape)} and {list(scores.shape)}"
            raise ValueError(f"overlaps and scores must be [n, n] and [n], not {shapes}")
        thresholds = scalar(most, "overlap_threshold"), scalar(least, "score_threshold")
        return _pick(lambda box, others: matrix[others, box], scores, size, *thresholds)[0]

    return suppress


def _best_first(scores: Tensor, candidates: Tensor, count: int) -> Tensor:
    """The `count` candidates with the highest scores, and any that tie with the last, in order."""
    values = scores[candidates]
    if count < len(values):
        kept = values >= np.partition(values, -count)[-count]
        candidates, values = candidates[kept], values[kept]
    return candidates[np.argsort(-values, stable=True)]


def _detect(
    boxes: Tensor,
    scores: Tensor,
    per_class: int,
    total: int,
    most_overlap: float,
    least_score: float,
) -> list[int]:
    """Pick the detections of one image, best first, as indices into its flattened scores.

    A box is only ever suppressed by a better one. So the best few candidates of all classes
    together decide the result, and the many others are looked at only if too few of those survive.
    """
    classes, flat = scores.shape[1], scores.ravel()
    candidates = np.flatnonzero(flat > least_score)
    count = _FIRST_CANDIDATES * total
    while True:
        order = _best_first(flat, candidates, count)
        rows, labels = np.divmod(order, classes)
        overlaps = _overlaps(boxes[rows, labels if boxes.shape[1] > 1 else 0])
        is_left = np.ones(len(order), bool)
        room = [per_class] * classes
        picked: list[int] = []
        while len(picked) < total and is_left.any():
            best = int(is_left.argmax())
            picked.append(order[best])
            is_left[best] = False
            room[labels[best]] -= 1
            rivals = np.flatnonzero(is_left & (labels == labels[best]))
            if len(rivals):
                is_left[rivals] = room[labels[best]] and overlaps(best, rivals) <= most_overlap
        if len(picked) == total or len(order) == len(candidates):
            return picked
        count = 8 * len(order)


def _combined_work(boxes: Tensor, scores: Tensor, each: Tensor, total: Tensor, *_: Tensor) -> float:
    picks = min(scores.size, math.prod(scores.shape[:1]) * element_count(total))
    return float(20_000 * picks + 10 * scores.size)


@tf_op(
    "CombinedNonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32,"
    " iou_threshold: float32, score_threshold: float32 -> nmsed_boxes: float32,"
    " nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
    fresh=True,
    work=_combined_work,
    shaped_by="max_output_size_per_class max_total_size",
)
def combined_non_max_suppression(
    site: Site, *, pad_per_class: bool = False, clip_boxes: bool = True
) -> Body:
    def suppress(
        boxes: Tensor, scores: Tensor, each: Tensor, in_all: Tensor, iou: Tensor, least: Tensor
    ) -> list[Tensor]:
        if scores.ndim != 3 or boxes.shape not in ((*scores.shape, 4), (*scores.shape[:2], 1, 4)):
            raise ValueError(
                "boxes and scores must be [batch, n, 1 or classes, 4] and [batch, n, classes], "
                f"not {list(boxes.shape)} and {list(scores.shape)}"
            )
        per_class = scalar(each, "max_output_size_per_class")
        total = scalar(in_all, "max_total_size")
        if min(per_class, total) < 1:
            raise ValueError("max_output_size_per_class and max_total_size must be positive")
        thresholds = _iou_threshold(iou), scalar(least, "score_threshold")
        batch, _, classes = scores.shape
        if pad_per_class:
            total = min(total, per_class * classes)
        check_size([batch, total, 4], 4, "the result")
        kept = np.zeros((batch, total, 4), np.float32)
        kept_scores, kept_classes = (np.zeros((batch, total), np.float32) for _ in range(2))
        counts = np.zeros(batch, np.int32)
        for image in range(batch if scores.size else 0):
            picked = _detect(boxes[image], scores[image], per_class, total, *thresholds)
            rows, labels = np.divmod(np.array(picked, np.intp), classes)
            counts[image] = count = len(picked)
            kept[image, :count] = boxes[image, rows, labels if boxes.shape[2] > 1 else 0]
            kept_scores[image, :count] = scores[image, rows, labels]
            kept_classes[image, :count] = labels
        return [kept.clip(0, 1) if clip_boxes else kept, kept_scores, kept_classes, counts]

    return suppress
