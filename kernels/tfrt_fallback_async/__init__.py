"""The `tfrt_fallback_async` dialect, through which programs run TensorFlow's ops."""

from asyncrt_kernels.tfrt_fallback_async import batching, constants, execute, handles, tensors

__all__ = ["batching", "constants", "execute", "handles", "tensors"]
