"""What a file may leave out, and the kernels' declarations supply.

BEF never names an attribute that refers to functions. A file without the optional sections also
lacks the names and kinds of the other attributes, and the types of registers.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from asyncrt.formats.bef import encoding
from asyncrt.formats.bef.encoding import DTYPE_CODES, encode_text
from asyncrt.ir import (
    CHAIN_TYPE,
    COST,
    OBJECT_TYPE,
    ArrayAttr,
    Attribute,
    Attributes,
    Function,
    Op,
    SymbolAttr,
)
from asyncrt.registry import Kernel, find_kernel
from asyncrt.registry.signature import ANY, Types

_ONE_FUNCTION = "function"
_FUNCTION_LIST = "functions"
_CODES = {
    **DTYPE_CODES,
    "string": encoding.STRING,
    "type": encoding.TYPE,
    "shape": encoding.SHAPE,
    "dense": encoding.DENSE,
    "aggregate": encoding.AGGREGATE,
}

Signatures = Mapping[str, tuple[tuple[str, ...], tuple[str, ...]]]


def in_slot_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=encode_text) if len(names) > 1 else list(names)


def numbered_names(stem: str, count: int, taken: Collection[str] = ()) -> list[str]:
    """Make up `count` names, none of them `taken`, that sort in the order returned."""
    while True:
        names = [f"{stem}{index:0{len(str(count - 1))}}" for index in range(count)]
        if not any(name in taken for name in names):
            return names
        stem += "_"


def function_names(attribute: Attribute) -> list[str]:
    """Return the functions that `attribute` puts in its op's function list, in place of a slot."""
    items = attribute.items if isinstance(attribute, ArrayAttr) else (attribute,)
    names = []
    for item in items:
        if not isinstance(item, SymbolAttr) or item.nested:
            return []
        names.append(item.name)
    return names


def referenced_functions(attributes: Attributes) -> list[str]:
    """Return an op's function list, less its regions."""
    lists = {name: found for name, value in attributes.items() if (found := function_names(value))}
    return [function for name in in_slot_order(lists) for function in lists[name]]


def name_references(
    kernel: Kernel | None, functions: Sequence[str], taken: Collection[str]
) -> dict[str, Attribute]:
    """Turn a function list into attributes: the declared ones if they fit, else numbered ones."""
    symbols = [SymbolAttr(name) for name in functions]
    declared = kernel.attributes if kernel else {}
    singles = [n for n, kind in declared.items() if kind == _ONE_FUNCTION and n not in taken]
    lists = [n for n, kind in declared.items() if kind == _FUNCTION_LIST and n not in taken]
    listed = len(symbols) - len(singles)
    if listed < 0 or len(lists) != min(listed, 1):
        return dict(zip(numbered_names("function", len(symbols), taken), symbols, strict=True))
    remaining = iter(symbols)
    attributes: dict[str, Attribute] = {}
    for name in in_slot_order(singles + lists):
        if name in lists:
            attributes[name] = ArrayAttr(tuple(next(remaining) for _ in range(listed)))
        else:
            attributes[name] = next(remaining)
    return attributes


def slot_names(kernel: Kernel) -> list[str]:
    """Return the declared attributes that take a slot, in the slots' order."""
    kinds = kernel.attributes
    names = [n for n in kinds if n != COST and kinds[n] not in (_ONE_FUNCTION, _FUNCTION_LIST)]
    return in_slot_order(names)


def declared_code(kernel: Kernel, name: str) -> int | None:
    """Return the code that an attribute is stored under, if its declaration settles that."""
    kind = kernel.attributes.get(name, ANY)
    if not kind.startswith("array<"):
        return _CODES.get(kind)
    element = _CODES.get(kind.removeprefix("array<").removesuffix(">"))
    if element is None:
        return None
    return encoding.ARRAY + element if element in encoding.LAYOUTS else encoding.AGGREGATE


def infer_register_types(function: Function, signatures: Signatures) -> tuple[str, ...]:
    """Work out the types from what gives each value, and failing that from what takes it."""
    types = list(function.argument_types)
    for op in function.ops:
        types += _result_types(op, signatures)
    for register, type_ in _uses(function, types, signatures):
        if types[register] == ANY:
            types[register] = type_
    return tuple(OBJECT_TYPE if type_ == ANY else type_ for type_ in types)


def _callee(op: Op, signatures: Signatures) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Return the signature of the op's last function: a branch, or a loop's body."""
    if op.regions:
        return op.regions[-1].argument_types, op.regions[-1].result_types
    names = referenced_functions(op.attributes)
    return signatures[names[-1]] if names else None


def _result_types(op: Op, signatures: Signatures) -> Sequence[str]:
    count = len(op.results)
    kernel = find_kernel(op.name)
    if kernel is None:
        return (ANY,) * count
    declared = kernel.signature.results
    # Any kernel may give more chains than it declares.
    types = declared.expand(count) or (*declared.patterns, *(CHAIN_TYPE,) * count)[:count]
    callee = _callee(op, signatures) if ANY in types else None
    if callee is None:
        return [type_.removesuffix("...") for type_ in types]
    # A loop's body may return more than the loop does: its next condition comes last.
    given = iter(callee[1])
    return [next(given, ANY) if type_ == ANY else type_ for type_ in types]


def _uses(
    function: Function, types: Sequence[str], signatures: Signatures
) -> Iterator[tuple[int, str]]:
    """Yield registers with the type that a use of theirs expects, the surest first."""
    yield from zip(function.returns, function.result_types, strict=True)
    for op in function.ops:
        kernel = find_kernel(op.name)
        if kernel is None:
            continue
        declared = kernel.signature.operands
        operands: Sequence[int] = op.operands
        if declared.expand(len(operands)) is None:  # It has been given more chains.
            operands = [register for register in operands if types[register] != CHAIN_TYPE]
            declared = Types(tuple(p for p in declared.patterns if p != CHAIN_TYPE))
        yield from zip(operands, declared.expand(len(operands)) or (), strict=False)
        if callee := _callee(op, signatures):
            # A callee takes the last operands: a condition or a count may come before them.
            yield from zip(reversed(op.operands), reversed(callee[0]), strict=False)
