"""`dense<...> : tensor<...>` literals, read and written."""

import binascii
import math
import re

from asyncrt.formats.mlir import numbers
from asyncrt.formats.mlir.scanner import Scanner, token
from asyncrt.formats.mlir.types import parse_type
from asyncrt.ir import DenseAttr, OpaqueAttr
from asyncrt.values.dtypes import BY_MLIR
from asyncrt.values.limits import CONSTANT_SIZE, MAX_RANK

_STATIC_TYPE = re.compile(r"(?:tensor|vector)<((?:\d+x)*)([^\d?*\[].*)>", re.DOTALL)
_ELEMENT = token(rf"{numbers.NUMBER}|true\b|false\b")
_PART_OF_A_BYTE = re.compile(r"u?i[24]|f[46]E.*")  # only hex keeps the spare bits
_MAX_LISTED = 100  # As in MLIR, more elements than this print as hex.
_BITS = [bytes(byte >> bit & 1 for bit in range(8)) for byte in range(256)]
_TRUTH = bytes(map(bool, range(256)))


def parse_dense(scanner: Scanner) -> DenseAttr | OpaqueAttr:
    """Read the type first, although it stands last, so that it guides the elements."""
    start = scanner.offset
    scanner.expect("dense")
    opener = scanner.offset
    if not scanner.at("<"):
        raise scanner.expected("'<'")
    body = scanner.verbatim()
    scanner.expect(":")
    type_offset = scanner.offset
    type_ = parse_type(scanner)
    found = _STATIC_TYPE.fullmatch(type_)
    if found is None:
        raise scanner.error("a dense constant needs a tensor type of a fixed shape", type_offset)
    shape, element = tuple(map(int, found[1].split("x")[:-1])), found[2]
    if element not in BY_MLIR or element.startswith("!"):
        return OpaqueAttr(f"dense{body} : {type_}")
    if len(shape) > MAX_RANK:
        raise scanner.error(f"a tensor has at most {MAX_RANK} dimensions", type_offset)
    if math.prod(filter(None, shape)) * BY_MLIR[element].size > CONSTANT_SIZE.value:
        raise scanner.error(CONSTANT_SIZE.refusal("this dense constant"), start)

    end = scanner.offset
    scanner.skip_to(opener + 1)
    data = _parse_elements(scanner, element, shape)
    scanner.expect(">")
    scanner.offset = end
    return DenseAttr(element, shape, data if all(shape) else b"")


def _parse_elements(scanner: Scanner, element: str, shape: tuple[int, ...]) -> bytes:
    if scanner.at('"'):
        return _parse_blob(scanner, element, math.prod(shape))
    if scanner.at(">") and not all(shape):
        return b""
    if not scanner.at("["):
        return _parse_element(scanner, element)
    data = bytearray()
    _parse_list(scanner, element, shape, data)
    return bytes(data)


def _parse_list(scanner: Scanner, element: str, shape: tuple[int, ...], data: bytearray) -> None:
    start = scanner.offset
    if not shape:
        raise scanner.error("this list nests deeper than its tensor type")
    count = 0
    for _ in scanner.items("[", "]"):
        count += 1
        if len(shape) > 1 or scanner.at("["):
            _parse_list(scanner, element, shape[1:], data)
        else:
            data += _parse_element(scanner, element)
    if count != shape[0]:
        raise scanner.error(f"this list has {count} elements, but its type says {shape[0]}", start)


def _parse_element(scanner: Scanner, element: str) -> bytes:
    if part := _complex_part(element):
        scanner.expect("(")
        real = _parse_element(scanner, part)
        scanner.expect(",")
        imaginary = _parse_element(scanner, part)
        scanner.expect(")")
        return real + imaginary
    start = scanner.offset
    literal = scanner.require(_ELEMENT, "a number")
    try:
        if literal in ("true", "false"):
            if element != "i1":
                raise numbers.BadLiteral(f"{literal} is an i1, not {element}")
            return bytes([literal == "true"])
        kind = numbers.integer_type(element)
        if kind is None:
            return numbers.float_bytes(literal, element)
        bits = numbers.integer_value(literal, element) % (1 << kind.width)
        return bits.to_bytes(BY_MLIR[element].size, "little")
    except numbers.BadLiteral as error:
        raise scanner.error(str(error), start) from None


def _complex_part(element: str) -> str | None:
    return element[len("complex<") : -1] if element.startswith("complex<") else None


def _parse_blob(scanner: Scanner, element: str, count: int) -> bytes:
    start = scanner.offset
    text = scanner.string()
    try:
        data = binascii.unhexlify(text[2:]) if text.startswith(b"0x") else None
    except binascii.Error:
        data = None
    if data is None:
        raise scanner.error('expected "0x" and then pairs of hex digits', start)
    if element == "i1":
        # TFRT's version of MLIR packs booleans, lowest bit first. Later ones give each a byte.
        if len(data) == (count + 7) // 8:
            return b"".join(map(_BITS.__getitem__, data))[:count]
        data = data.translate(_TRUTH)
    size = BY_MLIR[element].size
    if len(data) in (size, size * count):
        return data
    raise scanner.error(f"{len(data)} bytes do not make {count} elements of {element}", start)


def dense_text(dense: DenseAttr) -> str:
    dimensions = "".join(f"{dimension}x" for dimension in dense.shape)
    return f"dense<{_elements_text(dense)}> : tensor<{dimensions}{dense.type}>"


def _elements_text(dense: DenseAttr) -> str:
    data, size, count = bytes(dense.data), BY_MLIR[dense.type].size, math.prod(dense.shape)
    if count == 0:
        return ""
    if data == data[:size] * (len(data) // size):
        data = data[:size]
    is_long = len(data) > size and count > _MAX_LISTED
    # Versions of MLIR disagree on booleans in hex, and all read a list of them.
    if _PART_OF_A_BYTE.fullmatch(dense.type) or (is_long and dense.type != "i1"):
        return f'"0x{data.hex().upper()}"'
    texts = [_element_text(data[at : at + size], dense.type) for at in range(0, len(data), size)]
    for length in reversed(dense.shape) if len(texts) > 1 else ():
        texts = [f"[{', '.join(texts[at : at + length])}]" for at in range(0, len(texts), length)]
    return texts[0]


def _element_text(data: bytes, element: str) -> str:
    if part := _complex_part(element):
        half = len(data) // 2
        return f"({_element_text(data[:half], part)}, {_element_text(data[half:], part)})"
    if element == "i1":
        return "true" if data[0] else "false"
    if kind := numbers.integer_type(element):
        return str(int.from_bytes(data, "little", signed=kind.signed))
    return numbers.float_literal(data, element)
