"""Kernels that make and join chains."""

from asyncrt.registry import Compute, Constant, Site, Template, declare_linked
from asyncrt_kernels.support import check_types, value_types


@declare_linked("tfrt.new.chain", "() -> (!tfrt.chain)", syntax="attr-dict")
def new_chain(site: Site) -> Constant:
    """Give a chain that is ready at once."""
    return Constant(())


@declare_linked(
    "tfrt.merge.chains", "(any...) -> (!tfrt.chain)", syntax="$inputs attr-dict `:` type($inputs)"
)
def merge_chains(site: Site) -> Compute:
    """Give a chain that is ready when all operands are, whatever their types."""
    return Compute(lambda *values: None)


@declare_linked("tfrt.alias.value", "(!tfrt.chain, any...) -> (any...)")
def alias_value(site: Site) -> Compute:
    """Give the second operand once the chain is ready."""
    operands = value_types(site.operand_types)
    check_types("the operands after the chain", operands, operands[:1])
    check_types("the result", value_types(site.result_types), operands)
    if not operands:  # The value is a chain too.
        return Compute(lambda: None)
    return Compute(lambda value: value, template=Template("{0}"))
