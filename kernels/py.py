"""The `py` dialect: what traced functions do between kernels.

Its values are any Python objects, and its failures are Python's own exceptions.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, cast

from asyncrt import AsyncValue, Chain, ProgramError
from asyncrt.registry import (
    Callee,
    Compute,
    Constant,
    Control,
    Site,
    Suspend,
    Suspension,
    Template,
    declare_linked,
    ir,
)
from asyncrt.registry.python_values import decode_value

_declare = functools.partial(declare_linked, own_errors=True)
_ITEMS_BETWEEN_PAUSES = 16


@_declare("py.constant", "() -> !py.object", attributes={"value": "any"})
def constant(site: Site) -> Constant:
    """A Python constant."""
    return Constant((decode_value(site.attributes["value"]),))


def _operands(site: Site, separators: str = ",") -> str:
    count = sum(type_ != ir.CHAIN_TYPE for type_ in site.operand_types)
    return " ".join(f"{{{i}}}{separators[i % len(separators)]}" for i in range(count))


@_declare("py.tuple", "(any...) -> !py.object")
def build_tuple(site: Site) -> Compute:
    """The tuple of the operands."""
    return Compute(lambda *items: items, template=Template(f"({_operands(site)})"))


@_declare("py.list", "(any...) -> !py.object")
def build_list(site: Site) -> Compute:
    """The list of the operands."""
    return Compute(lambda *items: list(items), template=Template(f"[{_operands(site)}]"))


@_declare("py.dict", "(any...) -> !py.object")
def build_dict(site: Site) -> Compute:
    """The dict whose keys and values are the operands, in turn."""
    pairs = _operands(site, ":,")
    if pairs.endswith(":"):
        raise ProgramError("'py.dict' needs a value for each key")
    return Compute(
        lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
        template=Template("{{" + pairs + "}}"),
    )


@_declare("py.unpack", "(any) -> (any...)")
def unpack(site: Site) -> Compute:
    """The items of a sequence, one for each result."""
    count = sum(type_ != ir.CHAIN_TYPE for type_ in site.result_types)

    def run(sequence: Sequence[Any]) -> Any:
        if len(sequence) != count:
            raise ValueError(f"expected {count} values, not {len(sequence)}")
        return sequence[0] if count == 1 else tuple(sequence)

    return Compute(run)


@_declare("py.getitem", "(any, any) -> !py.object")
def getitem(site: Site) -> Compute:
    """`value[key]`."""
    return Compute(operator.getitem)


@_declare("py.getattr", "(any) -> !py.object", attributes={"name": "any"})
def get_attribute(site: Site) -> Compute:
    """A public attribute of a value."""
    name = site.attributes["name"].plain()
    if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
        raise ProgramError(f"'py.getattr' reads only public attributes, not {name!r}")
    return Compute(operator.attrgetter(name))


@_declare("py.truth", "(any) -> i1")
def truth(site: Site) -> Compute:
    """Whether Python holds a value to be true."""
    return Compute(bool)


def _errors(site: Site) -> tuple[type[BaseException], ...]:
    kinds = decode_value(site.attributes["on"])
    if not isinstance(kinds, tuple) or not all(isinstance(kind, type) for kind in kinds):
        raise ProgramError("the attribute 'on' must be a tuple of exception classes")
    return kinds


def _absorb(control: Control, value: Any, kinds: tuple[type[BaseException], ...]) -> Any:
    """Return the error that `value` holds, if it is one of `kinds`, and take charge of it."""
    error = value.exception() if isinstance(value, AsyncValue) and value.done() else None
    if not isinstance(error, kinds):
        return None
    control.absorb(error)
    return error


def _require(site: Site, operands: int, results: int) -> None:
    if (len(site.operand_types), len(site.result_types)) != (operands, results):
        raise ProgramError(
            f"{site.op.name!r} takes {operands} operands and gives {results} results"
        )


@_declare("py.recover", "(any, any) -> !py.object", attributes={"on": "any"})
def recover(site: Site) -> Suspend:
    """The first operand or, if it failed, the second."""
    _require(site, 2, 1)
    kinds = _errors(site)

    def run(control: Control, value: Any, default: Any) -> Sequence[Any]:
        return [value if _absorb(control, value, kinds) is None else default]

    return Suspend(run, catches=True, passes=(0,))


@_declare("py.repair", "(!tfrt.chain, !tfrt.chain) -> !tfrt.chain", attributes={"on": "any"})
def repair(site: Site) -> Suspend:
    """The chain after an effect, mended if the chain before it was whole."""
    _require(site, 2, 1)
    kinds = _errors(site)

    def run(control: Control, before: Any, after: Any) -> Sequence[Any]:
        if not isinstance(before, Chain):
            return [before]
        return [after if _absorb(control, after, kinds) is None else before]

    return Suspend(run, catches=True, relays=True, passes=(1,))


def _region(site: Site) -> tuple[Callee, int]:
    """Return the region of an op whose operands and results are its own, and its chain count."""
    fits = [(f.argument_types, f.result_types) for f in site.functions]
    chains = site.operand_types.count(ir.CHAIN_TYPE)
    layout = (ir.CHAIN_TYPE,) * chains + (ir.OBJECT_TYPE,)
    if fits != [(site.operand_types, site.result_types)] or not (
        chains <= 1 and site.result_types == layout == site.operand_types[: chains + 1]
    ):
        raise ProgramError(f"{site.op.name!r} needs one region with the op's own types")
    return site.functions[0], chains


@_declare("py.handle", "(any, any...) -> !py.object", attributes={"on": "any"})
def handle(site: Site) -> Suspend:
    """The first operand or, if it failed, what the region makes of the error and the others."""
    region, chains = _region(site)
    kinds = _errors(site)

    def run(control: Control, *operands: Any) -> Sequence[Any]:
        error = _absorb(control, operands[chains], kinds)
        if error is None:
            return operands[: chains + 1]
        return control.start(region, [*operands[:chains], error, *operands[chains + 1 :]])

    passes = tuple(range(chains + 1))
    return Suspend(run, catches=True, relays=bool(chains), propagates="same", passes=passes)


class _Gathering:
    """The results of the items of one `py.map`, as they come."""

    def __init__(self) -> None:
        self.results: list[Any] = []
        self.running = 0
        self.failed: AsyncValue[Any] | None = None
        self.changed: AsyncValue[None] = AsyncValue()

    def add(self, result: AsyncValue[Any]) -> None:
        self.running += 1
        self.results.append(None)
        result.and_then(functools.partial(self._arrived, len(self.results) - 1))

    def _arrived(self, index: int, result: AsyncValue[Any]) -> None:
        self.running -= 1
        if result.exception() is None:
            self.results[index] = result.result()
        elif self.failed is None:
            self.failed = result
        if not self.changed.done():
            self.changed.set_result(None)

    def until_below(self, limit: float) -> Suspension:
        while self.running >= limit and self.failed is None:
            self.changed = AsyncValue()
            yield self.changed
        return ()


@_declare("py.map", "(any, any...) -> !py.object", attributes={"limit": "i64"})
def map_items(site: Site) -> Suspend:
    """The list of the region's results for each item, with at most `limit` under way (0: all)."""
    region, chains = _region(site)
    limit = max(0, cast(int, site.attributes["limit"].plain())) or math.inf
    pause: AsyncValue[None] = AsyncValue()
    pause.set_result(None)

    def run(control: Control, *operands: Any) -> Suspension:
        chain = list(operands[:chains])
        gathering = _Gathering()
        for index, item in enumerate(operands[chains], 1):
            yield from gathering.until_below(limit)
            if gathering.failed is not None:
                break
            *chain, result = control.start(region, [*chain, item, *operands[chains + 1 :]])
            gathering.add(result)
            if index % _ITEMS_BETWEEN_PAUSES == 0:
                yield pause  # Those items start, and the loop can turn.
        yield from gathering.until_below(1)
        # Effects that have started must end before any that follow the map.
        yield from (link for link in chain if isinstance(link, AsyncValue))
        failures = [
            gathering.failed,
            *(c for c in chain if isinstance(c, AsyncValue) and c.exception() is not None),
        ]
        failed = next(filter(None, failures), None)
        return [*chain, gathering.results] if failed is None else [failed] * (chains + 1)

    return Suspend(run, propagates="all")
