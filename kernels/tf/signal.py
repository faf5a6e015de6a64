"""Fourier transforms over the last one, two or three axes, through NumPy's pocketfft."""

import math

import numpy as np

from asyncrt.registry import Site, dtypes
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import COMPLEX, FLOAT32, DType, Tensor, staged, vector

_COMPLEX64 = dtypes.BY_NAME["complex64"]
_REAL_PART = {"complex64": "float32", "complex128": "float64"}


def _work(x: Tensor, *fft_length: Tensor) -> float:
    return float(x.size * math.log2(x.size + 1) / 2)


def _check_rank(x: Tensor, rank: int) -> None:
    if x.ndim < rank:
        raise ValueError(f"the input must have rank {rank} or more, but has shape {list(x.shape)}")


def _complex_transform(rank: int, inverse: bool) -> Body:
    along_axis = np.fft.ifft if inverse else np.fft.fft

    def transform(x: Tensor) -> Tensor:
        _check_rank(x, rank)
        if not x.size:
            return x.copy()
        for axis in range(-rank, 0):
            x = along_axis(x, axis=axis)
        return x

    return transform


def _real_transform(site: Site, rank: int, real: DType, complex_: DType, inverse: bool) -> Body:
    if _REAL_PART[complex_.name] != real.name:
        raise ValueError(f"Treal = {real.name} does not go with Tcomplex = {complex_.name}")
    dtype = (real if inverse else complex_).numpy

    def prepare(fft_length: Tensor) -> Body:
        lengths = vector(fft_length, "fft_length")
        if len(lengths) != rank or min(lengths) < 0:
            raise ValueError(f"fft_length must be {rank} lengths of 0 or more, not {lengths}")
        *outer, last = lengths
        bins = [*outer, last and last // 2 + 1]
        needed, produced = (bins, lengths) if inverse else (lengths, bins)
        outer_axes = list(enumerate(outer, -rank))

        def transform(x: Tensor, _: Tensor) -> Tensor:
            _check_rank(x, rank)
            for size, least in zip(x.shape[-rank:], needed, strict=True):
                if 0 < size < least:
                    raise ValueError(f"the shape {list(x.shape)} is too short for {lengths}")
            if not x.size or 0 in lengths:
                return np.zeros((*x.shape[:-rank], *produced), dtype)
            if not inverse:
                x = np.fft.rfft(x, last)
            for axis, length in outer_axes:
                x = (np.fft.ifft if inverse else np.fft.fft)(x, length, axis)
            return np.fft.irfft(x, last) if inverse else x

        return transform

    return staged(site, prepare, 1)


def _declare(name: str, rank: int, inverse: bool) -> None:
    prefix = "I" if inverse else ""
    source, result = ("Tcomplex", "Treal") if inverse else ("Treal", "Tcomplex")

    @tf_op(
        prefix + name,
        "input: Tcomplex -> output: Tcomplex",
        Tcomplex=COMPLEX,
        fresh=True,
        work=_work,
    )
    def complex_transform(site: Site) -> Body:
        return _complex_transform(rank, inverse)

    @tf_op(
        f"{prefix}R{name}",
        f"input: {source}, fft_length: int32 -> output: {result}",
        Treal=_REAL_PART.values(),
        Tcomplex=COMPLEX,
        fresh=True,
        work=_work,
        shaped_by="fft_length",
    )
    def real_transform(site: Site, *, Treal: DType = FLOAT32, Tcomplex: DType = _COMPLEX64) -> Body:
        return _real_transform(site, rank, Treal, Tcomplex, inverse)


for _rank, _name in enumerate(("FFT", "FFT2D", "FFT3D"), 1):
    _declare(_name, _rank, inverse=False)
    _declare(_name, _rank, inverse=True)
