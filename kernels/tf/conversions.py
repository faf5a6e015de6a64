"""From one dtype to another: casts, buckets and the parts of complex numbers."""

import itertools

import numpy as np

from asyncrt.registry import Site, dtypes
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.elementwise import declare_ufunc
from asyncrt_kernels.tf.support import COMPLEX, FLOAT32, DType, Tensor

_COMPLEX64 = dtypes.BY_NAME["complex64"]
_PARTS = {"complex64": "float32", "complex128": "float64"}
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}
_FIXED_SIZE = frozenset(dtype.name for dtype in dtypes.DTYPES if dtype.size)
_WHOLE_BYTES = frozenset(name for name in _FIXED_SIZE if not name.endswith(("int2", "int4")))


@tf_op("Cast", "x: SrcT -> y: DstT", fresh=True)
def cast(site: Site, *, SrcT: DType, DstT: DType, Truncate: bool = False) -> Body:
    if SrcT is not DstT and not {SrcT.name, DstT.name} <= _FIXED_SIZE:
        raise ValueError(f"cannot cast {SrcT.name} to {DstT.name}")
    target = DstT.numpy
    rounds_anyway = DstT.name == "bfloat16" and SrcT.name != "float32"  # as TensorFlow does
    if Truncate and _precision(SrcT) > _precision(DstT) > 0 and not rounds_anyway:
        if {SrcT.name, DstT.name} - _MANTISSA_BITS.keys():
            raise ValueError(f"Truncate is not supported from {SrcT.name} to {DstT.name}")
        dropped = _precision(SrcT) - _precision(DstT)
        return lambda x: _clear_low_bits(x, dropped).astype(target)
    if SrcT.name in COMPLEX and DstT.name not in COMPLEX:
        return lambda x: x.real.astype(target)
    return lambda x: x.astype(target)


def _precision(dtype: DType) -> int:
    """The bits in the mantissa, or 0 for an integer. For float8, any small number will do."""
    return _MANTISSA_BITS.get(_PARTS.get(dtype.name, dtype.name), "float" in dtype.name)


def _clear_low_bits(x: Tensor, count: int) -> Tensor:
    bits = x.view(f"u{x.itemsize}")
    return np.where(np.isnan(x), x, (bits >> count << count).view(x.dtype))


@tf_op("Bitcast", "input: T -> output: type", T=_WHOLE_BYTES, type=_WHOLE_BYTES)
def bitcast(site: Site, *, T: DType, type: DType) -> Body:
    target = type.numpy
    if T.size == type.size:
        return lambda x: x.view(target)
    if T.size > type.size:
        return lambda x: x.ravel().view(target).reshape(*x.shape, T.size // type.size)

    def join(x: Tensor) -> Tensor:
        if x.shape[-1:] != (type.size // T.size,):
            raise ValueError(f"cannot bitcast {T.name} of shape {list(x.shape)} to {type.name}")
        return x.ravel().view(target).reshape(x.shape[:-1])

    return join


@tf_op(
    "Bucketize",
    "input: T -> output: int32",
    T={"int32", "int64", "float32", "float64"},
    fresh=True,
    work=lambda x: 20 * x.size,
)
def bucketize(site: Site, *, T: DType, boundaries: tuple[float, ...]) -> Body:
    if any(low > high for low, high in itertools.pairwise(boundaries)):
        raise ValueError("the boundaries must be sorted")
    # As in C++, an integer is compared with a float32 as a float32.
    common = np.float64 if T.name == "float64" else np.float32
    edges = np.array(boundaries, np.float32).astype(common)
    return lambda x: edges.searchsorted(x.astype(common), "right").astype(np.int32)


def _check_parts(whole: DType, part: DType) -> None:
    if _PARTS.get(whole.name) != part.name:
        raise ValueError(f"{whole.name} is not a complex type with parts of {part.name}")


@tf_op("Complex", "real: T, imag: T -> out: Tout", fresh=True)
def complex_(site: Site, *, T: DType = FLOAT32, Tout: DType = _COMPLEX64) -> Body:
    _check_parts(Tout, T)

    def body(real: Tensor, imag: Tensor) -> Tensor:
        result = np.empty(np.broadcast(real, imag).shape, Tout.numpy)
        result.real, result.imag = real, imag
        return result

    return body


def _declare_part(name: str, signature: str, part: Body) -> None:
    @tf_op(name, signature, T=COMPLEX, fresh=True)
    def bind(site: Site, *, T: DType = _COMPLEX64, Tout: DType = FLOAT32) -> Body:
        _check_parts(T, Tout)
        return part


_declare_part("Real", "input: T -> output: Tout", lambda z: z.real.copy())
_declare_part("Imag", "input: T -> output: Tout", lambda z: z.imag.copy())
_declare_part("Angle", "input: T -> output: Tout", lambda z: np.arctan2(z.imag, z.real))
_declare_part("ComplexAbs", "x: T -> y: Tout", np.absolute)
declare_ufunc("Conj", "input: T -> output: T", np.conjugate, COMPLEX)
