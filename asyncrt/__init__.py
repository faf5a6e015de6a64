"""An async dataflow executor in the style of TFRT. Only the names exported here are public."""

from asyncrt.ir import Program
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.chain import Chain, ready_chain
from asyncrt.values.errors import Cancelled, KernelError, Overloaded, ProgramError

__all__ = [
    "AsyncValue",
    "Cancelled",
    "Chain",
    "KernelError",
    "Overloaded",
    "Program",
    "ProgramError",
    "ready_chain",
]
