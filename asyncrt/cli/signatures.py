"""A function's inputs and outputs as a user sees them: named, and without chains."""

from typing import NamedTuple

from asyncrt.ir import CHAIN_TYPE, SIGNATURE_OUTPUTS, Function
from asyncrt.runtime.convention import Convention, describe_shape, signature_entries
from asyncrt.values.dtypes import BY_MLIR


class Slot(NamedTuple):
    name: str
    type: str  # for a TensorFlow signature, the dtype and the shape
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" + " (optional)" * self.optional


def parameters(function: Function) -> list[Slot]:
    convention = Convention(function)
    return [Slot(p.name, p.type, p.name in convention.defaults) for p in convention.parameters]


def results(function: Function) -> list[Slot]:
    types = [type_ for type_ in function.result_types if type_ != CHAIN_TYPE]
    outputs = signature_entries(function, SIGNATURE_OUTPUTS, len(types))
    if outputs is None:
        return [Slot(f"result{index}", type_) for index, type_ in enumerate(types)]
    return [
        Slot(name, BY_MLIR[dtype].name + describe_shape(shape)) for name, dtype, shape in outputs
    ]
