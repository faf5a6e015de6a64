"""How Python values become a function's arguments, and its results become Python values."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from asyncrt import ir
from asyncrt.registry import dtypes, find_type
from asyncrt.values.chain import CHAIN, Chain
from asyncrt.values.errors import ProgramError


class Parameter(NamedTuple):
    name: str
    type: str
    position: int  # among all the arguments, chains included
    accept: Callable[[Any], Any] | None
    dtype: dtypes.DType | None = None  # these two come from a TensorFlow signature
    shape: tuple[int, ...] | None = None


class Convention:
    """The two calling conventions of one function: plain values, and TFRT's explicit one."""

    def __init__(self, function: ir.Function) -> None:
        self._name = function.name
        self.arity = len(function.argument_types)  # chains included
        self.parameters = _parameters(function)  # less the chains
        self.defaults = _defaults(function)
        self._names = {parameter.name for parameter in self.parameters}
        self._untouched = [p.accept for p in self.parameters] == [None] * self.arity
        self._by_position = {parameter.position: parameter for parameter in self.parameters}
        self.exposers = [find_type(type_).expose for type_ in function.result_types]
        self._exposes = any(self.exposers)
        self.kept = [i for i, type_ in enumerate(function.result_types) if type_ != ir.CHAIN_TYPE]
        outputs = signature_entries(function, ir.SIGNATURE_OUTPUTS, len(self.kept))
        self.result_names = None if outputs is None else [entry[0] for entry in outputs]
        # One round trip through `struct` checks and converts any number of scalars at C's speed.
        codes = [find_type(type_).code for type_ in function.argument_types]
        self._scalars = None if None in codes else struct.Struct("=" + "".join(map(str, codes)))
        self.packs_scalars = self._scalars is not None

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Return a register's value for every argument, given those that are not chains."""
        if self._scalars is not None and not kwargs:
            try:
                return list(self._scalars.unpack(self._scalars.pack(*args)))
            except (struct.error, OverflowError, TypeError):
                pass  # The slow way says what is wrong.
        if kwargs and not args and kwargs.keys() == self._names:
            args = [kwargs[parameter.name] for parameter in self.parameters]
        elif kwargs or len(args) != len(self.parameters):
            args = self.bind(args, kwargs)
        if self._untouched:
            return list(args)
        values: list[Any] = [CHAIN] * self.arity
        for parameter, value in zip(self.parameters, args, strict=False):
            values[parameter.position] = self.accept(parameter, value)
        return values

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Put the arguments in the order of `parameters`."""
        names = [parameter.name for parameter in self.parameters[len(args) :]]
        if self.defaults:
            kwargs = {name: self.defaults[name] for name in names if name in self.defaults} | kwargs
        if len(args) <= len(self.parameters) and kwargs.keys() == set(names):
            return [*args, *(kwargs[name] for name in names)]
        if len(args) > len(self.parameters):
            problem = f"was given {len(args)} arguments"
        elif unknown := [name for name in kwargs if name not in names]:
            repeated = any(parameter.name == unknown[0] for parameter in self.parameters)
            problem = f"{'was given twice' if repeated else 'has no'} input {unknown[0]!r}"
        else:
            problem = f"is missing {', '.join(repr(n) for n in names if n not in kwargs)}"
        takes = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in self.parameters)
        raise TypeError(f"{self._name} {problem}; it takes ({takes})")

    def explicit(self, position: int, value: Any) -> Any:
        """Return the register's value for one argument of `execute`."""
        if position in self._by_position:
            return self.accept(self._by_position[position], value)
        if not isinstance(value, Chain):
            raise TypeError(f"argument {position} of {self._name} is a chain: pass ready_chain()")
        return value

    def accept(self, parameter: Parameter, value: Any) -> Any:
        """Return the register's value for one argument."""
        if parameter.accept is None:
            return value
        try:
            return parameter.accept(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            where = f"input {parameter.name!r} of {self._name} is {parameter.type}"
            raise kind(f"{where}: {error}") from None

    def results(self, values: Sequence[Any]) -> Any:
        """Return None, the one result, a tuple of them, or a signature's dict."""
        if self._exposes:
            values = [v if f is None else f(v) for f, v in zip(self.exposers, values, strict=False)]
        return self.arrange(values)

    def arrange(self, values: Sequence[Any]) -> Any:
        """As `results`, for values that need no converting."""
        if len(self.kept) == 1 and self.result_names is None:
            return values[self.kept[0]]
        results = [values[index] for index in self.kept]
        if self.result_names is not None:
            return dict(zip(self.result_names, results, strict=False))
        return tuple(results) or None


def _parameters(function: ir.Function) -> list[Parameter]:
    types = function.argument_types
    positions = [position for position, type_ in enumerate(types) if type_ != ir.CHAIN_TYPE]
    inputs = signature_entries(function, ir.SIGNATURE_INPUTS, len(positions))
    if inputs is None:
        names = function.argument_names or [f"arg{position}" for position in range(len(types))]
        return [Parameter(names[p], types[p], p, find_type(types[p]).accept) for p in positions]
    from asyncrt.values.tensor import convert

    parameters = []
    for position, (name, element, shape) in zip(positions, inputs, strict=True):
        dtype = dtypes.BY_MLIR[element]
        accept = functools.partial(_accept_tensor, convert, dtype, shape)
        described = f"{dtype.name}{describe_shape(shape)}"
        parameters.append(Parameter(name, described, position, accept, dtype, shape))
    return parameters


def _defaults(function: ir.Function) -> dict[str, Any]:
    """Return the values of the inputs that a signature's caller may leave out."""
    if ir.SIGNATURE_DEFAULTS not in function.attributes:
        return {}
    from asyncrt.values.tensor_proto import decode_tensor

    entries = function.attributes[ir.SIGNATURE_DEFAULTS]
    defaults = {}
    for entry in entries.items if isinstance(entries, ir.ArrayAttr) else (entries,):
        match entry:
            case ir.ArrayAttr((ir.StringAttr() as name, ir.StringAttr(proto))):
                defaults[name.plain()] = decode_tensor(proto)
            case _:
                raise ProgramError(f"{ir.SIGNATURE_DEFAULTS} must pair names with TensorProtos")
    return defaults


def signature_entries(function: ir.Function, key: str, count: int) -> list[Any] | None:
    """Return the name, element type and shape of each input or output of a signature."""
    if key not in function.attributes:
        return None
    entries = function.attributes[key]
    layout = [ir.StringAttr, ir.TypeAttr, ir.ShapeAttr]
    if not (
        isinstance(entries, ir.ArrayAttr)
        and len(entries.items) == count
        and all(list(map(type, getattr(entry, "items", ()))) == layout for entry in entries.items)
        and all(entry[1] in dtypes.BY_MLIR for entry in entries.plain())
    ):
        raise ProgramError(
            f"{key} must list a name, a dtype and a shape for each of {count} values"
        )
    return entries.plain()


def describe_shape(shape: Sequence[int] | None) -> str:
    if shape is None:
        return "[...]"
    return f"[{', '.join('?' if size < 0 else str(size) for size in shape)}]"


def _accept_tensor(
    convert: Callable[[Any, dtypes.DType], Any],
    dtype: dtypes.DType,
    shape: tuple[int, ...] | None,
    value: Any,
) -> Any:
    array = convert(value, dtype)
    if shape is None or array.shape == shape:
        return array
    if array.ndim == len(shape):
        for expected, actual in zip(shape, array.shape, strict=False):
            if expected != actual and expected >= 0:
                break
        else:
            return array
    raise ValueError(f"the shape {describe_shape(array.shape)} does not fit")
