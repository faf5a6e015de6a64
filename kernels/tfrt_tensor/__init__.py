"""The type `!tfrt_tensor.tensor`, which TFRT's tensor dialects share. Importing it needs no NumPy.

A register of this type holds a NumPy array, a `ScalarTensor` or a `CooTensor`. Kernels write into
such arrays, so whatever comes from a caller, a constant or a tensor handle is copied on the way in.
"""

from typing import Any

import asyncrt
from asyncrt.registry import ValueType, declare_type
from asyncrt_kernels.tfrt_tensor.layouts import (
    Array,
    CooTensor,
    HostTensor,
    ScalarTensor,
    Shape,
    check_shape,
    densify,
    format_list,
    require_dense,
)
from asyncrt_kernels.tfrt_tensor.printing import format_tensor

__all__ = [
    "HANDLE",
    "TENSOR",
    "Array",
    "CooTensor",
    "HostTensor",
    "ScalarTensor",
    "Shape",
    "accept",
    "check_shape",
    "densify",
    "expose",
    "format_list",
    "format_tensor",
    "require_dense",
]

TENSOR = "!tfrt_tensor.tensor"
HANDLE = "!corert.tensorhandle"  # holds the same values, but no kernel writes into them


def accept(value: Any) -> Array:
    return asyncrt.FallbackTensor(value).numpy()


def expose(tensor: HostTensor) -> "asyncrt.FallbackTensor":
    return asyncrt.FallbackTensor(densify(tensor))


declare_type(TENSOR, ValueType(accept=lambda value: accept(value).copy(), expose=expose))
