"""Tensors and `tf.Example`s from JSON, by the rules of TensorFlow Serving's REST API.

These functions take what a JSON parser gave, and raise `ProgramError` for what does not fit. They
check the type of every token, because `np.array` would take "2", true and null for numbers.
"""

import base64
import itertools
import json
import reprlib
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asyncrt.formats.tensor_literals import with_default_dtype
from asyncrt.values.dtypes import BY_NAME, DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.example_proto import EXAMPLE_SCHEMA
from asyncrt.values.limits import MAX_RANK, REQUEST_SIZE

Tensor = NDArray[Any]

# The tokens that each kind of NumPy dtype takes, and their name in an error. bfloat16's kind is V.
_TOKENS = {
    "f": (frozenset([float, int]), "a number"),
    "V": (frozenset([float, int]), "a number"),
    "i": (frozenset([int]), "an integer"),
    "u": (frozenset([int]), "an integer"),
    "b": (frozenset([bool]), "true or false"),
}
_STRUCT_CODES = {"float32": "f", "float64": "d", "int32": "i", "int64": "q", "uint8": "B"}
_FEATURE_KINDS = {
    float: "float_list",
    int: "int64_list",
    bool: "int64_list",
    str: "bytes_list",
    bytes: "bytes_list",
    dict: "bytes_list",
}
_LONGEST_INTEGER = 20  # characters, in 64 bits
_URL_SAFE = str.maketrans("-_", "+/")


def parse_json(data: bytes | bytearray) -> Any:
    """Parse JSON that may hold NaN and Infinity, and strings that are not UTF-8."""
    try:
        return json.loads(data.decode("utf-8-sig", "surrogateescape"), parse_int=_integer)
    except json.JSONDecodeError as error:
        raise ProgramError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise ProgramError("the JSON is nested too deeply") from None


def _integer(token: str) -> int | float:
    """An integer too long for any dtype is a float, which at worst is infinite."""
    return int(token) if len(token) <= _LONGEST_INTEGER else float(token)


def describe_json(value: Any) -> str:
    """Name a value in an error, briefly however large it is."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return reprlib.repr(value)


def read_predict_inputs(
    body: Mapping[str, Any], dtypes: Mapping[str, DType | None], *, booleans: bool = True
) -> dict[str, Tensor]:
    """Return a tensor for each of `dtypes`, from a body with `instances` or `inputs`.

    `booleans` is as for `read_tensor`.
    """
    if ("instances" in body) == ("inputs" in body):
        raise ProgramError("the body must have exactly one of 'instances' and 'inputs'")
    if "instances" in body:
        columns = _rows_to_columns(body["instances"], dtypes)
    elif _names_inputs(body["inputs"]):
        columns = body["inputs"]
    else:
        columns = {_only_input(dtypes, "'inputs'"): body["inputs"]}
    tensors = {}
    for name, dtype in dtypes.items():
        if name not in columns:
            raise ProgramError(f"'inputs' lacks the input {name!r}")
        try:
            tensors[name] = read_tensor(columns[name], dtype, booleans=booleans)
        except ProgramError as error:
            raise ProgramError(f"input {name!r}: {error.message}") from None
    return tensors


def _rows_to_columns(rows: Any, dtypes: Mapping[str, DType | None]) -> dict[str, Any]:
    if type(rows) is not list or not rows:
        raise ProgramError("'instances' must be a list that is not empty")
    if not _names_inputs(rows[0]):
        return {_only_input(dtypes, "each instance"): rows}
    for index, row in enumerate(rows):
        if not _names_inputs(row) or row.keys() != dtypes.keys():
            raise ProgramError(
                f"instance {index} must be an object with exactly the inputs {list(dtypes)}"
            )
    return {name: [row[name] for row in rows] for name in dtypes}


def _only_input(dtypes: Mapping[str, DType | None], what: str) -> str:
    if len(dtypes) != 1:
        raise ProgramError(f"{what} must be an object that names the inputs {list(dtypes)}")
    return next(iter(dtypes))


def _names_inputs(value: Any) -> bool:
    return type(value) is dict and not _is_base64(value)


def _is_base64(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and type(value.get("b64")) is str


def may_hold_booleans(text: bytes | bytearray) -> bool:
    """Whether JSON text has the word true or false. No number has an r or an l to search from."""
    for word, letter in ((b"true", b"r"), (b"false", b"l")):
        first = text.find(letter)  # Finding one byte is many times quicker than finding a word.
        if first >= 0 and text.find(word, max(first - 2, 0), text.rfind(letter) + 3) >= 0:
            return True
    return False


def read_tensor(value: Any, dtype: DType | None, *, booleans: bool = True) -> Tensor:
    """Return the tensor whose shape is the nesting of `value`. With no dtype, the tokens choose.

    Pass `booleans=False` if `value` is known to hold none. Numbers are then read far more quickly.
    """
    if not booleans and dtype is not None and (numbers := _packed(value, dtype)) is not None:
        return numbers
    shape, items = flatten(value)
    tensor = _read_untyped(items) if dtype is None else read_elements(items, dtype)
    return tensor.reshape(shape)


def _packed(value: Any, dtype: DType) -> Tensor | None:
    """Convert nested lists of numbers a row at a time, or return None if anything is amiss.

    `struct` refuses a row of the wrong length, an integer out of range, and every wrong token but
    true and false. So no token needs a check of its own, which would take longer than the rest.
    """
    code = _STRUCT_CODES.get(dtype.name)
    if code is None or type(value) is not list or not value:
        return None
    shape: list[int] = []
    rows = [value]
    try:
        while type(rows[0][0]) is list and len(shape) < MAX_RANK - 1:
            shape.append(len(rows[0]))
            rows = rows[0] if len(rows) == 1 else _joined(rows, len(shape))
        pack = struct.Struct(f"={len(rows[0])}{code}").pack
        data = b"".join(itertools.starmap(pack, rows))
    except (IndexError, OverflowError, TypeError, struct.error):
        return None
    return np.ndarray((*shape, len(rows[0])), dtype.numpy, data)


def flatten(value: Any) -> tuple[list[int], list[Any]]:
    """Return the shape of nested lists, and the items of the innermost in order."""
    shape: list[int] = []
    items = [value]
    while items and type(items[0]) is list:
        if len(shape) == MAX_RANK:
            raise ProgramError(f"lists are nested more than {MAX_RANK} deep")
        shape.append(len(items[0]))
        items = items[0] if len(items) == 1 else _joined(items, len(shape))
    return shape, items


def _joined(lists: list[Any], depth: int) -> list[Any]:
    if set(map(type, lists)) != {list} or len(set(map(len, lists))) != 1:
        raise ProgramError(f"the lists at depth {depth} do not all have one length")
    return list(itertools.chain.from_iterable(lists))


def read_elements(items: list[Any], dtype: DType) -> Tensor:
    """Return a vector of the tokens in `items`."""
    if dtype.name == "string":
        return np.array([read_string(item) for item in items], object)
    target = dtype.numpy
    if target.kind not in _TOKENS:
        raise ProgramError(f"{dtype.name} values have no form in JSON")
    allowed, noun = _TOKENS[target.kind]
    if not allowed.issuperset(map(type, items)):
        wrong = next(item for item in items if type(item) not in allowed)
        raise ProgramError(f"{describe_json(wrong)} is not {noun}, as {dtype.name} needs")
    if (numbers := _packed(items, dtype)) is not None:
        return numbers
    if target.kind in "fV":
        with np.errstate(over="ignore"):  # A number that is too large becomes infinite.
            return np.array(items, np.float64).astype(target)
    try:
        return np.array(items, target)
    except OverflowError:
        limits = np.iinfo(target)
        wrong = next(item for item in items if not limits.min <= item <= limits.max)
        raise ProgramError(f"{wrong} is outside the range of {dtype.name}") from None


def _read_untyped(items: list[Any]) -> Tensor:
    types = set(map(type, items))
    if types == {int}:
        tensor: Tensor = with_default_dtype(read_elements(items, BY_NAME["int64"]))
        return tensor
    name = "bool" if types == {bool} else "string" if types & {str, bytes, dict} else "float32"
    return read_elements(items, BY_NAME[name])


def read_string(item: Any) -> bytes:
    """Return the bytes of a string or of `{"b64": ...}`, which a parser may have decoded."""
    if type(item) is bytes:
        return item
    try:
        if type(item) is str:
            return item.encode("utf-8", "surrogateescape")
        if _is_base64(item):
            # As in TensorFlow Serving, line breaks are skipped and the padding is optional.
            text = "".join(item["b64"].split()).translate(_URL_SAFE).rstrip("=")
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        problem = "valid Unicode" if type(item) is str else "valid base64"
        text = item if type(item) is str else item["b64"]
        raise ProgramError(f"{describe_json(text)} is not {problem}") from None
    raise ProgramError(f'{describe_json(item)} is neither a string nor {{"b64": ...}}')


def read_examples(body: Mapping[str, Any]) -> Tensor:
    """Return the serialized `tf.Example`s of a body with `examples`, and perhaps a `context`.

    The context comes before each example, since the later of two features with one name wins.
    """
    examples = body.get("examples")
    if type(examples) is not list or not examples:
        raise ProgramError("'examples' must be a list that is not empty")
    context = encode_example(body["context"]) if "context" in body else b""
    return with_context(context, [encode_example(example) for example in examples])


def with_context(context: bytes, examples: list[bytes]) -> Tensor:
    """Return a vector of serialized examples, each with a copy of the context before it."""
    REQUEST_SIZE.check(len(context) * len(examples), "the context, once for each example,")
    return np.array([context + example for example in examples], object)


def encode_example(features: Any) -> bytes:
    """Serialize an object of features as a `tf.Example`. Each one's tokens choose its kind."""
    if type(features) is not dict:
        raise ProgramError(f"an example must be an object, not {describe_json(features)}")
    example = EXAMPLE_SCHEMA.new("Example")
    for name, value in features.items():
        try:
            _fill_feature(example.features.feature[name], value if type(value) is list else [value])
        except ValueError as error:  # Protobuf raises it too, for a name that is not Unicode.
            raise ProgramError(f"feature {describe_json(name)}: {error}") from None
    return bytes(example.SerializeToString())


def _fill_feature(feature: Any, items: list[Any]) -> None:
    kinds = {_FEATURE_KINDS.get(type(item)) for item in items}
    if None in kinds:
        bad = next(item for item in items if type(item) not in _FEATURE_KINDS)
        raise ProgramError(f"it must be a value or a flat list of them, not {describe_json(bad)}")
    if len(kinds) > 1:
        first = _FEATURE_KINDS[type(items[0])]
        other = next(item for item in items if _FEATURE_KINDS[type(item)] != first)
        pair = f"{describe_json(items[0])} and {describe_json(other)}"
        raise ProgramError(f"it mixes kinds of value, {pair}: 1.0 is a float, and 1 is an integer")
    if "bytes_list" in kinds:
        feature.bytes_list.value.extend(map(read_string, items))
    elif "int64_list" in kinds:
        feature.int64_list.value.extend(map(int, items))
    elif "float_list" in kinds:
        feature.float_list.value.extend(read_elements(items, BY_NAME["float32"]).tolist())
