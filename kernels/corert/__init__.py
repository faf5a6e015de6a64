"""`corert`: TFRT's core runtime, which runs ops by name on tensor handles."""

from asyncrt_kernels.corert import constants, control_flow, execute, handles, op_handlers

__all__ = ["constants", "control_flow", "execute", "handles", "op_handlers"]
