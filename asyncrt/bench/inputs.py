"""Inputs for a loaded function, made up from its signature."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asyncrt.runtime.convention import Parameter
from asyncrt.runtime.function import LoadedFunction
from asyncrt.values.dtypes import DType
from asyncrt.values.limits import CONSTANT_SIZE

_INTEGER = re.compile(r"[su]?i\d+|index")
_FLOAT = re.compile(r"b?f\d+")


def generate_inputs(function: LoadedFunction, seed: int) -> dict[str, Any]:
    """Return a value for each parameter, in order, or raise `ValueError` for one with no shape."""
    random = np.random.default_rng(abs(seed))
    return {each.name: _generate(each, random) for each in function._convention.parameters}


def _generate(parameter: Parameter, random: np.random.Generator) -> Any:
    if parameter.type == "i1":
        return True
    if _INTEGER.fullmatch(parameter.type):
        return 1  # safe to divide by and to count to
    if _FLOAT.fullmatch(parameter.type):
        return 1.0
    dtype = parameter.dtype
    if dtype is None or parameter.shape is None or dtype.name in ("resource", "variant"):
        raise ValueError(f"cannot make up input {parameter.name!r}, which is {parameter.type}")
    return generate_tensor(parameter.name, dtype, parameter.shape, random)


def generate_tensor(
    name: str, dtype: DType, declared: Sequence[int], random: np.random.Generator
) -> NDArray[Any]:
    shape = tuple(1 if size < 0 else size for size in declared)
    CONSTANT_SIZE.check(int(np.prod(shape, dtype=object)) * 8, f"input {name!r}")
    if dtype.name == "string":
        return np.full(shape, b"", dtype=object)
    if "float" in dtype.name or "complex" in dtype.name:
        return np.asarray(random.random(shape)).astype(dtype.numpy)
    # A scalar is likely a count, and the others indices, of which only 0 is valid everywhere.
    return np.full(shape, 0 if shape else 1, dtype.numpy)
