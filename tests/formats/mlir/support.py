from pathlib import Path

import pytest

from asyncrt import ProgramError
from asyncrt.formats.mlir import parse

TOUR = Path(__file__).with_name("tour.mlir")


def function_of(*lines):
    """A function of `%a: i32`, `%c: i1` and `%ch`, whose ops stand from line 2 and column 1."""
    head = "func.func @f(%a: i32, %c: i1, %ch: !tfrt.chain) {"
    return "\n".join([head, *lines, "tfrt.return", "}"])


def with_attribute(text):
    return function_of(f'"x.y"() {{v = {text}}} : () -> ()')


def ops(*lines):
    return parse(function_of(*lines)).functions[0].ops


def attribute(text):
    return parse(with_attribute(text)).functions[0].ops[0].attributes["v"]


def refusal(text):
    with pytest.raises(ProgramError) as caught:
        parse(text, "t.mlir")
    return caught.value


def pointed_at(error):
    """The rest of the line, from the caret on."""
    return error.source_line[error.column - 1 :]
