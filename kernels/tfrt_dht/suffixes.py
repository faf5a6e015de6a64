"""The dtypes and ranks that end the names of a family of kernels."""

from asyncrt.registry import dtypes

_INTEGERS = ("i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64")

DTYPES = {
    **{name: dtypes.BY_MLIR[name] for name in (*_INTEGERS, "f16", "bf16", "f32", "f64")},
    **{name: dtypes.BY_NAME[name] for name in ("bool", "complex64", "complex128")},
}
RANKS = range(6)
