"""Ops on the characters of strings: to code points, back again, and substrings."""

import codecs
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.rows import row_lengths, row_splits
from asyncrt_kernels.tf.strings import byte_work, string_op, tensor_of
from asyncrt_kernels.tf.support import INDICES, INT64, DType, Tensor, one_of

_LAST_CODE_POINT = 0x10FFFF
_OUTPUT_ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
# Python imports a module for each codec, so a model's text is looked up here and never there.
_CODECS = {
    **{f"utf{n}": f"utf-{n}" for n in (8, 16, 32)},
    **{f"utf{n}{order}": f"utf-{n}-{order}" for n in (16, 32) for order in ("be", "le")},
    **{f"iso8859{n}": f"iso8859-{n}" for n in (*range(1, 11), 13, 14, 15)},
    **{f"{prefix}{n}": f"cp{n}" for n in range(1250, 1259) for prefix in ("cp", "windows")},
    **dict.fromkeys(("ascii", "usascii"), "ascii"),
    **dict.fromkeys(("shiftjis", "sjis", "cp932", "windows31j"), "cp932"),
    **{name: name for name in ("latin1", "gbk", "gb2312", "gb18030", "big5", "eucjp", "euckr")},
    "koi8r": "koi8-r",
}
# No decoder gives a surrogate, so one can stand for a fault. Its low bits count the bytes at fault.
_FAULT = 0xDC00
_MARK_FAULTS = "asyncrt.mark"
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return chr(_FAULT + error.end - error.start), error.end


codecs.register_error(_MARK_FAULTS, _mark)


def _is_surrogate(points: Tensor) -> Tensor:
    return points >> 11 == 0xD800 >> 11


class _Policy(NamedTuple):
    """What an op does with the characters that it cannot convert."""

    errors: str
    replacement: int

    def checked(self) -> "_Policy":
        one_of("errors", self.errors, "strict", "replace", "ignore")
        if not 0 <= self.replacement <= _LAST_CODE_POINT:
            raise ValueError(f"replacement_char = {self.replacement} is not a code point")
        return self

    def repair(self, points: Tensor, splits: Tensor, bad: Tensor) -> tuple[Tensor, Tensor]:
        """Drop or replace the code points that are `bad`."""
        if self.errors == "ignore":
            return points[~bad], row_splits(~bad)[splits]
        return np.where(bad, np.int32(self.replacement), points), splits


class _Decoder:
    def __init__(self, encoding: str, policy: _Policy, replaces_controls: bool) -> None:
        name = re.sub(r"[^a-z0-9]", "", encoding.lower())
        if name not in _CODECS:
            raise ValueError(f"input_encoding = {encoding!r} is not supported")
        self._codec = _CODECS[name]
        self._policy = policy.checked()
        self._replaces_controls = replaces_controls

    def _text(self, data: bytes) -> str:
        codec = self._codec
        if codec in ("utf-16", "utf-32") and not self._mark_size(data):
            codec += "-be"  # Python would assume the machine's own order.
        return data.decode(codec, _MARK_FAULTS)

    def _mark_size(self, data: bytes) -> int:
        """The size of the byte order mark that the codec would skip."""
        if self._codec not in ("utf-16", "utf-32"):
            return 0
        mark = "\ufeff".encode(f"{self._codec}-be")
        return len(mark) * data.startswith((mark, mark[::-1]))

    def read(self, strings: Tensor) -> tuple[Tensor, Tensor]:
        """All the code points, with the faults marked, and the splits between strings."""
        texts = list(map(self._text, strings.ravel().tolist()))
        joined = "".join(texts).encode("utf-32-le", "surrogatepass")
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return np.frombuffer(joined, "<i4").astype(np.int32), row_splits(lengths)

    def find_bad(self, points: Tensor, *, controls_are_faults: bool = False) -> Tensor:
        faults = _is_surrogate(points)
        bad = faults | (points < 0x20) if self._replaces_controls else faults
        if self._policy.errors == "strict" and (bad if controls_are_faults else faults).any():
            raise ValueError("Invalid formatting on input string")
        return bad

    def offsets(self, strings: Tensor, points: Tensor, splits: Tensor) -> Tensor:
        """Where in its string each of the code points from `read` starts."""
        sizes: Tensor
        if self._codec == "utf-8":
            sizes = np.searchsorted([0, 0x80, 0x800, 0x10000], points, "right")
        else:
            distinct, places = np.unique(points, return_inverse=True)
            codec = self._codec + "-be" * (self._codec in ("utf-16", "utf-32"))
            each = [len(chr(point).encode(codec, "replace")) for point in distinct.tolist()]
            sizes = np.array(each, np.int64)[places]
        sizes = np.where(_is_surrogate(points), points - _FAULT, sizes)
        lengths = np.diff(splits)
        marks = np.fromiter(map(self._mark_size, strings.ravel().tolist()), np.int64)
        sizes[splits[:-1][lengths > 0]] += marks[lengths > 0]
        starts = row_splits(sizes)
        return starts[:-1] - starts[splits[:-1]].repeat(lengths)


def _declare_decode(name: str, with_offsets: bool) -> None:
    outputs = "row_splits: Tsplits, char_values: int32"
    outputs += ", char_to_byte_starts: int64" * with_offsets

    @tf_op(name, f"input: string -> {outputs}", Tsplits=INDICES, work=byte_work(15), shaped_by=None)
    def bind(
        site: Site,
        *,
        input_encoding: str,
        errors: str = "replace",
        replacement_char: int = 0xFFFD,
        replace_control_characters: bool = False,
        Tsplits: DType = INT64,
    ) -> Body:
        policy = _Policy(errors, replacement_char)
        decoder = _Decoder(input_encoding, policy, replace_control_characters)

        def decode(strings: Tensor) -> list[Tensor]:
            points, splits = decoder.read(strings)
            bad = decoder.find_bad(points)
            offsets = [decoder.offsets(strings, points, splits)] if with_offsets else []
            if offsets and errors == "ignore":
                offsets = [offsets[0][~bad]]
            points, splits = policy.repair(points, splits, bad)
            return [splits.astype(Tsplits.numpy, copy=False), points, *offsets]

        return decode


_declare_decode("UnicodeDecode", with_offsets=False)
_declare_decode("UnicodeDecodeWithOffsets", with_offsets=True)


def _encode(points: Tensor, splits: Tensor, encoding: str, shape: Sequence[int]) -> Tensor:
    # A surrogate can only be the replacement character here, and UTF-8 has no form for it.
    if encoding == "UTF-8":
        points = np.where(_is_surrogate(points), 0xFFFD, points)
    text = points.astype("<i4").tobytes().decode("utf-32-le", "surrogatepass")
    bounds = itertools.pairwise(splits.tolist())
    return tensor_of((text[a:b].encode(encoding, "surrogatepass") for a, b in bounds), shape)


@tf_op(
    "UnicodeEncode",
    "input_values: int32, input_splits: Tsplits -> output: string",
    Tsplits=INDICES,
    work=lambda points, splits: 15 * points.size + 300 * splits.size,
)
def unicode_encode(
    site: Site, *, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD
) -> Body:
    one_of("output_encoding", output_encoding, *_OUTPUT_ENCODINGS)
    policy = _Policy(errors, replacement_char).checked()

    def encode(points: Tensor, splits: Tensor) -> Tensor:
        if points.ndim != 1:
            raise ValueError(f"input_values must be a vector, not of shape {list(points.shape)}")
        shape = row_lengths(splits, len(points), "input_splits").shape
        bad = (points < 0) | (points > _LAST_CODE_POINT) | _is_surrogate(points)
        if errors == "strict" and bad.any():
            raise ValueError(f"{points[bad][0]} is not a code point that can be encoded")
        return _encode(*policy.repair(points, splits, bad), output_encoding, shape)

    return encode


@tf_op("UnicodeTranscode", "input: string -> output: string", work=byte_work(25))
def unicode_transcode(
    site: Site,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Body:
    one_of("output_encoding", output_encoding, *_OUTPUT_ENCODINGS)
    policy = _Policy(errors, replacement_char)
    decoder = _Decoder(input_encoding, policy, replace_control_characters)

    def transcode(strings: Tensor) -> Tensor:
        points, splits = decoder.read(strings)
        bad = decoder.find_bad(points, controls_are_faults=True)
        return _encode(*policy.repair(points, splits, bad), output_encoding, strings.shape)

    return transcode


def _out_of_range(position: int, text: bytes) -> ValueError:
    return ValueError(f"pos {position} out of range for string {text[:80]!r}")


def _some_bytes(text: bytes, position: int, length: int) -> bytes:
    if abs(position) > len(text):
        raise _out_of_range(position, text)
    start = position + len(text) if position < 0 else position
    return text[start : None if length < 0 else start + length]


def _some_characters(text: bytes, position: int, length: int) -> bytes:
    characters = _CHARACTER.findall(text)
    if abs(position) > len(characters) or max(position, length) < 0:
        raise _out_of_range(position, text)
    start = position + len(characters) if position < 0 else position
    return b"".join(characters[start : start + max(length, 0)])


@string_op("Substr", "input: string, pos: T, len: T -> output: string", T=INDICES)
def substr(site: Site, *, unit: str = "BYTE") -> Body:
    one_of("unit", unit, "BYTE", "UTF8_CHAR")
    cut = _some_bytes if unit == "BYTE" else _some_characters

    def substrings(strings: Tensor, positions: Tensor, lengths: Tensor) -> Tensor:
        if positions.shape != lengths.shape:
            shapes = f"{list(positions.shape)} and {list(lengths.shape)}"
            raise ValueError(f"pos and len must have the same shape, not {shapes}")
        operands = np.broadcast_arrays(strings, positions, lengths)
        columns = [operand.ravel().tolist() for operand in operands]
        return tensor_of(map(cut, *columns), operands[0].shape)

    return substrings
