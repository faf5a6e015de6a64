"""Prints a compiled module as MLIR's own printer does in generic form, for a symbol to carry."""

import itertools
from collections.abc import Iterator

from asyncrt.formats.mlir.literals import dictionary_text, quoted
from asyncrt.formats.mlir.types import function_type_text
from asyncrt.ir import Attribute, Attributes, Function, Op, Program, StringAttr, TypeAttr, UnitAttr

_INDENT = "  "


class GenericPrinter:
    """In generic form MLIR numbers the values of the whole file, from its last function back."""

    def __init__(self, program: Program) -> None:
        self._arguments = itertools.count()
        self._results = itertools.count()
        self._names: dict[int, list[str]] = {}  # of the registers, by the function's identity
        functions = sorted(_all_functions(program), key=_place)
        for function in reversed(functions):
            self._name_values(function)

    def _name_values(self, function: Function) -> None:
        if function.kind == "native":
            return
        names = [f"%arg{next(self._arguments)}" for _ in function.argument_types]
        for op in function.ops:
            if op.results:
                name = f"%{next(self._results)}"
                count = len(op.results)
                names += [name] if count == 1 else [f"{name}#{i}" for i in range(count)]
        self._names[id(function)] = names
        for op in reversed(function.ops):
            for region in reversed(op.regions):
                self._name_values(region)

    def module_text(self, module: Program, indent: str = "") -> str:
        inner = indent + _INDENT
        members = [self.module_text(nested, inner) for nested in module.modules]
        members += [self._function_text(function, inner) for function in module.functions]
        body = "".join(f"{member}\n" for member in members) or f"{indent}^bb0:\n"
        properties = {"sym_name": StringAttr.of(module.name)} if module.name else {}
        return _symbol_text("builtin.module", properties, body, module.attributes, indent)

    def _function_text(self, function: Function, indent: str) -> str:
        type_ = function_type_text(function.argument_types, function.result_types)
        properties: dict[str, Attribute] = {
            "function_type": TypeAttr(type_),
            "sym_name": StringAttr.of(function.name),
        }
        attributes = dict(function.attributes)
        if function.kind != "async":
            attributes[f"tfrt.{function.kind}"] = UnitAttr()
        if function.kind == "native":
            properties["sym_visibility"] = StringAttr(b"private")
        body = (
            "" if function.kind == "native" else self._block_text(function, "func.return", indent)
        )
        return _symbol_text("func.func", properties, body, attributes, indent)

    def _block_text(self, function: Function, terminator: str, indent: str) -> str:
        names = self._names[id(function)]
        arguments = map("{}: {}".format, names, function.argument_types)
        lines = [f"{indent}^bb0({', '.join(arguments)}):\n"] if function.argument_types else []
        for op in (*function.ops, Op(terminator, function.returns, ())):
            lines.append(self._op_text(op, function, indent + _INDENT))
        return "".join(lines)

    def _op_text(self, op: Op, function: Function, indent: str) -> str:
        names, types = self._names[id(function)], function.register_types
        text = indent
        if op.results:
            count = f":{len(op.results)}" if len(op.results) > 1 else ""
            text += f"{names[op.results[0]].partition('#')[0]}{count} = "
        text += f"{quoted(op.name)}({', '.join(names[r] for r in op.operands)})"
        if op.regions:
            blocks = (self._block_text(region, "tfrt.return", indent) for region in op.regions)
            text += " (" + ", ".join(f"{{\n{block}{indent}}}" for block in blocks) + ")"
        type_ = function_type_text([types[r] for r in op.operands], [types[r] for r in op.results])
        return f"{text}{_attributes_text(op.attributes)} : {type_}\n"


def _all_functions(module: Program) -> Iterator[Function]:
    for nested in module.modules:
        yield from _all_functions(nested)
    yield from module.functions


def _place(function: Function) -> tuple[int, ...]:
    return function.position[1:] if function.position else ()


def _attributes_text(attributes: Attributes) -> str:
    return f" {dictionary_text(attributes.items())}" if attributes else ""


def _symbol_text(
    name: str, properties: Attributes, body: str, attributes: Attributes, indent: str
) -> str:
    head = f" <{dictionary_text(properties.items())}>" if properties else ""
    return (
        f'{indent}"{name}"(){head} ({{\n{body}{indent}}}){_attributes_text(attributes)} : () -> ()'
    )
