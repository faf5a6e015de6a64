"""Conversions between fallback tensors and `corert`'s tensor handles. Arrays are not copied."""

from asyncrt.registry import Compute, Site, declare_linked, ir, total_size
from asyncrt_kernels.support import check_types, value_types
from asyncrt_kernels.tfrt_tensor import HANDLE, Array, HostTensor, densify


def _declare(name: str, source: str, target: str) -> None:
    @declare_linked(
        f"tfrt_fallback_async.{name}",
        f"({source}...) -> ({target}...)",
        attributes={"device": "string"},
        syntax="operands attr-dict `:` `(` type(operands) `)` `->` `(` type(results) `)`",
    )
    def convert(site: Site) -> Compute:
        """Give each operand as the other type."""
        count = len(value_types(site.operand_types))
        check_types("the results", value_types(site.result_types), [target] * count)
        return Compute(densify if count == 1 else _densify_all, work=total_size)


def _densify_all(*tensors: HostTensor) -> list[Array]:
    return [densify(tensor) for tensor in tensors]


_declare("fallback_tensor_to_corert_tensorhandle", ir.TENSOR_TYPE, HANDLE)
_declare("corert_tensorhandle_to_fallback_tensor", HANDLE, ir.TENSOR_TYPE)
