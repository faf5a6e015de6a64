"""Non-maximum suppression: picking the best boxes that do not overlap much."""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widen
from asyncrt_kernels.tf.support import Tensor, scalar

_TYPES = ("float16", "float32")
_INPUTS = "boxes: T, scores: T, max_output_size: int32"
_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"


def _work(boxes: Tensor, scores: Tensor, limit: Tensor, *thresholds: Tensor) -> float:
    picks = min(scores.size, int(limit.max(initial=0)))
    return float(picks * (15_000 + 10 * scores.size))


def _suppress(
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    sigma: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The indices and scores of the boxes picked. With a `sigma`, overlap lowers a box's score."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        shapes = f"{list(boxes.shape)} and {list(scores.shape)}"
        raise ValueError(f"boxes and scores must be [n, 4] and [n], not {shapes}")
    limit = scalar(max_output_size, "max_output_size")
    most_overlap = scalar(iou_threshold, "iou_threshold")
    least_score = scalar(score_threshold, "score_threshold")
    if limit < 0 or sigma < 0 or not 0 <= most_overlap <= 1:
        raise ValueError(
            "iou_threshold must be in [0, 1], and max_output_size and soft_nms_sigma not negative"
        )
    corners = widen(boxes).T
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    areas = (high - low).prod(0)

    left = np.flatnonzero(scores > least_score)
    current = widen(scores)[left]
    picked: list[int] = []
    picked_scores = []
    while len(left) and len(picked) < limit:
        best = current.argmax()
        box = left[best]
        picked.append(box)
        picked_scores.append(current[best])
        sides = np.minimum(high[:, left], high[:, box, None])
        sides -= np.maximum(low[:, left], low[:, box, None])
        shared = np.maximum(sides, 0).prod(0)
        overlap = np.where(shared > 0, shared / (areas[left] + areas[box] - shared), 0)
        if sigma:
            current = current * np.exp(-0.5 / sigma * overlap * overlap)
        keep = current > least_score if sigma else overlap <= most_overlap
        keep[best] = False
        left, current = left[keep], current[keep]
    return np.array(picked, np.int32), np.array(picked_scores, scores.dtype)


def _padded(values: Tensor, size: Tensor, pad: bool) -> Tensor:
    return np.pad(values, (0, int(size) - len(values))) if pad else values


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
