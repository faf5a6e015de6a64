"""TensorProto to NumPy and back, with the answers of TensorFlow's C++ decoder."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asyncrt.values.dtypes import BY_NAME, BY_NUMBER, DTYPES, DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CONSTANT_SIZE, MAX_RANK
from asyncrt.values.schema import Schema
from asyncrt.values.varints import read_varints

REFERENCE_OFFSET = 100  # from a dtype's number to that of version 1's reference to it
_ENUM_NAMES = {"float16": "half", "float32": "float", "float64": "double"}
_DATA_TYPES = {
    f"DT_{_ENUM_NAMES.get(dtype.name, dtype.name).upper()}{suffix}": dtype.number + offset
    for suffix, offset in (("", 0), ("_REF", REFERENCE_OFFSET))
    for dtype in DTYPES
}

TENSOR_SCHEMA = Schema(
    "tensor",
    {
        "Dim": ["int64 size = 1", "string name = 2"],
        "TensorShapeProto": ["repeated Dim dim = 2", "bool unknown_rank = 3"],
        "TensorProto": [
            "DataType dtype = 1",
            "TensorShapeProto tensor_shape = 2",
            "bytes tensor_content = 4",
            "repeated float float_val = 5",
            "repeated double double_val = 6",
            "repeated int32 int_val = 7",
            "repeated bytes string_val = 8",
            "repeated float scomplex_val = 9",
            "repeated int64 int64_val = 10",
            "repeated bool bool_val = 11",
            "repeated double dcomplex_val = 12",
            "repeated int32 half_val = 13",
            "repeated uint32 uint32_val = 16",
            "repeated uint64 uint64_val = 17",
            "bytes float8_val = 18",
        ],
    },
    enums={"DataType": {"DT_INVALID": 0, **_DATA_TYPES}},
)

# The field that holds a dtype's values, and the type whose bits they are. Narrow integers all
# share `int_val`, and floats of a byte or less share `float8_val`.
_TYPED_FIELDS = {
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "int64": ("int64_val", "int64"),
    "uint32": ("uint32_val", "uint32"),
    "uint64": ("uint64_val", "uint64"),
    "bool": ("bool_val", "bool"),
}
# These take a byte each. TensorFlow ignores the spare bits of an integer; NumPy wants them clear.
_SUB_BYTE_MASKS = {"int4": 0xF, "uint4": 0xF, "int2": 0x3, "uint2": 0x3}
_POINTER_SIZE = 8
_LARGE = 1 << 16  # bytes
_ALIGNMENT = 16
_PLAIN_TAGS = (0x08, 0x12, 0x22)  # of the fields dtype, tensor_shape and tensor_content
_BY_NUMPY_NAME = BY_NAME | {"object": BY_NAME["string"]}


def dtype_of(array: NDArray[Any] | np.generic) -> DType:
    """Return the TensorFlow dtype of an array. An array of objects counts as strings."""
    dtype = _BY_NUMPY_NAME.get(array.dtype.name)
    if dtype is None:
        raise TypeError(f"a tensor cannot hold {array.dtype} values")
    return dtype


def decode_tensor(data: bytes | memoryview) -> NDArray[Any]:
    """Return the read-only array in a serialized TensorProto, or raise `ProgramError`."""
    if len(data) >= _LARGE and isinstance(data, bytes) and (found := _final_content(data)):
        # A program keeps `data` anyway, so the array is a view of it and nothing is copied.
        header_end, start = found
        header = TENSOR_SCHEMA.parse("TensorProto", data[:header_end])
        dtype, shape = checked_layout(header.dtype, header.tensor_shape)
        if dtype.size and math.prod(shape) and start % _ALIGNMENT == 0:
            flat = numbers_from_bytes(memoryview(data)[start:], dtype, math.prod(shape))
            flat.flags.writeable = False
            return flat.reshape(shape)
    return tensor_from_message(TENSOR_SCHEMA.parse("TensorProto", data))


def _final_content(data: bytes) -> tuple[int, int] | None:
    """Find `tensor_content` in a TensorProto that has only a dtype and a shape before it.

    Return where the field starts and where its bytes do, provided that they run to the end.
    """
    try:
        (dtype_tag, _, shape_tag, shape_size), shape_start = read_varints(data, 0, 4)
        (content_tag, size), start = read_varints(data, shape_start + shape_size, 2)
    except ProgramError:
        return None
    if (dtype_tag, shape_tag, content_tag) != _PLAIN_TAGS or not 0 < size == len(data) - start:
        return None
    return shape_start + shape_size, start


def tensor_from_message(proto: Any) -> NDArray[Any]:
    """Return the read-only array in a parsed TensorProto, or raise `ProgramError`."""
    dtype, shape = checked_layout(proto.dtype, proto.tensor_shape)
    count = math.prod(shape)
    content = proto.tensor_content
    if count == 0:
        flat = np.empty(0, dtype.numpy)
    elif not content:
        flat = _fill(_typed_values(proto, dtype), count)
    elif dtype.name == "string":
        lengths, start = read_varints(content, 0, count)
        flat = split_strings(content, start, lengths)
    else:
        flat = numbers_from_bytes(content, dtype, count)
    flat.flags.writeable = False
    try:
        return flat.reshape(shape)
    except ValueError as error:
        raise ProgramError(f"cannot make a tensor of shape {list(shape)}: {error}") from None


def checked_layout(dtype_number: int, shape_message: Any) -> tuple[DType, tuple[int, ...]]:
    """Return a stored tensor's dtype and shape, if it is safe to allocate such a tensor."""
    dtype = BY_NUMBER.get(dtype_number)
    if dtype is None:
        problem = f"the unknown dtype {dtype_number}" if dtype_number else "no dtype"
        raise ProgramError(f"the tensor has {problem}")
    if dtype.name in ("resource", "variant"):
        raise ProgramError(f"a stored {dtype.name} tensor means nothing outside TensorFlow")
    if len(shape_message.dim) > MAX_RANK:
        raise ProgramError(f"the tensor has more than {MAX_RANK} dimensions")
    shape = tuple(dim.size for dim in shape_message.dim)
    if min(shape, default=0) < 0:
        raise ProgramError(f"the tensor's shape {list(shape)} has a negative dimension")
    size = math.prod(shape) * (dtype.size or _POINTER_SIZE)
    CONSTANT_SIZE.check(size, f"a {dtype.name} tensor of shape {list(shape)}")
    return dtype, shape


def numbers_from_bytes(content: bytes | memoryview, dtype: DType, count: int) -> NDArray[Any]:
    """View `content` as exactly `count` little-endian numbers."""
    if len(content) != count * dtype.size:
        raise ProgramError(
            f"{count:,} {dtype.name} values take {count * dtype.size:,} bytes, "
            f"but the tensor has {len(content):,}"
        )
    raw = np.frombuffer(content, np.uint8)
    if dtype.name == "bool" and raw.max(initial=0) > 1:
        raise ProgramError("a bool tensor has a byte other than 0 or 1")
    return _view(raw, dtype)


def split_strings(content: bytes, start: int, lengths: Sequence[int]) -> NDArray[np.object_]:
    """Cut all of `content` from `start` on into strings of `lengths`."""
    bounds = list(itertools.accumulate(lengths, initial=start))
    if bounds[-1] != len(content):
        raise ProgramError("the lengths in a string tensor do not add up to its size")
    return np.array([content[begin:end] for begin, end in itertools.pairwise(bounds)], object)


def _view(bits: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtype.name in _SUB_BYTE_MASKS:
        bits = bits & _SUB_BYTE_MASKS[dtype.name]
    return bits.view(dtype.numpy)


def _typed_values(proto: Any, dtype: DType) -> NDArray[Any]:
    if dtype.name == "string":
        return np.array(list(proto.string_val), object)
    if dtype.name.startswith(("float8", "float4")):
        return _view(np.frombuffer(proto.float8_val, np.uint8), dtype)
    field, carrier = _TYPED_FIELDS.get(dtype.name, ("int_val", f"uint{8 * dtype.size}"))
    # Values too wide for the dtype wrap, as in a C cast.
    stored = np.int32 if field in ("int_val", "half_val") else carrier
    bits = np.array(getattr(proto, field), stored).astype(carrier, copy=False)
    per_element = dtype.size // bits.itemsize
    return _view(bits[: len(bits) - len(bits) % per_element], dtype)


def _fill(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Drop extra values, repeat the last for missing ones, and make zeros out of none."""
    if len(values) >= count:
        return values[:count]
    filled = np.zeros(count, values.dtype)
    if len(values):
        filled[: len(values)] = values
        filled[len(values) :] = values[-1:]
    elif values.dtype == object:
        filled.fill(b"")
    return filled


def encode_tensor(array: NDArray[Any] | np.generic, dtype: DType | None = None) -> bytes:
    """Serialize an array as TensorFlow does. Only a quantized tensor needs `dtype`."""
    return bytes(tensor_to_message(array, dtype).SerializeToString())


def serialize_aligned(proto: Any) -> bytes:
    """Serialize a TensorProto so that `decode_tensor` can share a large one's memory.

    The content comes last, and the name of a dimension, which means nothing, pads what is before.
    """
    data: bytes = proto.SerializeToString()
    size = len(proto.tensor_content)
    if size >= _LARGE and proto.tensor_shape.dim and (len(data) - size) % _ALIGNMENT:
        # A name takes two bytes besides its letters, and an empty one is left out.
        proto.tensor_shape.dim[0].name = " " * ((size - len(data) - 3) % _ALIGNMENT + 1)
        data = proto.SerializeToString()
    return data


def tensor_to_message(array: NDArray[Any] | np.generic, dtype: DType | None = None) -> Any:
    proto = TENSOR_SCHEMA.new("TensorProto")
    write_tensor(proto, array, dtype or dtype_of(array))
    return proto


def write_tensor(
    proto: Any, array: NDArray[Any] | np.generic, dtype: DType, *, typed: bool = False
) -> None:
    """Fill an empty TensorProto. Numbers go in `tensor_content`, or if `typed` in their field."""
    proto.dtype = dtype.number
    proto.tensor_shape.SetInParent()
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    if not dtype.size:
        strings = array.ravel().tolist()
        if not all(isinstance(string, bytes) for string in strings):
            raise TypeError("a resource or variant tensor cannot be serialized")
        proto.string_val.extend(strings)
    elif not typed:
        proto.tensor_content = array.tobytes()
    elif dtype.name.startswith(("float8", "float4")):
        proto.float8_val = array.tobytes()
    elif dtype.name in _TYPED_FIELDS:
        field, carrier = _TYPED_FIELDS[dtype.name]
        getattr(proto, field).extend(array.ravel().view(carrier).tolist())
    else:
        proto.int_val.extend(array.ravel().astype(np.int32).tolist())
