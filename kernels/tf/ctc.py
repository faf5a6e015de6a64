"""Decoders for connectionist temporal classification: from each step's scores to a label sequence.

A path picks a class at each step. It stands for the labels that are left once its repeats are
merged and its blanks dropped.
"""

import heapq
import itertools
import math
from collections.abc import Sequence

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.rows import sparse_rows
from asyncrt_kernels.tf.support import Tensor

_TYPES = ("float32", "float64")
_INPUTS = "inputs: T, sequence_length: int32"
_NEVER = -math.inf  # the logarithm of no chance


def _check(logits: Tensor, lengths: Tensor) -> None:
    if logits.ndim != 3 or not logits.size:
        raise ValueError(f"inputs must be a full [time, batch, classes], not {list(logits.shape)}")
    if lengths.ndim != 1:
        raise ValueError(f"sequence_length must be a vector, not of shape {list(lengths.shape)}")
    if len(lengths) != logits.shape[1] or lengths.max() > len(logits):
        raise KernelError(
            f"sequence_length must be {logits.shape[1]} lengths of at most {len(logits)}",
            "FailedPrecondition",
        )


@tf_op(
    "CTCGreedyDecoder",
    f"{_INPUTS} -> decoded_indices: int64, decoded_values: int64, decoded_shape: int64,"
    " log_probability: T",
    T=_TYPES,
    fresh=True,
    shaped_by=None,
)
def ctc_greedy_decoder(site: Site, *, merge_repeated: bool = False, blank_index: int = -1) -> Body:
    def decode(logits: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        _check(logits, lengths)
        classes = logits.shape[2]
        if not -classes <= blank_index < classes:
            raise ValueError(f"blank_index = {blank_index} is not one of {classes} classes")
        best = logits.argmax(2)
        scores = np.take_along_axis(logits, best[..., None], 2)[..., 0]
        within = np.arange(len(logits))[:, None] < lengths
        kept = within & (best != blank_index % classes)
        if merge_repeated:
            kept[1:] &= best[1:] != best[:-1]
        indices, shape = sparse_rows(kept.sum(0))
        return indices, best.T[kept.T], shape, np.where(within, -scores, 0).sum(0)[:, None]

    return decode


def _log_add(a: float, b: float) -> float:
    if a < b:
        a, b = b, a
    return a if b == _NEVER else a + math.log1p(math.exp(b - a))


class _Prefix:
    """A sequence of labels, with the log probabilities of the paths so far that stand for it."""

    __slots__ = ("blank", "label", "last", "number", "parent", "total")

    def __init__(self, parent: "_Prefix | None", last: int, number: int, label: float) -> None:
        self.parent = parent
        self.last = last
        self.number = number  # the same for each `_Prefix` of these labels
        self.blank = _NEVER  # of the paths that end in a blank
        self.label = label  # of those that end in the last label
        self.total = label  # of both; `_NEVER` once it has left the beam

    def labels(self) -> list[int]:
        labels, prefix = [], self
        while prefix.parent is not None:
            labels.append(prefix.last)
            prefix = prefix.parent
        return labels[::-1]


class _BeamSearch:
    """Keeps the likeliest prefixes of one sequence.

    Which ones survive depends on the order in which they are tried, so this is TensorFlow's order.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._numbers: dict[tuple[int, int], int] = {}  # by the parent's number and the last label
        root = _Prefix(None, -1, 0, _NEVER)
        root.blank = root.total = 0.0
        self.beam = [root]  # the likeliest first

    def step(self, scores: Tensor) -> None:
        """Take in one step's log probabilities, of which the last is the blank's."""
        before = {prefix.number: (prefix.blank, prefix.total) for prefix in self.beam}
        listed = scores.tolist()
        self._stay(listed, before)
        ties = itertools.count()
        heap = [(prefix.total, -next(ties), prefix) for prefix in self.beam]
        heapq.heapify(heap)
        floor = heap[0][0] if len(heap) == self._width else _NEVER
        children = {(p.parent.number, p.last): p for p in self.beam if p.parent is not None}
        hopeful = np.flatnonzero(scores[:-1] + before[self.beam[0].number][1] > floor).tolist()
        labels = sorted({*hopeful, *(label for _, label in children)})
        for prefix in self.beam:
            blank, total = before[prefix.number]
            for label in labels if total > floor else ():
                key = prefix.number, label
                child = children.get(key)
                if child is not None and child.total != _NEVER:
                    continue
                score = listed[label] + (blank if label == prefix.last else total)
                if score > floor:
                    number = self._numbers.setdefault(key, len(self._numbers) + 1)
                    entry = score, -next(ties), _Prefix(prefix, label, number, score)
                    if len(heap) == self._width:
                        heapq.heapreplace(heap, entry)[2].total = _NEVER
                    else:
                        heapq.heappush(heap, entry)
                    floor = heap[0][0] if len(heap) == self._width else _NEVER
                elif child is not None:  # It has just left the beam, and so cannot grow either.
                    before[child.number] = _NEVER, _NEVER
        self.beam = [prefix for _, _, prefix in sorted(heap, reverse=True)]

    def _stay(self, scores: list[float], before: dict[int, tuple[float, float]]) -> None:
        """Add up the paths that lead, at this step, to a prefix that is in the beam already."""
        for prefix in self.beam:
            if (parent := prefix.parent) is not None:
                blank, total = before.get(parent.number, (_NEVER, _NEVER))
                arriving = blank if prefix.last == parent.last else total
                prefix.label = _log_add(prefix.label, arriving) + scores[prefix.last]
            prefix.blank = prefix.total + scores[-1]
            prefix.total = _log_add(prefix.blank, prefix.label)


def _as_sparse(sequences: Sequence[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
    indices, shape = sparse_rows(list(map(len, sequences)))
    return indices, np.fromiter(itertools.chain.from_iterable(sequences), np.int64), shape


@tf_op(
    "CTCBeamSearchDecoder",
    f"{_INPUTS} -> decoded_indices: top_paths*int64, decoded_values: top_paths*int64,"
    " decoded_shape: top_paths*int64, log_probability: T",
    T=_TYPES,
    fresh=True,
    work=lambda logits, _: 10_000 * logits.size,
    shaped_by=None,
)
def ctc_beam_search_decoder(
    site: Site, *, beam_width: int, top_paths: int, merge_repeated: bool = True
) -> Body:
    if not 1 <= top_paths <= beam_width:
        raise ValueError(f"top_paths must be from 1 to beam_width, which is {beam_width}")

    def labels(prefix: _Prefix) -> list[int]:
        found = prefix.labels()
        return [label for label, _ in itertools.groupby(found)] if merge_repeated else found

    def decode(logits: Tensor, lengths: Tensor) -> list[Tensor]:
        _check(logits, lengths)
        scores = logits.astype(np.float64) - logits.max(2, keepdims=True)
        scores -= np.log(np.exp(scores).sum(2, keepdims=True))
        winners = []
        for row, length in enumerate(lengths.tolist()):
            search = _BeamSearch(beam_width)
            for step in range(length):
                search.step(scores[step, row])
            if len(search.beam) < top_paths:
                raise ValueError(f"sequence {row} has fewer than {top_paths} possible paths")
            winners.append(search.beam[:top_paths])
        paths = [_as_sparse(list(map(labels, ranked))) for ranked in zip(*winners, strict=True)]
        totals = np.array([[prefix.total for prefix in best] for best in winners], logits.dtype)
        return [*itertools.chain.from_iterable(zip(*paths, strict=True)), totals]

    return decode
