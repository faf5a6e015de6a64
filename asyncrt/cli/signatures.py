"""A function's inputs and outputs as a user sees them: named, and without chains."""

from collections.abc import Sequence
from typing import NamedTuple

from asyncrt.ir import CHAIN_TYPE, SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, Attribute, Function
from asyncrt.values.dtypes import BY_MLIR, DType


class Slot(NamedTuple):
    """A parameter or a result. Only a TensorFlow signature gives it a dtype and a shape."""

    name: str
    type: str
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None  # None where the rank is unknown

    def __str__(self) -> str:
        if self.dtype is None:
            return f"{self.name}: {self.type}"
        return (
            f"{self.name}: {self.dtype.name} {'of any shape' if self.shape is None else self.shape}"
        )


def parameters(function: Function) -> list[Slot]:
    signature = function.attributes.get(SIGNATURE_INPUTS)
    return _slots(function.argument_types, function.argument_names, signature, "arg")


def results(function: Function) -> list[Slot]:
    return _slots(function.result_types, (), function.attributes.get(SIGNATURE_OUTPUTS), "result")


def _slots(
    types: Sequence[str], names: Sequence[str], signature: Attribute | None, prefix: str
) -> list[Slot]:
    names = names or [f"{prefix}{index}" for index in range(len(types))]
    slots = [
        Slot(name, type) for name, type in zip(names, types, strict=True) if type != CHAIN_TYPE
    ]
    if signature is None:
        return slots
    return [
        Slot(name, slot.type, BY_MLIR[dtype], shape)
        for slot, (name, dtype, shape) in zip(slots, signature.plain(), strict=True)
    ]
