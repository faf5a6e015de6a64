"""Programs, functions and ops: plain data that nothing changes once it is built.

A function's values are numbered registers: the arguments, then each op's results in order. An op
uses only registers defined before it. A region is a nameless function that sees nothing of the
function around it. Equality ignores locations and other records of where something came from.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple

from asyncrt.ir.attributes import Attributes
from asyncrt.ir.locations import FileLocation, Location, describe
from asyncrt.values.errors import ProgramError

NO_ATTRIBUTES: Attributes = MappingProxyType({})

COST = "_tfrt_cost"
COST_THRESHOLD = "tfrt.cost_threshold"
# A TensorFlow signature: `[["name", dtype, #corert.shape<...>], ...]` on a function, one entry for
# each argument or result that is not a chain.
SIGNATURE_INPUTS = "asyncrt.inputs"
SIGNATURE_OUTPUTS = "asyncrt.outputs"
SIGNATURE_DEFAULTS = "asyncrt.defaults"  # `[["name", "a serialized TensorProto"], ...]`
SIGNATURE_REFUSAL = "asyncrt.refusal"  # why it could not be imported, in place of a body


class Op(NamedTuple):
    """One use of a kernel. It refers to functions by `SymbolAttr` attributes and by regions."""

    name: str
    operands: tuple[int, ...]
    results: tuple[int, ...]
    attributes: Attributes = NO_ATTRIBUTES
    regions: tuple[Function, ...] = ()
    location: Location = None
    position: FileLocation | None = None  # in `Program.text`, whatever `loc(...)` says

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self[:5] == other[:5]

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True, slots=True)
class Function:
    name: str  # empty for a region
    argument_types: tuple[str, ...]
    result_types: tuple[str, ...]
    register_types: tuple[str, ...] = ()
    ops: tuple[Op, ...] = ()
    returns: tuple[int, ...] = ()
    # "native" has no body: the kernel of the same name is called. "sync" is TFRT's `tfrt.sync`.
    kind: Literal["async", "native", "sync"] = "async"
    attributes: Attributes = field(default_factory=dict)
    argument_names: tuple[str, ...] = field(default=(), compare=False)  # without "%", where known
    location: Location = field(default=None, compare=False)
    position: FileLocation | None = field(default=None, compare=False)

    def with_regions(self) -> Iterator[Function]:
        """Yield every region inside this function, innermost first, then the function itself."""
        for op in self.ops:
            for region in op.regions:
                yield from region.with_regions()
        yield self


@dataclass(frozen=True, slots=True, repr=False)
class Program:
    """A module of functions. It is immutable, and holds no state of a run."""

    functions: tuple[Function, ...]
    attributes: Attributes = field(default_factory=dict)
    modules: tuple[Program, ...] = ()  # nested ones, such as TFRT's `tfrt.compiled` modules
    name: str = ""
    file: str | None = field(default=None, compare=False)
    text: str | None = field(default=None, compare=False)  # the MLIR that it was parsed from

    def __repr__(self) -> str:
        return f"<Program of {', '.join('@' + f.name for f in self.functions) or 'no functions'}>"

    def error(self, message: str, at: Op | Function) -> ProgramError:
        """Build an error that points at an op or a function of this program."""
        if at.position is None:
            source = describe(at.location)
            return ProgramError(f"{message} (at {source})" if source else message, self.file)
        file, line, column = at.position
        source_line = self.text and self.text.split("\n", line)[line - 1]
        return ProgramError(message, file, line, column, source_line)
