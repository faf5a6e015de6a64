"""Tensor handles that attributes spell out. Each is built once, when its op is linked."""

from asyncrt.registry import Constant, Site, declare_linked, dtypes
from asyncrt_kernels.support import attribute
from asyncrt_kernels.tfrt_tensor import HANDLE
from asyncrt_kernels.tfrt_tensor.literals import constant_tensor, read_values

_SIGNATURE = f"() -> ({HANDLE})"
_INTEGERS = ("i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64")


@declare_linked(
    "corert.const_dense_tensor",
    _SIGNATURE,
    attributes={"value": "dense"},
    syntax="$value attr-dict",
)
def const_dense_tensor(site: Site) -> Constant:
    """Give the dense tensor `value`."""
    return Constant((attribute(site, "value"),))


def _declare_from_list(name: str, dtype: dtypes.DType, kind: str) -> None:
    @declare_linked(
        name, _SIGNATURE, attributes={"shape": "array<i64>", "value": kind}, syntax="attr-dict"
    )
    def from_list(site: Site) -> Constant:
        """Give a tensor of `shape` from the list `value`. A single element fills it."""
        values = read_values("value", site.attributes["value"], dtype)
        return Constant((constant_tensor(site.attributes["shape"], values),))


_declare_from_list("corert.const_string_tensor", dtypes.BY_NAME["string"], "aggregate")
for _type in (*_INTEGERS, "f16", "bf16", "f32", "f64"):
    _declare_from_list(
        f"corert.create_dense_tensor.{_type}", dtypes.BY_MLIR[_type], f"array<{_type}>"
    )
