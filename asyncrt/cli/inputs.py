"""`--input`: matching the values on a command line to a function's parameters."""

from __future__ import annotations

import argparse
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from asyncrt.cli.errors import UsageError
from asyncrt.cli.input_conversion import convert, dtype_of, parses_examples, takes_strings
from asyncrt.cli.input_values import Archive, OtherFile, names_file, read_value
from asyncrt.cli.programs import find_function, sole_function
from asyncrt.cli.signatures import Slot
from asyncrt.ir import OBJECT_TYPE, SIGNATURE_OUTPUTS, Function, Program
from asyncrt.runtime.convention import Convention
from asyncrt.values.errors import ProgramError

_NAME = re.compile(r"[\w.:/$-]+")
_UNNAMED_ARRAY = re.compile(r"arr_\d+")  # what `numpy.savez` calls a positional argument
# The members of a request to TensorFlow Serving. It has one of the first three.
_BODY_CONTENT = {"instances", "inputs", "examples"}
_BODY_MEMBERS = {*_BODY_CONTENT, "context", "signature_name"}


def add_input_option(parser: argparse.ArgumentParser) -> None:
    # Left to itself, argparse takes -1 for a value but -1e-3 for an option.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]VALUE",
        help="an argument: a literal, JSON, or a file such as .json, .csv or .npy; repeatable",
    )


class Inputs:
    """The `--input` options of one command."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._read = functools.cache(read_value)  # A pipe can be read only once.

    def choose_function(self, program: Program, name: str | None, *more: Any) -> Function:
        """Return the function `name`, else the one a request body names, else the obvious one."""
        if name is None and any(SIGNATURE_OUTPUTS in f.attributes for f in program.functions):
            unnamed = [text for text in self._texts if "=" not in text or not _is_named(text)]
            bodies = filter(_looks_like_body, [*(_json(self._read(t)) for t in unnamed), *more])
            name = next(filter(None, (body.get("signature_name") for body in bodies)), None)
        return sole_function(program) if name is None else find_function(program, name)

    def arguments(self, matcher: Matcher, *more: Any) -> list[Any]:
        """Return the function's arguments, from these inputs and from `more` unnamed values."""
        given: list[tuple[str | None, Any]] = []
        for text in self._texts:
            name, equals, rest = text.partition("=")
            if equals and (name in matcher.names or _is_named(text)):
                value = self._read(rest)
                given.append((name, value.choose(name) if isinstance(value, Archive) else value))
            else:
                given += matcher.unpack(self._read(text))
        for value in more:
            given += matcher.unpack(value)
        return matcher.match(given)


def _is_named(text: str) -> bool:
    return bool(_NAME.fullmatch(text.partition("=")[0])) and not names_file(text)


def _json(value: Any) -> Any:
    return value.json if isinstance(value, OtherFile) else value


def _looks_like_body(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.keys() <= _BODY_MEMBERS
        and not _BODY_CONTENT.isdisjoint(value)
    )


class Matcher:
    """Matches values to the parameters of one function that are not chains."""

    def __init__(self, function: Function) -> None:
        self._function = function
        convention = Convention(function)
        self._parameters = convention.parameters
        self._defaults = convention.defaults
        self._takes_objects = any(each.type == OBJECT_TYPE for each in self._parameters)
        self._strings = [p.name for p in self._parameters if takes_strings(p, function)]
        self.names = [each.name for each in self._parameters]
        self._takes_one_string = self._strings == self.names and len(self.names) == 1
        self._takes_features = self._takes_one_string and parses_examples(function)

    def match(self, given: Iterable[tuple[str | None, Any]]) -> list[Any]:
        """Named values go to their parameters, and the others fill the remaining ones in order."""
        values: dict[str, Any] = {}
        unnamed = []
        for name, value in given:
            if name is None:
                unnamed.append(value)
            elif name in values:
                raise UsageError(f"input {name!r} is given twice")
            elif name not in self.names:
                hint = "; features for a tf.Example go in a list, as [{...}]"
                raise self._refusal(f"no input is named {name!r}", hint * self._takes_one_string)
            else:
                values[name] = value
        left = [name for name in self.names if name not in values]
        if len(unnamed) > len(left):
            raise self._refusal("too many inputs")
        values = self._defaults | values | dict(zip(left, unnamed, strict=False))
        if missing := [name for name in left if name not in values]:
            raise self._refusal(f"no --input for {', '.join(missing)}")
        return [convert(values[each.name], each, self._function) for each in self._parameters]

    def _refusal(self, problem: str, hint: str = "") -> UsageError:
        slots = [str(Slot(p.name, p.type, p.name in self._defaults)) for p in self._parameters]
        takes = ", ".join(slots) or "no inputs"
        return UsageError(f"{problem}: {self._function.name!r} takes {takes}{hint}")

    def unpack(self, value: Any) -> Iterator[tuple[str | None, Any]]:
        """Yield the inputs in a value that was given no name, each with its name if it has one."""
        if isinstance(value, OtherFile) and self._is_json_of_inputs(value):
            value = value.json
        if isinstance(value, Archive):
            for key, array in value.arrays.items():
                yield (
                    None if key not in self.names and _UNNAMED_ARRAY.fullmatch(key) else key,
                    array,
                )
        elif self._is_body(value):
            try:
                yield from self._read_body(value).items()
            except ProgramError as error:
                raise UsageError(f"in the request body, {error.message}") from error
        elif isinstance(value, dict) and self._holds_inputs(value):
            yield from ((str(key), item) for key, item in value.items())
        elif isinstance(value, OtherFile) and (columns := self._columns(value)):
            yield from columns.items()
        else:
            yield None, value

    def _holds_inputs(self, mapping: dict[Any, Any]) -> bool:
        """Tell an object of named inputs from one that is itself the value of a parameter."""
        if self._takes_features:
            return not mapping.keys().isdisjoint(self.names)
        return not self._takes_objects or (bool(mapping) and mapping.keys() <= set(self.names))

    def _is_json_of_inputs(self, file: OtherFile) -> bool:
        """Any other object, in a file such as notes.txt, is a document for a string input."""
        if not isinstance(file.json, dict):
            return False
        is_document = self._strings and file.suffix and not _looks_like_body(file.json)
        return not is_document or file.json.keys() <= set(self.names)

    def _is_body(self, value: Any) -> bool:
        """Tell a request to TensorFlow Serving from inputs that are named as its members are."""
        if self._takes_objects or not _looks_like_body(value):
            return False
        inner = value.get("inputs")
        return not value.keys() <= set(self.names) or (
            isinstance(inner, dict) and "inputs" in inner
        )

    def _read_body(self, body: dict[str, Any]) -> dict[str, Any]:
        from asyncrt.formats.json_tensors import read_examples, read_predict_inputs

        signature = body.get("signature_name") or self._function.name
        if signature != self._function.name:
            raise ProgramError(f"the signature is {signature!r}, not {self._function.name!r}")
        if "examples" in body:
            if len(self._strings) != 1:
                raise ProgramError("'examples' need a function with exactly one string input")
            return {self._strings[0]: read_examples(body)}
        rows = body.get("instances")
        first = rows[0] if isinstance(rows, list) and rows else body.get("inputs")
        named = first if isinstance(first, dict) else {}
        dtypes = {
            each.name: dtype_of(each, self._function)
            for each in self._parameters
            if each.name in named or each.name not in self._defaults
        }
        if unknown := [name for name in named if name not in self.names]:
            raise self._refusal(f"no input is named {unknown[0]!r}")
        return read_predict_inputs(body, dtypes)

    def _columns(self, file: OtherFile) -> dict[str, OtherFile]:
        """Return each column of a table whose header names several inputs, by its input."""
        if not file.is_table or len(self.names) < 2 or self._strings:
            return {}
        by_heading = {name.casefold(): name for name in self.names}
        by_heading |= {name: name for name in self.names}
        names = [by_heading.get(h) or by_heading.get(h.casefold()) for h in file.table().header]
        if len(set(names)) < len(names) or None in names:
            return {}
        return {str(name): file.column(index) for index, name in enumerate(names)}
