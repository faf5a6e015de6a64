"""What several of TFRT's dialects share: failures, chains, checks on sites, and floats as text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from asyncrt import AsyncValue, Chain, KernelError, ProgramError
from asyncrt.registry import Callee, Site, ir
from asyncrt.registry.signature import compatible

_NO_FUNCTIONS: Mapping[str, Callee] = {}


def failure(message: str) -> KernelError:
    """Build an error with the status code that TFRT gives whatever a kernel reports."""
    return KernelError(message, "Internal")


def failed(error: BaseException) -> AsyncValue[Any]:
    value: AsyncValue[Any] = AsyncValue()
    value.set_exception(error)
    return value


def detached(site: Site) -> Site:
    """Return a site that a kernel's body may keep.

    The linker's own site can link more functions, so it refers to the whole program. A body that
    kept it would close a cycle, and a dropped program's weights would wait for the collector.
    """
    return site._replace(functions=(), function_named=_NO_FUNCTIONS.__getitem__, link=None)


def value_types(types: Iterable[str]) -> list[str]:
    return [type_ for type_ in types if type_ != ir.CHAIN_TYPE]


def without_chains(operands: Iterable[Any]) -> list[Any]:
    return [operand for operand in operands if not isinstance(operand, Chain)]


def with_chains(site: Site, values: Iterable[Any], chain: Any = None) -> list[Any]:
    """Return all results of a `Suspend` body: `values`, and `chain` or a ready one for chains."""
    remaining = iter(values)
    chain = Chain() if chain is None else chain
    return [chain if type_ == ir.CHAIN_TYPE else next(remaining) for type_ in site.result_types]


def check_types(what: str, actual: Sequence[str], expected: Sequence[str]) -> None:
    """Refuse a site unless `what`, such as "the results", has the types expected."""
    if len(actual) != len(expected) or not all(map(compatible, expected, actual)):
        raise ProgramError(f"{what} must be ({', '.join(expected)}), not ({', '.join(actual)})")


def callees(site: Site, count: int) -> tuple[Callee, ...]:
    """Return the op's functions and regions, of which there must be `count`."""
    if len(site.functions) != count:
        raise ProgramError(
            f"{site.op.name} takes {count} functions or regions, not {len(site.functions)}"
        )
    return site.functions


def attribute(site: Site, name: str) -> Any:
    """Return the value of an attribute that the kernel declares, so that the linker checked."""
    return site.attributes[name].plain()


def scientific(value: float) -> str:
    """Format a float as LLVM's streams do."""
    return f"{value:e}".replace("inf", "INF")
