"""The tensor that users see, and the conversions from their values to the arrays in registers."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from asyncrt.values.dtypes import BY_NUMBER, DType
from asyncrt.values.tensor_proto import TENSOR_SCHEMA, dtype_of, encode_tensor, tensor_from_message

# The dtypes that need no second look. The test is on the path of every call.
_PLAIN = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))
_BYTES = frozenset([bytes])
_ARRAY, _allocate = np.ndarray, object.__new__  # `expose` is too quick to look these up.


class FallbackTensor:
    """An eager tensor: a NumPy array, or a TensorFlow tensor kept as it is.

    It shares the memory of what it wraps. Strings are object arrays of `bytes`, and a quantized
    tensor is an array of the integers that store it.
    """

    __slots__ = ("_stored_dtype", "_value")
    _value: Any
    _stored_dtype: DType | None  # where the array's own dtype does not say it all

    def __init__(self, array: Any) -> None:
        if type(array) is np.ndarray and array.dtype in _PLAIN:
            self._value, self._stored_dtype = array, None
        elif isinstance(array, FallbackTensor):
            self._value, self._stored_dtype = array._value, array._stored_dtype
        elif _is_tensorflow(array):
            self._value, self._stored_dtype = array, BY_NUMBER[array.dtype.as_datatype_enum]
        else:
            self._value, self._stored_dtype = as_array(array), None

    @classmethod
    def from_proto(cls, data: bytes) -> FallbackTensor:
        """Decode a serialized TensorProto. Raises `ProgramError` if it is not a valid one."""
        proto = TENSOR_SCHEMA.parse("TensorProto", data)
        tensor = cls(tensor_from_message(proto).copy())  # The caller may write to a copy.
        tensor._stored_dtype = BY_NUMBER[proto.dtype]
        return tensor

    def to_proto(self) -> bytes:
        """Serialize as a TensorProto."""
        return encode_tensor(self.numpy(), self._stored_dtype)

    def numpy(self) -> NDArray[Any]:
        """Return the array, without a copy."""
        value = self._value
        return value if type(value) is np.ndarray else as_array(value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stored_dtype.numpy if self._stored_dtype else self.numpy().dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._value.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __repr__(self) -> str:
        name = (self._stored_dtype or dtype_of(self._value)).name
        values = np.array2string(self.numpy(), separator=", ", prefix="FallbackTensor(")
        return f"FallbackTensor({values}, dtype={name})"


def expose(value: Any) -> FallbackTensor:
    """Wrap what a register holds. An array there is in order already, so this skips the checks."""
    if type(value) is not _ARRAY:
        return FallbackTensor(value)
    tensor: FallbackTensor = _allocate(FallbackTensor)
    tensor._value = value
    tensor._stored_dtype = None
    return tensor


def _is_tensorflow(value: Any) -> bool:
    return type(value).__module__.startswith("tensorflow.") and hasattr(value, "numpy")


def as_array(value: Any) -> NDArray[Any]:
    """Return any array-like as the array that a register holds, without a copy where possible.

    Raises `TypeError` or `ValueError` with the reason.
    """
    if type(value) is np.ndarray:
        if value.dtype in _PLAIN:
            return value
        if value.dtype.kind == "O":
            return _as_strings(value)
    elif isinstance(value, np.generic) and value.dtype in _PLAIN:
        return np.asarray(value)
    if isinstance(value, FallbackTensor):
        return value.numpy()
    if _is_tensorflow(value) and not (value.dtype.is_floating or value.dtype.is_integer):
        value = value.numpy()
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    array = np.asarray(value)
    if array.dtype.kind in "OSUT":
        return _as_strings(value)
    dtype_of(array)  # Refuses dates, records and the like.
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _as_strings(value: Any) -> NDArray[np.object_]:
    # Start again from `value`: NumPy's own string types drop trailing zero bytes.
    array: NDArray[np.object_] = np.asarray(value, np.object_)
    items = array.ravel().tolist()
    if _BYTES.issuperset(map(type, items)):
        return array
    if isinstance(value, np.ndarray) and not value.ndim and not isinstance(items[0], str | bytes):
        return array  # a resource or a variant
    return np.array([_as_bytes(item) for item in items], np.object_).reshape(array.shape)


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode("utf-8", "surrogateescape")
    if isinstance(item, bytes):
        return bytes(item)
    raise TypeError(
        f"a tensor holds only numbers of up to 64 bits or only strings, not {reprlib.repr(item)}"
    )


def convert(value: Any, dtype: DType) -> NDArray[Any]:
    """Return `value` as an array of `dtype`. A float may be rounded; any other loss is refused.

    Raises `TypeError` or `ValueError` with the reason.
    """
    array = as_array(value)
    target = dtype.numpy
    if array.dtype == target:
        return array
    if array.size == 0:
        return np.empty(array.shape, target)
    if "O" in (array.dtype.kind, target.kind):
        raise TypeError(f"expected {dtype.name} values, not {dtype_of(array).name}")
    source = array if array.dtype in _PLAIN else array.astype(np.float64)
    drops_imaginary = source.dtype.kind == "c" and target.kind != "c"
    with np.errstate(all="ignore"):
        converted: NDArray[Any] = (source.real if drops_imaginary else source).astype(target)
        if "float" in dtype.name or target.kind == "c":
            lost = np.isfinite(source) & ~np.isfinite(converted)
        else:
            # A round trip misses a change of sign, and a comparison misses what float64 rounds.
            lost = (converted.astype(source.dtype) != source) | ((converted < 0) != (source < 0))
        if drops_imaginary:
            lost |= source.imag != 0
    if lost.any():
        first = array[lost].flat[0]
        raise ValueError(f"expected {dtype.name} values, and {first} does not convert without loss")
    return converted
