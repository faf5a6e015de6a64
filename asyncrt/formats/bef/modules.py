"""Compiled modules: a reference such as `@module::@function` carries its module as MLIR text."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping

from asyncrt.formats.bef.attribute_reader import AttributeReader
from asyncrt.ir import Program, SymbolAttr
from asyncrt.values.errors import ProgramError

_COMPILED = "tfrt.compiled"
_Path = tuple[str, ...]


def read_modules(attributes: AttributeReader, kept: tuple[Program, ...]) -> tuple[Program, ...]:
    """Return the modules that the extra section `kept`, or else those that symbols carried."""
    if not attributes.symbols:
        return kept
    from asyncrt.formats.mlir import parse

    section = attributes.section
    carried = {}
    for path, (offset, text) in () if kept else attributes.modules.items():
        try:
            carried[path] = parse(text, section.file or "")
        except ProgramError as error:
            message = f"cannot read the module @{path[-1]}: {error.message}"
            raise section.error(message, offset) from None
    modules = kept or _nest(carried)
    defined = _symbols(_by_path(modules))
    for offset, symbol in attributes.symbols.items():
        if _path(symbol) not in defined:
            raise section.error(f"the function {symbol.plain()!r} is not in its module", offset)
    return modules


def _path(symbol: SymbolAttr) -> _Path:
    return (symbol.name, *symbol.nested)


def _nest(carried: Mapping[_Path, Program]) -> tuple[Program, ...]:
    """Put each module at its path. The modules around one are empty, unless carried too."""
    groups: dict[str, dict[_Path, Program]] = {}
    for path, module in carried.items():
        groups.setdefault(path[0], {})[path[1:]] = module
    modules = []
    for name, group in groups.items():
        module = group[()] if () in group else Program((), modules=_nest(group))
        modules.append(dataclasses.replace(module, name=name))
    return tuple(modules)


def _by_path(modules: Iterable[Program], prefix: _Path = ()) -> dict[_Path, Program]:
    found = {}
    for module in modules:
        path = (*prefix, module.name)
        found[path] = module
        found |= _by_path(module.modules, path)
    return found


def _symbols(modules: Mapping[_Path, Program]) -> set[_Path]:
    return {(*path, f.name) for path, module in modules.items() for f in module.functions}


class ModuleWriter:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._modules = _by_path(program.modules)
        self._defined = _symbols(self._modules)
        self._carried: dict[_Path, Program] = {}

    def text(self, symbol: SymbolAttr) -> str:
        """Return the module that defines `symbol`, as TFRT prints it."""
        path = _path(symbol)[:-1]
        if _path(symbol) not in self._defined or _COMPILED not in self._modules[path].attributes:
            raise ProgramError(f"{symbol.plain()!r} is no function of a module marked {_COMPILED}")
        self._carried[path] = self._modules[path]
        return self._print(self._modules[path])

    @functools.cached_property
    def _print(self) -> Callable[[Program], str]:
        from asyncrt.formats.bef.generic_form import GenericPrinter

        return GenericPrinter(self._program).module_text

    def carries_all(self) -> bool:
        """Whether the symbols written so far give a reader all the program's modules, in order."""
        return _nest(self._carried) == self._program.modules
