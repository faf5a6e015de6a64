"""Joining tokens into n-grams, for all rows of a batch at once."""

import functools
import itertools

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.rows import row_lengths, row_splits, spans
from asyncrt_kernels.tf.strings import attribute_bytes, in_chunks, string_op, tensor_of
from asyncrt_kernels.tf.support import INDICES, Tensor, boxed, check_size, filled

_MANY_TOKENS = 256  # from which NumPy joins single bytes faster than Python does
_SHORT_GLUE = 8  # bytes


def _windows(tokens: Tensor, width: int, glue: bytes) -> Tensor:
    """Where each token is one byte, all n-grams have one size, and NumPy can cut them."""
    step = 1 + len(glue)
    glued = np.empty((len(tokens), step), np.uint8)
    glued[:, 0], glued[:, 1:] = tokens, np.frombuffer(glue, np.uint8)
    count, size = len(tokens) - width + 1, width * step - len(glue)
    return np.ndarray((count,), f"V{size}", glued, strides=(step,))


@functools.lru_cache(maxsize=4)
def _all_pairs(glue: bytes) -> Tensor:
    """Every pair of bytes, in 3 MB, since sharing a string is much quicker than making one."""
    tokens = np.arange(1 << 16, dtype=">u2").view(np.uint8)
    return in_chunks(lambda pairs: pairs.astype(object), _windows(tokens, 2, glue)[::2])


def _byte_ngrams(text: bytes, starts: Tensor, width: int, glue: bytes) -> Tensor:
    if width == 2 and len(glue) <= _SHORT_GLUE:
        pairs = np.ndarray((len(text) - 1,), ">u2", text, strides=(1,)).astype(np.intp)
        return _all_pairs(glue).take(pairs.take(starts))
    return _windows(np.frombuffer(text, np.uint8), width, glue)[starts].astype(object)


def _ngrams(tokens: Tensor, width: int, glue: bytes, starts: Tensor) -> Tensor:
    """Join `width` tokens from each of `starts`, which ascend."""
    if width == 1 or not len(starts):
        return tokens.take(starts)
    first, stop = int(starts[0]), int(starts[-1]) + width
    items, starts = tokens[first:stop].tolist(), starts - first
    may_be_bytes = len(starts) >= _MANY_TOKENS and len(items[0]) == 1
    if may_be_bytes and len(text := b"".join(items)) == len(items) and all(items):
        return _byte_ngrams(text, starts, width, glue)
    if len(items) > 2 * len(starts):
        columns = [tokens[first + offset :].take(starts).tolist() for offset in range(width)]
        return tensor_of(map(glue.join, zip(*columns, strict=True)), starts.shape)
    # Few n-grams would straddle two rows, so it is quicker to make those too and drop them.
    windows = zip(*(itertools.islice(items, offset, None) for offset in range(width)), strict=False)
    return tensor_of(map(glue.join, windows), [len(items) - width + 1]).take(starts)


def _padded(tokens: Tensor, lengths: Tensor, count: int, left: bytes, right: bytes) -> Tensor:
    """The tokens, with `count` pads on either side of each row."""
    if not count:
        return tokens
    size = len(tokens) + 2 * count * len(lengths)
    check_size([size], tokens.itemsize, "the padded tokens")
    starts = row_splits(lengths + 2 * count)[:-1]
    padded = filled([size], boxed(right))
    padded[starts[:, None] + np.arange(count)] = boxed(left)
    padded[spans(starts + count, lengths)] = tokens
    return padded


@string_op(
    "StringNGrams",
    "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits",
    Tsplits=INDICES,
    shaped_by="data_splits",
)
def string_ngrams(
    site: Site,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> Body:
    """A negative `pad_width` pads each width of n-gram as far as it can be."""
    glue, left, right = map(attribute_bytes, (separator, left_pad, right_pad))
    if min(ngram_widths, default=1) < 1:
        raise ValueError(f"ngram_widths must be positive, not {list(ngram_widths)}")

    def of_width(tokens: Tensor, lengths: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """The n-grams, and how many of them each row has."""
        pads = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        join = functools.partial(_ngrams, _padded(tokens, lengths, pads, left, right), width, glue)
        lengths = lengths + 2 * pads
        counts = np.maximum(lengths - (width - 1), 0)
        return in_chunks(join, spans(row_splits(lengths)[:-1], counts)), counts

    def whole_rows(tokens: Tensor, splits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        rows = (tokens[splits[row] : splits[row + 1]] for row in chosen.nonzero()[0])
        joined = [glue.join([*[left] * pad_width, *row, *[right] * pad_width]) for row in rows]
        return tensor_of(joined, [len(joined)]), chosen.astype(np.int64)

    def run(data: Tensor, data_splits: Tensor) -> tuple[Tensor, Tensor]:
        if data.ndim != 1 or data_splits.ndim != 1:
            raise ValueError("data and data_splits must be vectors")
        if data_splits.size:
            lengths = row_lengths(data_splits, len(data), "data_splits").astype(np.int64)
        if not data.size or not data_splits.size:
            return np.empty(0, object), np.zeros_like(data_splits)
        parts = [of_width(data, lengths, width) for width in ngram_widths]
        totals = sum((counts for _, counts in parts), np.zeros_like(lengths))
        if preserve_short_sequences and (is_short := (totals == 0) & (lengths > 0)).any():
            parts.append(whole_rows(data, data_splits, is_short))
            totals += is_short
        splits = row_splits(totals, data_splits.dtype)
        if len(parts) == 1:
            return parts[0][0], splits
        result, places = np.empty(splits[-1], object), splits[:-1]
        for ngrams, counts in parts:  # A row has all those of one width before any of the next.
            result[spans(places, counts)] = ngrams
            places = places + counts
        return result, splits

    return run
