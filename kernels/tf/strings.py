"""Ops on tensors of byte strings."""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import (
    COMPLEX,
    FLOAT32,
    FLOATS,
    INEXACT,
    NUMBERS,
    UNSIGNED,
    DType,
    Tensor,
    one_of,
)

_MAPPED = "input: string -> output: string"
_INTEGER = re.compile(rb"\s*[-+]?\d+\s*")
_HEX_FLOAT = re.compile(rb"\s*[-+]?0[xX]")
_CHUNK = 1 << 14
_SLICE_SECONDS, _PAUSE_SECONDS = 0.001, 0.00002
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def string_work(*operands: Tensor) -> float:
    """A Python call for each string, which is taken to be about as long as the first."""
    work = 0
    for operand in operands:
        first = operand.item(0) if operand.size else None
        work += operand.size * (200 + 5 * len(first) if isinstance(first, bytes) else 200)
    return work


def byte_work(rate: float) -> Callable[..., float]:
    """The work of an op that takes `rate` nanoseconds over each byte of its first operand."""

    def work(strings: Tensor, *others: Tensor) -> float:
        size = sum(map(len, strings.ravel().tolist())) if strings.dtype.hasobject else 0
        return float(200 * strings.size + rate * size)

    return work


def tensor_of(values: Iterable[Any], shape: Sequence[int], dtype: Any = object) -> Tensor:
    return np.fromiter(values, dtype, math.prod(shape)).reshape(shape)


def in_chunks(function: Body, vector: Tensor) -> Tensor:
    """Apply a function from vector to vector to some thousands of elements at a time.

    Python does not hand over the GIL in the middle of one call into C, such as `join` or `tolist`.
    So one such call on a whole large tensor would hold up the event loop, even from a worker.
    NumPy's own calls do release it, but take it back before the loop has woken. A sleep does not.
    """
    if len(vector) <= _CHUNK:
        return function(vector)
    parts, pause_at = [], time.perf_counter() + _SLICE_SECONDS
    for start in range(0, len(vector), _CHUNK):
        if time.perf_counter() > pause_at:
            time.sleep(_PAUSE_SECONDS)
            pause_at = time.perf_counter() + _SLICE_SECONDS
        parts.append(function(vector[start : start + _CHUNK]))
    return np.concatenate(parts)


def each(function: Callable[[Any], Any], dtype: Any = object) -> Body:
    """A body that applies `function` to each element of its first operand."""
    return lambda x, *_: tensor_of(map(function, x.ravel().tolist()), x.shape, dtype)


def string_op(name: str, signature: str, **options: Any) -> Body:
    return tf_op(name, signature, work=string_work, holds_gil=True, **options)


def _float_formatter(flags: bytes, conversion: bytes) -> Callable[[float], bytes]:
    """As C's printf, which pads infinities and NaN with spaces even if asked for zeros."""
    finite = b"%" + flags + conversion
    other = b"%" + flags.removeprefix(b"0") + conversion
    return lambda value: (finite if math.isfinite(value) else other) % value


@string_op("AsString", "input: T -> output: string", T=NUMBERS | {"bool", "string"})
def as_string(
    site: Site,
    *,
    T: DType,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Body:
    one_of("fill", fill, "", " ", "+", "-", "0", "#")
    if T.name == "string":
        align = bytes.ljust if fill == "-" else bytes.rjust
        return each(lambda text: align(text if precision < 0 else text[:precision], width))
    if T.name not in INEXACT and (scientific or shortest or precision >= 0):
        raise ValueError(f"precision, scientific and shortest do not apply to {T.name}")
    if scientific and shortest:
        raise ValueError("scientific and shortest cannot both be true")
    if T.name == "bool":
        return each(lambda value: b"true" if value else b"false")
    if T.name in UNSIGNED and fill in ("+", " "):
        fill = ""  # C gives no sign to an unsigned number
    flags = (fill + (str(width) if width > 0 else "")).encode()
    if T.name not in INEXACT:
        return each((b"%" + flags + b"d").__mod__)
    conversion = b"g" if shortest else b"e" if scientific else b"f"
    real = _float_formatter(flags, (b".%d" % precision if precision >= 0 else b"") + conversion)
    if T.name in COMPLEX:
        return each(lambda value: b"(%s,%s)" % (real(value.real), real(value.imag)))
    return each(real)


def number_parser(dtype: DType) -> Callable[[bytes], float]:
    """A function that reads a number as TensorFlow does, which is stricter than Python."""

    def integer(text: bytes) -> int:
        if not _INTEGER.fullmatch(text) or (limits.min == 0 and b"-" in text):
            raise ValueError
        value = int(text)
        if not limits.min <= value <= limits.max:
            raise ValueError
        return value

    def real(text: bytes) -> float:
        if b"_" in text:
            raise ValueError
        return float.fromhex(text.decode()) if _HEX_FLOAT.match(text) else float(text)

    def parse(text: bytes) -> float:
        try:
            return real(text) if dtype.name in FLOATS else integer(text)
        except (ValueError, OverflowError):
            raise ValueError(
                f"could not convert the string {text[:80]!r} to {dtype.name}"
            ) from None

    limits = np.iinfo(np.int64 if dtype.name in FLOATS else dtype.numpy)
    return parse


@string_op(
    "StringToNumber",
    "string_tensor: string -> output: out_type",
    out_type=("float32", "float64", "int32", "int64", "uint32", "uint64"),
    fresh=True,
)
def string_to_number(site: Site, *, out_type: DType = FLOAT32) -> Body:
    return each(number_parser(out_type), out_type.numpy)


def _change_case(method: str, encoding: str) -> Body:
    one_of("encoding", encoding, "", "utf-8")
    if not encoding:
        return each(getattr(bytes, method))
    change = getattr(str, method)
    return each(lambda text: change(text.decode(errors="replace")).encode())


@string_op("StringLower", _MAPPED)
def string_lower(site: Site, *, encoding: str = "") -> Body:
    return _change_case("lower", encoding)


@string_op("StringUpper", _MAPPED)
def string_upper(site: Site, *, encoding: str = "") -> Body:
    return _change_case("upper", encoding)


@string_op("StringStrip", _MAPPED)
def string_strip(site: Site) -> Body:
    return each(bytes.strip)


@string_op("StringLength", "input: string -> output: int32", fresh=True)
def string_length(site: Site, *, unit: str = "BYTE") -> Body:
    one_of("unit", unit, "BYTE", "UTF8_CHAR")
    if unit == "BYTE":
        return each(len, np.int32)
    return each(lambda text: len(text.translate(None, _CONTINUATION_BYTES)), np.int32)


def attribute_bytes(text: str) -> bytes:
    """A string attribute as the file has it, which need not be UTF-8."""
    return text.encode(errors="surrogateescape")


@string_op("StringJoin", "inputs: N*string -> output: string")
def string_join(site: Site, *, separator: str = "") -> Body:
    glue = attribute_bytes(separator)

    def join(*inputs: Tensor) -> Tensor:
        shapes = {x.shape for x in inputs if x.ndim} or {()}
        if len(shapes) > 1:
            raise ValueError(f"inputs must be scalars or have one shape, not {sorted(shapes)}")
        shape = shapes.pop()
        columns = [x.ravel().tolist() if x.ndim else itertools.repeat(x.item()) for x in inputs]
        rows = zip(*columns, strict=False) if inputs else [()]
        return tensor_of(map(glue.join, rows), shape)

    return join


@string_op(
    "ReduceJoin",
    "inputs: string, reduction_indices: int32 -> output: string",
    shaped_by="reduction_indices",
)
def reduce_join(site: Site, *, keep_dims: bool = False, separator: str = "") -> Body:
    glue = attribute_bytes(separator)

    def join(x: Tensor, reduction_indices: Tensor) -> Tensor:
        # The first axis named is the one that varies fastest in the joined string.
        axes = np.lib.array_utils.normalize_axis_tuple(reduction_indices.ravel().tolist(), x.ndim)
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        shape = [x.shape[axis] for axis in kept]
        length = math.prod(x.shape[axis] for axis in axes)
        rows = x.transpose(*kept, *axes[::-1]).reshape(math.prod(shape), length)
        joined = tensor_of(map(glue.join, rows.tolist()), shape)
        return np.expand_dims(joined, axes) if keep_dims else joined

    return join
