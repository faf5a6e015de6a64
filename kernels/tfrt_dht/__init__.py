"""`tfrt_dht`: dense host tensors, which kernels create empty and then write into."""

from asyncrt_kernels.tfrt_dht import buffers, reading, writing

__all__ = ["buffers", "reading", "writing"]
