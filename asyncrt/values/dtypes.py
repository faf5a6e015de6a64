"""Element types, under their TensorFlow, MLIR and NumPy names."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class DType(NamedTuple):
    name: str  # TensorFlow's
    number: int  # in TensorFlow's DataType enum
    mlir: str
    size: int  # bytes per element in memory; 0 where elements are Python objects
    storage: str  # the NumPy or ml_dtypes scalar type that holds it

    @property
    def numpy(self) -> np.dtype[Any]:
        return _numpy_dtype(self.storage)


@functools.cache
def _numpy_dtype(storage: str) -> np.dtype[Any]:
    # Both imports are slow, and programs of scalars need neither.
    import numpy as np

    home = np if hasattr(np, storage) else importlib.import_module("ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(getattr(home, storage))
    return dtype


DTYPES = (
    DType("float32", 1, "f32", 4, "float32"),
    DType("float64", 2, "f64", 8, "float64"),
    DType("int32", 3, "i32", 4, "int32"),
    DType("uint8", 4, "ui8", 1, "uint8"),
    DType("int16", 5, "i16", 2, "int16"),
    DType("int8", 6, "i8", 1, "int8"),
    DType("string", 7, "!corert.string", 0, "object_"),
    DType("complex64", 8, "complex<f32>", 8, "complex64"),
    DType("int64", 9, "i64", 8, "int64"),
    DType("bool", 10, "i1", 1, "bool_"),
    DType("qint8", 11, "!corert.qint8", 1, "int8"),
    DType("quint8", 12, "!corert.quint8", 1, "uint8"),
    DType("qint32", 13, "!corert.qint32", 4, "int32"),
    DType("bfloat16", 14, "bf16", 2, "bfloat16"),
    DType("qint16", 15, "!corert.qint16", 2, "int16"),
    DType("quint16", 16, "!corert.quint16", 2, "uint16"),
    DType("uint16", 17, "ui16", 2, "uint16"),
    DType("complex128", 18, "complex<f64>", 16, "complex128"),
    DType("float16", 19, "f16", 2, "float16"),
    DType("resource", 20, "!corert.resource", 0, "object_"),
    DType("variant", 21, "!corert.variant", 0, "object_"),
    DType("uint32", 22, "ui32", 4, "uint32"),
    DType("uint64", 23, "ui64", 8, "uint64"),
    DType("float8_e5m2", 24, "f8E5M2", 1, "float8_e5m2"),
    DType("float8_e4m3fn", 25, "f8E4M3FN", 1, "float8_e4m3fn"),
    DType("float8_e4m3fnuz", 26, "f8E4M3FNUZ", 1, "float8_e4m3fnuz"),
    DType("float8_e4m3b11fnuz", 27, "f8E4M3B11FNUZ", 1, "float8_e4m3b11fnuz"),
    DType("float8_e5m2fnuz", 28, "f8E5M2FNUZ", 1, "float8_e5m2fnuz"),
    DType("int4", 29, "i4", 1, "int4"),
    DType("uint4", 30, "ui4", 1, "uint4"),
    DType("int2", 31, "i2", 1, "int2"),
    DType("uint2", 32, "ui2", 1, "uint2"),
    DType("float4_e2m1fn", 33, "f4E2M1FN", 1, "float4_e2m1fn"),
)
BY_NAME = {dtype.name: dtype for dtype in DTYPES}
BY_NUMBER = {dtype.number: dtype for dtype in DTYPES}
BY_MLIR = {dtype.mlir: dtype for dtype in DTYPES}
