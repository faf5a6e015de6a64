"""Host tensors as TFRT prints them."""

from collections.abc import Iterator

from asyncrt_kernels.support import scientific
from asyncrt_kernels.tfrt_tensor.layouts import (
    Array,
    CooTensor,
    HostTensor,
    ScalarTensor,
    format_list,
)

_SHOWN = 16
_STRINGS_WITHOUT_ELLIPSIS = 32  # TFRT's own threshold, although it shows only 16 of them too

_DTYPE_NAMES = {
    "bool": "i1",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
_PRINTED_AS_BITS = {"float16": "fp16", "bfloat16": "bf16"}


def _format_element(element: object) -> str:
    match element:
        case int():
            return str(int(element))
        case float():
            return scientific(element)
        case complex():
            return f"({scientific(element.real)},{scientific(element.imag)})"
        case bytes():
            return f'"{element.decode("utf-8", "surrogateescape")}"'
    return f"<{type(element).__name__}>"


def _format_elements(array: Array) -> Iterator[str]:
    flat = array.ravel()
    if prefix := _PRINTED_AS_BITS.get(flat.dtype.name):
        return (f"{prefix}({bits})" for bits in flat.view("uint16").tolist())
    return map(_format_element, flat.tolist())


def _format_start(array: Array, most_without_ellipsis: int) -> str:
    more = ["... "] if array.size > most_without_ellipsis else []
    return format_list([*_format_elements(array.flat[:_SHOWN]), *more])


def format_tensor(tensor: HostTensor) -> str:
    shape = format_list(tensor.shape)
    name = tensor.dtype.name
    head = f"dtype = {_DTYPE_NAMES.get(name, name)}, shape = {shape}"
    if isinstance(tensor, ScalarTensor):
        (value,) = _format_elements(tensor.values)
        return f"ScalarHostTensor {head}, value = {value}"
    if isinstance(tensor, CooTensor):
        indices = format_list(_format_elements(tensor.indices))
        values = format_list(_format_elements(tensor.values))
        return f"CooHostTensor {head}, indices = {indices}, values = {values}\n"
    if tensor.dtype.hasobject:
        values = _format_start(tensor, _STRINGS_WITHOUT_ELLIPSIS)
        return f"StringHostTensor shape = {shape}, values = {values}"
    return f"DenseHostTensor {head}, values = {_format_start(tensor, _SHOWN)}"
