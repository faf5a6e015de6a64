"""JSON text to and from Python values, at orjson's speed but with NaN and Infinity."""

import base64
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from asyncrt.formats.json_tensors import Tensor, describe_json, parse_json
from asyncrt.serve.offload import INLINE_WEIGHT
from asyncrt.serve.status import invalid

_NUMPY = orjson.OPT_SERIALIZE_NUMPY
_NUMBER_WEIGHT = 4  # Writing a number takes as long as reading this many bytes of JSON.
_STRING_WEIGHT = 32
_LIST_WEIGHT = 48
_SHORT = 48 << 10  # bytes of JSON that are not worth weighing

_DEEPEST = 1024  # orjson's limit
_START = 1 << 14  # bytes
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)

Convert = Callable[[Tensor], Any]


def reading_weight(text: bytes | bytearray, end: int | None = None) -> int:
    """Estimate the work of reading JSON. A list takes as long as many bytes of numbers do."""
    size = len(text) if end is None else end
    return (
        size + _LIST_WEIGHT * text.count(b"[", 0, size) if _SHORT < size < INLINE_WEIGHT else size
    )


def read_object(data: bytes | bytearray) -> dict[str, Any]:
    if len(data) >= INLINE_WEIGHT:
        _check_nesting(data[:_START])
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        value = parse_json(data)  # It takes more than the standard allows, and explains the rest.
    if type(value) is not dict:
        raise invalid(f"the body must be a JSON object, not {describe_json(value)}")
    return value


def _check_nesting(start: bytes | bytearray) -> None:
    """orjson parses a whole body, into many times its size, before it looks at the nesting."""
    brackets = _ALL_BUT_BRACKETS.sub(b"", start)
    if 2 * (brackets.count(b"[") + brackets.count(b"{")) - len(brackets) > _DEEPEST:
        raise invalid("the JSON is nested too deeply")


def write(build: Callable[[Convert], Any]) -> bytes:
    """Serialize what `build` returns. It passes each array of numbers through its argument.

    The result of that can be indexed by row. A float has the fewest digits that read back to it.
    """
    text = orjson.dumps(build(_as_they_are), option=_NUMPY)
    if b"null" in text:  # That is how orjson writes a float that is not finite.
        text = orjson.dumps(build(_with_tokens), option=_NUMPY)
    return text


def _as_they_are(numbers: Tensor) -> Any:
    return np.ascontiguousarray(numbers) if numbers.ndim else numbers[()]


def _with_tokens(numbers: Tensor) -> Any:
    if numbers.dtype.kind != "f" or np.isfinite(numbers).all():
        return _as_they_are(numbers)
    flat = _as_they_are(numbers.reshape(-1))
    tokens = np.array(orjson.dumps(flat, option=_NUMPY)[1:-1].split(b","), object)
    tokens[np.isnan(flat)] = b"NaN"
    tokens[flat == np.inf] = b"Infinity"
    tokens[flat == -np.inf] = b"-Infinity"
    return nested(list(map(orjson.Fragment, tokens)), numbers.shape)


def nested(items: list[Any], shape: tuple[int, ...]) -> Any:
    return np.array(items, object).reshape(shape).tolist()


def as_base64(string: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(string).decode()}


def weight(*arrays: Tensor) -> int:
    """Estimate the work of writing arrays element by element, for `Offloader.run`."""
    total = 0
    for array in arrays:
        if array.dtype.hasobject:
            strings = array.flat if array.size < 1 << 16 else ()  # More are heavy in any case.
            total += (
                _STRING_WEIGHT * array.size + sum(len(s) for s in strings if type(s) is bytes) // 4
            )
        else:
            total += _NUMBER_WEIGHT * array.size
    return total
