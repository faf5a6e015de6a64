"""Kernels that create a dense tensor or write into one."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrt.registry import Compute, Site, declare, declare_linked, dtypes, ir, total_size
from asyncrt.registry.syntax import OpParser
from asyncrt_kernels.support import attribute, failure
from asyncrt_kernels.tfrt_dht.suffixes import DTYPES, RANKS
from asyncrt_kernels.tfrt_tensor import TENSOR, Array, check_shape, require_dense
from asyncrt_kernels.tfrt_tensor.literals import read_values

_INTO = f"({TENSOR}, !tfrt.chain) -> (!tfrt.chain)"
_PARTS = {"complex64": "f32", "complex128": "f64"}


def _operands_then(name: str) -> Callable[[OpParser], None]:
    """The form `%tensor, %chain 4 : i32`, where a number is written with its type."""

    def parse(parser: OpParser) -> None:
        parser.operands()
        parser.attributes[name] = parser.attribute()
        parser.attributes.update(parser.attribute_dict())
        parser.result_types.append(ir.CHAIN_TYPE)

    return parse


def _overwrite(dtype: dtypes.DType, tensor: Array, values: Array) -> None:
    """Set every element. Real `values` for a complex tensor are pairs of its two parts."""
    require_dense(dtype, tensor)
    target = tensor.reshape(-1).view(values.dtype)
    if values.size != target.size:
        what = "values for the"
        if target.dtype != tensor.dtype:
            what = "real and imaginary values for the complex"
        raise failure(
            f"Incorrect number of {what} tensor: {values.size}, but expected {target.size}"
        )
    target[:] = values


def _declare_family(suffix: str, dtype: dtypes.DType) -> None:
    written = _PARTS.get(suffix, dtype.mlir)  # the type of the numbers in attributes

    def create_uninitialized_tensor(site: Site) -> Compute:
        """Make a tensor of `shape` for other kernels to write into. It starts as zeros."""
        shape = check_shape(attribute(site, "shape"), dtype.size)
        return Compute(functools.partial(np.zeros, shape, dtype.numpy))

    for rank in RANKS:
        declare_linked(
            f"tfrt_dht.create_uninitialized_tensor.{suffix}.{rank}",
            f"() -> ({TENSOR})",
            attributes={"shape": "array<i64>"},
            syntax="$shape attr-dict",
        )(create_uninitialized_tensor)

    @declare(
        f"tfrt_dht.fill_tensor_with_constant.{suffix}",
        _INTO,
        attributes={"value": written},
        syntax=_operands_then("value"),
        work=total_size,
    )
    def fill_tensor_with_constant(tensor: Array, *, value: float) -> None:
        """Set every element to `value`."""
        require_dense(dtype, tensor)
        tensor.fill(value)

    @declare_linked(
        f"tfrt_dht.set_tensor_with_constant_values.{suffix}",
        _INTO,
        attributes={"values": f"array<{written}>"},
        syntax=_operands_then("values"),
    )
    def set_tensor_with_constant_values(site: Site) -> Compute:
        """Set the elements to `values`, which for a complex tensor are pairs of parts."""
        values = read_values("values", site.attributes["values"], dtypes.BY_MLIR[written])
        return Compute(lambda tensor: _overwrite(dtype, tensor, values), work=total_size)

    @declare(
        f"tfrt_dht.set_tensor_with_values.{suffix}",
        f"({TENSOR}, !tfrt.chain, {dtype.mlir}...) -> (!tfrt.chain)",
    )
    def set_tensor_with_values(tensor: Array, *values: Any) -> None:
        """Set the elements to the other operands."""
        _overwrite(dtype, tensor, np.array(values, dtype.numpy))


for _suffix, _dtype in DTYPES.items():
    _declare_family(_suffix, _dtype)
