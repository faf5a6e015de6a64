"""Splitting strings into tokens, and joining tokens into n-grams."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.rows import sparse_rows
from asyncrt_kernels.tf.strings import attribute_bytes, string_op, tensor_of
from asyncrt_kernels.tf.support import INDICES, Tensor, scalar, vector


def _split_each(split: Callable[[bytes, bytes], list[bytes]], separator_name: str) -> Body:
    def run(x: Tensor, separator: Tensor) -> Tensor:
        by = scalar(separator, separator_name)
        rows = [split(text, by) for text in vector(x, "input")]
        indices, shape = sparse_rows(list(map(len, rows)))
        return indices, tensor_of(itertools.chain.from_iterable(rows), [len(indices)]), shape

    return run


_TOKENS = "indices: int64, values: string, shape: int64"


@string_op("StringSplitV2", f"input: string, sep: string -> {_TOKENS}", shaped_by=None)
def string_split_v2(site: Site, *, maxsplit: int = -1) -> Body:
    def split(text: bytes, separator: bytes) -> list[bytes]:
        if maxsplit == 0:
            return [text]
        tokens = text.split(separator or None, maxsplit)
        # Once at its limit, TensorFlow keeps the rest of the text even if that is empty.
        return [*tokens, b""] if not separator and len(tokens) == maxsplit else tokens

    return _split_each(split, "sep")


@functools.lru_cache(maxsize=32)
def _to_first(delimiters: bytes) -> bytes:
    return bytes.maketrans(delimiters, delimiters[:1] * len(delimiters))


@string_op("StringSplit", f"input: string, delimiter: string -> {_TOKENS}", shaped_by=None)
def string_split(site: Site, *, skip_empty: bool = True) -> Body:
    def split(text: bytes, delimiters: bytes) -> list[bytes]:
        if not delimiters or not text:
            return [text[index : index + 1] for index in range(len(text))]
        tokens = text.translate(_to_first(delimiters)).split(delimiters[:1])
        return list(filter(None, tokens)) if skip_empty else tokens

    return _split_each(split, "delimiter")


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

    def padded(tokens: list[bytes], count: int) -> list[bytes]:
        return [left] * count + tokens + [right] * count

    def ngrams(tokens: list[bytes]) -> Iterator[bytes]:
        for width in ngram_widths:
            row = padded(tokens, width - 1 if pad_width < 0 else min(pad_width, width - 1))
            for start in range(len(row) - width + 1):
                yield glue.join(row[start : start + width])

    def or_whole(tokens: list[bytes]) -> list[bytes]:
        found = list(ngrams(tokens))
        if preserve_short_sequences and tokens and not found:
            return [glue.join(padded(tokens, pad_width))]
        return found

    def run(data: Tensor, data_splits: Tensor) -> Tensor:
        tokens, splits = vector(data, "data"), vector(data_splits, "data_splits")
        if splits and (splits[0] or splits[-1] != len(tokens) or splits != sorted(splits)):
            raise ValueError(f"data_splits must ascend from 0 to {len(tokens)}")
        if not tokens or not splits:
            return np.empty(0, object), np.zeros_like(data_splits)
        rows = [or_whole(tokens[start:stop]) for start, stop in itertools.pairwise(splits)]
        ends = np.cumsum([0, *map(len, rows)], dtype=data_splits.dtype)
        return tensor_of(itertools.chain.from_iterable(rows), [ends[-1]]), ends

    return run
