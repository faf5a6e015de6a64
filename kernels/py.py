"""The `py` dialect: what traced functions do between kernels.

Its values are any Python objects, and its failures are Python's own exceptions.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, cast

from asyncrt import ProgramError
from asyncrt.registry import (
    Callee,
    Compute,
    Constant,
    Map,
    Recover,
    Site,
    Template,
    declare_linked,
    ir,
)
from asyncrt.registry.python_values import decode_value

_declare = functools.partial(declare_linked, own_errors=True)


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


def _require(site: Site, operands: int, results: int) -> None:
    if (len(site.operand_types), len(site.result_types)) != (operands, results):
        raise ProgramError(
            f"{site.op.name!r} takes {operands} operands and gives {results} results"
        )


@_declare("py.recover", "(any, any) -> !py.object", attributes={"on": "any"})
def recover(site: Site) -> Recover:
    """The first operand or, if it failed, the second."""
    _require(site, 2, 1)
    return Recover(_errors(site), attempt=0)


@_declare("py.repair", "(!tfrt.chain, !tfrt.chain) -> !tfrt.chain", attributes={"on": "any"})
def repair(site: Site) -> Recover:
    """The chain after an effect, mended if the chain before it was whole."""
    _require(site, 2, 1)
    return Recover(_errors(site), attempt=1)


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
def handle(site: Site) -> Recover:
    """The first operand or, if it failed, what the region makes of the error and the others."""
    region, chains = _region(site)
    return Recover(_errors(site), attempt=chains, handler=region)


@_declare("py.map", "(any, any...) -> !py.object", attributes={"limit": "i64"})
def map_items(site: Site) -> Map:
    """The list of the region's results for each item, with at most `limit` under way (0: all)."""
    limit = max(0, cast(int, site.attributes["limit"].plain()))
    return Map(_region(site)[0], limit or math.inf)
