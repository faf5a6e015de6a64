"""`tfrt_test`: the kernels that TFRT's tests are written with. Importing it needs no NumPy."""

from asyncrt_kernels.tfrt_test import (
    asynchronous,
    benchmark,
    diagnostics,
    failures,
    state,
    tensors,
    values,
)

__all__ = ["asynchronous", "benchmark", "diagnostics", "failures", "state", "tensors", "values"]
