"""The `tfrt` dialect: scalars, prints, chains and control flow. It does not need NumPy."""

from asyncrt_kernels.tfrt import chains, control_flow, devices, floats, integers, parallel, prints

__all__ = ["chains", "control_flow", "devices", "floats", "integers", "parallel", "prints"]
