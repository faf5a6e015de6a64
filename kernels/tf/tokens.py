"""Splitting strings into tokens."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.rows import sparse_rows
from asyncrt_kernels.tf.strings import string_op, tensor_of
from asyncrt_kernels.tf.support import Tensor, scalar, vector

_BYTES = tensor_of((bytes([byte]) for byte in range(256)), [256])


def _split_each(split: Callable[[bytes, bytes], list[bytes]], x: Tensor, by: bytes) -> Tensor:
    rows = [split(text, by) for text in vector(x, "input")]
    indices, shape = sparse_rows(list(map(len, rows)))
    return indices, tensor_of(itertools.chain.from_iterable(rows), [len(indices)]), shape


def _split_bytes(x: Tensor) -> Tensor:
    texts = vector(x, "input")
    indices, shape = sparse_rows(list(map(len, texts)))
    return indices, _BYTES.take(np.frombuffer(b"".join(texts), np.uint8)), shape


_TOKENS = "indices: int64, values: string, shape: int64"


@string_op("StringSplitV2", f"input: string, sep: string -> {_TOKENS}", shaped_by=None)
def string_split_v2(site: Site, *, maxsplit: int = -1) -> Body:
    def split(text: bytes, separator: bytes) -> list[bytes]:
        if maxsplit == 0:
            return [text]
        tokens = text.split(separator or None, maxsplit)
        # Once at its limit, TensorFlow keeps the rest of the text even if that is empty.
        return [*tokens, b""] if not separator and len(tokens) == maxsplit else tokens

    return lambda x, sep: _split_each(split, x, scalar(sep, "sep"))


@functools.lru_cache(maxsize=32)
def _to_first(delimiters: bytes) -> bytes:
    return bytes.maketrans(delimiters, delimiters[:1] * len(delimiters))


@string_op("StringSplit", f"input: string, delimiter: string -> {_TOKENS}", shaped_by=None)
def string_split(site: Site, *, skip_empty: bool = True) -> Body:
    def split(text: bytes, delimiters: bytes) -> list[bytes]:
        if not text:
            return []
        tokens = text.translate(_to_first(delimiters)).split(delimiters[:1])
        return list(filter(None, tokens)) if skip_empty else tokens

    def run(x: Tensor, delimiter: Tensor) -> Tensor:
        delimiters = scalar(delimiter, "delimiter")
        return _split_each(split, x, delimiters) if delimiters else _split_bytes(x)

    return run
