"""`--input`: matching the values on a command line to a function's parameters."""

from __future__ import annotations

import argparse
import re
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

from asyncrt.cli.errors import UsageError
from asyncrt.cli.input_values import Archive, names_file, read_value
from asyncrt.cli.signatures import Slot, parameters
from asyncrt.ir import OBJECT_TYPE, TENSOR_TYPE, Function
from asyncrt.runtime.convention import Convention, Parameter

_NAME = re.compile(r"[\w.:/$-]+")
_INTEGER_TYPE = re.compile(r"u?i\d+")
_UNNAMED_ARRAY = re.compile(r"arr_\d+")  # what `numpy.savez` calls a positional argument


def add_input_option(parser: argparse.ArgumentParser) -> None:
    # Left to itself, argparse takes -1 for a value but -1e-3 for an option.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]VALUE",
        help="an argument: a literal, JSON, or a .json, .npy, .npz or TensorProto file; repeatable",
    )


def read_inputs(function: Function, inputs: Sequence[str]) -> list[Any]:
    """Return a checked value for each parameter of `function` that is not a chain, in order.

    Named inputs go to their parameters, and the others fill the remaining ones in order.
    """
    slots = parameters(function)
    takes = f"{function.name!r} takes " + (", ".join(map(str, slots)) or "no inputs")
    values: dict[str, Any] = {}
    unnamed = []
    for text in inputs:
        for name, value in _read_input(text, slots):
            if name is None:
                unnamed.append(value)
            elif name in values:
                raise UsageError(f"input {name!r} is given twice")
            elif all(name != slot.name for slot in slots):
                raise UsageError(f"no input is named {name!r}: {takes}")
            else:
                values[name] = value
    left = [slot.name for slot in slots if slot.name not in values]
    if len(unnamed) > len(left):
        raise UsageError(f"too many inputs: {takes}")
    convention = Convention(function)
    values = convention.defaults | values | dict(zip(left, unnamed, strict=False))
    if missing := [name for name in left if name not in values]:
        raise UsageError(f"no --input for {', '.join(missing)}: {takes}")
    return [_convert(values[p.name], p, function) for p in convention.parameters]


def _read_input(text: str, slots: list[Slot]) -> Iterator[tuple[str | None, Any]]:
    """Yield the values of one `--input`, each with its name if it has one."""
    names = {slot.name for slot in slots}
    name, named, rest = text.partition("=")
    if named and (name in names or (_NAME.fullmatch(name) and not names_file(text))):
        value = read_value(rest)
        yield name, value.choose(name) if isinstance(value, Archive) else value
        return
    value = read_value(text)
    if isinstance(value, Archive):
        for key, array in value.arrays.items():
            yield None if key not in names and _UNNAMED_ARRAY.fullmatch(key) else key, array
    elif isinstance(value, dict) and _holds_inputs(value, slots):
        yield from ((str(key), item) for key, item in value.items())
    else:
        yield None, value


def _holds_inputs(mapping: dict[Any, Any], slots: list[Slot]) -> bool:
    """Tell an object of named inputs from one that is itself the value of a parameter."""
    if all(slot.type != OBJECT_TYPE for slot in slots):
        return True
    return bool(mapping) and mapping.keys() <= {slot.name for slot in slots}


def _convert(value: Any, parameter: Parameter, function: Function) -> Any:
    is_exact_integer = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    if is_exact_integer and _INTEGER_TYPE.fullmatch(parameter.type):
        value = int(value)  # JSON's writers do not tell 3 from 3.0.
    try:
        if parameter.type == TENSOR_TYPE and not hasattr(value, "dtype"):
            from asyncrt.formats.tensor_literals import literal_tensor

            value = literal_tensor(value, function, parameter.position)
        return value if parameter.accept is None else parameter.accept(value)
    except (TypeError, ValueError, OverflowError) as error:
        message = f"input {parameter.name!r} is {parameter.type}: {error}"
        if isinstance(value, str):
            message += f" ({reprlib.repr(value)} is text here, neither a number nor a file)"
        raise UsageError(message) from error
