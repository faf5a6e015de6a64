"""A function as the protocols see it: named tensors in, and named tensors out."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt import ir
from asyncrt.formats.json_tensors import Tensor
from asyncrt.formats.tensor_literals import wanted_dtype
from asyncrt.runtime.convention import Convention, signature_entries
from asyncrt.serve.background import in_background
from asyncrt.serve.status import Code, StatusError, invalid
from asyncrt.values.dtypes import BY_MLIR, DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.tensor import FallbackTensor, as_array
from asyncrt.values.tensor_proto import dtype_of

DEFAULT_SIGNATURE = "serving_default"
PREDICT_METHOD = "tensorflow/serving/predict"
_MOST_PRUNED = 32  # sets of outputs. Each holds a plan, so further ones run the whole signature.

Tensors = dict[str, Tensor]
Run = Callable[..., Awaitable[Any]]


class Spec(NamedTuple):
    """What is declared of a tensor. A program may leave its dtype open, as well as its shape."""

    dtype: DType | None
    shape: tuple[int, ...] | None


class Typed(NamedTuple):
    """An array with its dtype, which the array alone does not tell if it is quantized."""

    dtype: DType
    array: Tensor


def made_up_element(dtype: DType | None) -> int | bool | str:
    """Floats are ones, which can be divided by. Integers are zeros, which index anything."""
    elements: dict[str, int | bool | str] = {"f": 1, "b": True, "O": ""}
    return elements.get(dtype.numpy.kind if dtype else "f", 0)


def without_shapes(function: ir.Function) -> ir.Function:
    """Return a function that takes inputs of any shape, as TensorFlow's own graphs do.

    Only the caller's check is dropped. Each op still checks what it is given.
    """
    inputs = function.attributes.get(ir.SIGNATURE_INPUTS)
    if not isinstance(inputs, ir.ArrayAttr):
        return function
    entries = (entry.items[:2] for entry in inputs.items if isinstance(entry, ir.ArrayAttr))
    loose = ir.ArrayAttr(tuple(ir.ArrayAttr((*entry, ir.ShapeAttr(None))) for entry in entries))
    attributes = {**function.attributes, ir.SIGNATURE_INPUTS: loose}
    return dataclasses.replace(function, attributes=attributes)


class Signature:
    """`function` is as it was declared. `link` gives what to call for some outputs, or for all."""

    def __init__(self, function: ir.Function, link: Callable[[Sequence[str]], Run]) -> None:
        self.name = function.name
        self.method_name = PREDICT_METHOD
        self.convention = Convention(function)
        self.inputs = _inputs(function, self.convention)
        self.outputs = _outputs(function)
        self.refusal: ProgramError | None = None  # why it cannot run
        self._link = link
        self._pruned: dict[tuple[str, ...], Run] = {}  # by the names of their outputs
        self._pruning = asyncio.Lock()
        try:
            self._call = link(())
        except ProgramError as error:
            self.refusal = ProgramError(error.message, error.file, error.line, error.column)

    def accept(self, given: Mapping[str, Typed]) -> Tensors:
        """Check the names and dtypes of a request's tensors. Nothing is converted."""
        for name, (dtype, _) in given.items():
            if name not in self.inputs:
                raise invalid(f"there is no input {name!r}; the inputs are {list(self.inputs)}")
            wanted = self.inputs[name].dtype
            if wanted is not None and wanted != dtype:
                raise invalid(f"input {name!r} must be {wanted.name}, not {dtype.name}")
        if len(given) < len(self.inputs):
            for name in self.inputs:
                if name not in given and name not in self.convention.defaults:
                    raise invalid(f"the input {name!r} is missing")
        return {name: tensor.array for name, tensor in given.items()}

    def convert(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensors:
        """Check and convert a Python caller's values, as a loaded function does."""
        values = self.convention.arguments(args, kwargs)
        return {each.name: values[each.position] for each in self.convention.parameters}

    async def run(self, inputs: Tensors, wanted: Sequence[str] = ()) -> Tensors:
        """Return the `wanted` outputs in that order, or else all of them."""
        if self.refusal is not None:
            raise StatusError(Code.UNIMPLEMENTED, self.refusal.message)
        call = await self._call_for(wanted) if wanted else self._call
        try:
            results = await call(**inputs)
        except (TypeError, ValueError) as error:  # An input does not suit its parameter or kernel.
            raise invalid(str(error)) from error
        if self.convention.result_names is None:
            results = self._named(results)
        return {name: _array(results[name]) for name in wanted or results}

    async def _call_for(self, wanted: Sequence[str]) -> Run:
        """Return a function that gives these outputs, and runs as little else as it can."""
        for name in wanted:
            if name not in self.outputs:
                raise invalid(f"there is no output {name!r}; the outputs are {list(self.outputs)}")
        names = tuple(name for name in self.outputs if name in wanted)
        if len(names) < len(wanted):
            raise invalid("an output is asked for twice")
        if len(names) == len(self.outputs) or self.convention.result_names is None:
            return self._call
        if names not in self._pruned and len(self._pruned) < _MOST_PRUNED:
            # Shielded, or a client whose deadline is shorter than a link would ask for ever.
            await asyncio.shield(self._prune(names))
        return self._pruned.get(names, self._call)

    async def _prune(self, names: tuple[str, ...]) -> None:
        async with self._pruning:
            if names not in self._pruned and len(self._pruned) < _MOST_PRUNED:
                self._pruned[names] = await in_background(self._link, names)

    def _named(self, results: Any) -> Tensors:
        """Name the results of a plain function, which gives none, one or a tuple."""
        values = [results] if len(self.outputs) == 1 else results or ()
        try:
            return {
                name: as_array(value) if dtype is None else np.asarray(value, dtype.numpy)
                for (name, (dtype, _)), value in zip(self.outputs.items(), values, strict=True)
            }
        except (TypeError, ValueError) as error:
            message = f"a result of {self.name!r} is not a tensor: {error}"
            raise StatusError(Code.UNIMPLEMENTED, message) from None

    def typed(self, outputs: Tensors) -> dict[str, Typed]:
        return {
            name: Typed(self.outputs[name].dtype or dtype_of(array), array)
            for name, array in outputs.items()
        }


def _array(value: Any) -> Tensor:
    return value.numpy() if type(value) is FallbackTensor else np.asarray(value)


def _inputs(function: ir.Function, convention: Convention) -> dict[str, Spec]:
    inputs = {}
    for parameter in convention.parameters:
        if parameter.dtype is not None:
            inputs[parameter.name] = Spec(parameter.dtype, parameter.shape)
        elif parameter.type == ir.TENSOR_TYPE:
            inputs[parameter.name] = Spec(wanted_dtype(function, parameter.position), None)
        else:
            inputs[parameter.name] = _spec_of_type(parameter.type)
    return inputs


def _outputs(function: ir.Function) -> dict[str, Spec]:
    types = [type_ for type_ in function.result_types if type_ != ir.CHAIN_TYPE]
    entries = signature_entries(function, ir.SIGNATURE_OUTPUTS, len(types))
    if entries is None:
        return {f"result{index}": _spec_of_type(type_) for index, type_ in enumerate(types)}
    return {name: Spec(BY_MLIR[element], shape) for name, element, shape in entries}


def _spec_of_type(type_: str) -> Spec:
    return Spec(BY_MLIR[type_], ()) if type_ in BY_MLIR else Spec(None, None)
