"""Checks a program's structure, so that later stages can rely on it. It knows no kernel."""

from collections.abc import Iterable, Sequence

from asyncrt.ir.attributes import ArrayAttr, SymbolAttr
from asyncrt.ir.program import Function, Op, Program
from asyncrt.values.errors import ProgramError


def verify(program: Program) -> None:
    """Raise `ProgramError` unless names are unique, and registers, returns and symbols sound."""
    _Module(program).verify()


def return_mismatch(returned: Sequence[str], declared: Sequence[str]) -> str | None:
    if tuple(returned) == tuple(declared):
        return None
    return (
        f"this returns ({', '.join(returned)}), but the function declares ({', '.join(declared)})"
    )


class _Module:
    """A module with its table of symbols."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.nested = [_Module(module) for module in program.modules]
        self.symbols: dict[str, _Module | None] = {}  # None for a function
        for module in self.nested:
            if module.program.name in self.symbols:
                raise ProgramError(f"@{module.program.name} is defined twice", program.file)
            if module.program.name:
                self.symbols[module.program.name] = module
        for function in program.functions:
            if not function.name:
                raise program.error("a function needs a name", function)
            if function.name in self.symbols:
                raise program.error(f"@{function.name} is defined twice", function)
            self.symbols[function.name] = None

    def verify(self) -> None:
        for module in self.nested:
            module.verify()
        for function in self.program.functions:
            if function.kind != "native":
                self._verify_body(function)
            elif function.ops or function.returns:
                raise self.program.error(f"the native @{function.name} has a body", function)

    def _verify_body(self, function: Function) -> None:
        error, types = self.program.error, function.register_types
        defined = len(function.argument_types)
        if types[:defined] != function.argument_types:
            raise error("the first registers are not the function's arguments", function)
        for op in function.ops:
            for register in op.operands:
                if not 0 <= register < defined:
                    message = f"{op.name} uses register {register} before its definition"
                    raise error(f"{message}: ops form no cycle", op)
            for register in op.results:
                if register != defined:
                    raise error(f"{op.name} defines register {register}, not {defined}", op)
                defined += 1
            if op.attributes:
                self._verify_symbols(op.attributes.values(), op)
            for region in op.regions:
                self._verify_body(region)
        if defined != len(types):
            raise error(f"{defined} registers are defined, but {len(types)} have types", function)
        if not all(0 <= register < defined for register in function.returns):
            raise error("a returned register is not defined", function)
        returned = [types[register] for register in function.returns]
        if mismatch := return_mismatch(returned, function.result_types):
            raise error(mismatch, function)

    def _verify_symbols(self, attributes: Iterable[object], op: Op) -> None:
        """Check the references that become the op's functions: alone, or in a list."""
        for attribute in attributes:
            for item in attribute.items if isinstance(attribute, ArrayAttr) else (attribute,):
                if isinstance(item, SymbolAttr) and not self._defines(item):
                    path = "::@".join((item.name, *item.nested))
                    raise self.program.error(f"the function @{path} is not defined", op)

    def _defines(self, symbol: SymbolAttr) -> bool:
        found: _Module | None = self
        for name in (symbol.name, *symbol.nested):
            if found is None or name not in found.symbols:
                return False
            found = found.symbols[name]
        return found is None
