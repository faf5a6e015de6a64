"""Checks an op against what its kernel declares, and calls against their callees."""

import functools
from collections.abc import Sequence

from asyncrt import ir
from asyncrt.registry import Branch, Callee, Kernel, Loop, find_type
from asyncrt.registry.signature import Signature, compatible
from asyncrt.values.errors import ProgramError

_CLASSES: dict[str, type] = {
    "any": object,
    "string": ir.StringAttr,
    "type": ir.TypeAttr,
    "shape": ir.ShapeAttr,
    "dense": ir.DenseAttr,
    "aggregate": ir.ArrayAttr,
    "function": ir.SymbolAttr,
}


def _listed(types: Sequence[str]) -> str:
    return f"({', '.join(types)})"


@functools.lru_cache(maxsize=4096)
def _mismatch(signature: Signature, operands: tuple[str, ...], results: tuple[str, ...]) -> str:
    if not signature.operands.accepts(operands):
        return f"takes the operands {signature.operands}, but is given {_listed(operands)}"
    if not signature.results.accepts(results):
        return f"gives the results {signature.results}, but is used for {_listed(results)}"
    return ""


def check_op(
    op: ir.Op, kernel: Kernel, operands: tuple[str, ...], results: tuple[str, ...]
) -> None:
    if mismatch := _mismatch(kernel.signature, operands, results):
        raise ProgramError(f"{op.name!r} {mismatch}")
    for name, kind in kernel.attributes.items():
        if name not in op.attributes:
            raise ProgramError(f"{op.name!r} needs the attribute {name!r}")
        if kernel.builtin and not _is_kind(op.attributes[name], kind):
            raise ProgramError(f"the attribute {name!r} of {op.name!r} must be of kind {kind}")


def _is_kind(attribute: ir.Attribute, kind: str) -> bool:
    if kind in _CLASSES:
        return isinstance(attribute, _CLASSES[kind])
    if kind == "functions" or kind.startswith("array<"):
        element = "function" if kind == "functions" else kind[len("array<") : -1]
        return isinstance(attribute, ir.ArrayAttr) and all(
            _is_kind(item, element) for item in attribute.items
        )
    if isinstance(attribute, ir.FloatAttr if kind.startswith(("f", "bf")) else ir.IntAttr):
        return attribute.type == kind or _holds(kind, attribute.value)
    return False


def _holds(type_: str, value: float) -> bool:
    """Whether a number written with another type, or with none, is a value of this one too."""
    accept = find_type(type_).accept
    try:
        return accept is not None and accept(value) == value
    except ValueError:
        return False


def check_calls(
    name: str, binding: Branch | Loop, operands: tuple[str, ...], results: tuple[str, ...]
) -> int:
    """Check the types that cross into and out of the callees. Return how many operands are used.

    The operands after those are extra chains, which the op only waits for.
    """
    callees = binding.functions if isinstance(binding, Branch) else (binding.body,)
    if not callees:
        raise ProgramError(f"{name!r} needs a function to call")
    own = 0 if isinstance(binding, Branch) and binding.select is None else 1
    used = len(operands)
    while used > own + len(callees[0].argument_types) and operands[used - 1] == ir.CHAIN_TYPE:
        used -= 1
    passed = operands[own:used]
    returned = results
    if isinstance(binding, Loop):
        if not _fit(passed, results):
            raise ProgramError(
                f"{name!r} loops over {_listed(passed)} but gives {_listed(results)}"
            )
        returned += () if binding.counted else ("i1",)
    for callee in callees:
        if not _fit(callee.argument_types, passed):
            takes = _listed(callee.argument_types)
            raise ProgramError(f"{_named(callee)} takes {takes}, but is given {_listed(passed)}")
        if not _fit(callee.result_types, returned):
            gives = _listed(callee.result_types)
            raise ProgramError(f"{_named(callee)} gives {gives}, but must give {_listed(returned)}")
    return used


def _fit(expected: Sequence[str], actual: Sequence[str]) -> bool:
    return len(expected) == len(actual) and all(map(compatible, expected, actual))


def _named(callee: Callee) -> str:
    return f"@{callee.name}" if callee.name else "the region"
