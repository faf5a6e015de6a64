"""An async dataflow executor in the style of TFRT. Only the names exported here are public."""

from typing import TYPE_CHECKING

from asyncrt.ir import Program
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.chain import Chain, ready_chain
from asyncrt.values.errors import Cancelled, KernelError, Overloaded, ProgramError

if TYPE_CHECKING:
    from asyncrt.values.tensor import FallbackTensor
else:

    def __getattr__(name):
        # It needs NumPy, which programs of scalars should not wait for.
        if name == "FallbackTensor":
            from asyncrt.values.tensor import FallbackTensor

            return FallbackTensor
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AsyncValue",
    "Cancelled",
    "Chain",
    "FallbackTensor",
    "KernelError",
    "Overloaded",
    "Program",
    "ProgramError",
    "ready_chain",
]
