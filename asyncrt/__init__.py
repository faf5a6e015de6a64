"""An async dataflow executor in the style of TFRT. Only the names exported here are public."""

import importlib as _importlib
import typing as _typing

from asyncrt.frontend.runtime import Runtime, load
from asyncrt.ir import Program
from asyncrt.observe.events import Observer
from asyncrt.runtime.core.terms import remaining
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.chain import Chain, ready_chain
from asyncrt.values.errors import Cancelled, KernelError, Overloaded, ProgramError

# These load on first use. Running a program of scalars needs none of them, and so starts sooner.
_LAZY = {
    "ChromeTrace": "observe.chrome_trace",
    "FallbackTensor": "values.tensor",
    "Function": "frontend.function",
    "ModelServer": "serve.server",
    "OpenTelemetry": "observe.opentelemetry",
    "TraceWarning": "frontend.checks.findings",
    "batched": "frontend.kernel",
    "benchmark": "bench.api",
    "cond": "frontend.control_flow",
    "function": "frontend.function_decorator",
    "kernel": "frontend.kernel",
    "map": "frontend.control_flow",
    "override": "frontend.override",
    "parse": "frontend.files",
    "recover": "frontend.control_flow",
    "save": "frontend.files",
    "to_mlir": "frontend.files",
    "while_loop": "frontend.control_flow",
}

if _typing.TYPE_CHECKING:
    from asyncrt.bench.api import benchmark
    from asyncrt.frontend.checks.findings import TraceWarning
    from asyncrt.frontend.control_flow import cond, map, recover, while_loop
    from asyncrt.frontend.files import parse, save, to_mlir
    from asyncrt.frontend.function import Function
    from asyncrt.frontend.function_decorator import function
    from asyncrt.frontend.kernel import batched, kernel
    from asyncrt.frontend.override import override
    from asyncrt.observe.chrome_trace import ChromeTrace
    from asyncrt.observe.opentelemetry import OpenTelemetry
    from asyncrt.serve.server import ModelServer
    from asyncrt.values.tensor import FallbackTensor
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
    "AsyncValue",
    "Cancelled",
    "Chain",
    "ChromeTrace",
    "FallbackTensor",
    "Function",
    "KernelError",
    "ModelServer",
    "Observer",
    "OpenTelemetry",
    "Overloaded",
    "Program",
    "ProgramError",
    "Runtime",
    "TraceWarning",
    "batched",
    "benchmark",
    "cond",
    "function",
    "kernel",
    "load",
    "map",
    "override",
    "parse",
    "ready_chain",
    "recover",
    "remaining",
    "save",
    "to_mlir",
    "while_loop",
]
