"""Links one call of a user's kernel, for code that submits it without a graph."""

from collections.abc import Mapping
from typing import Any

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.plan import Step
from asyncrt.registry import Kernel


def link_call(
    kernel: Kernel,
    operands: int,
    results: int,
    attributes: Mapping[str, Any],
    location: ir.FileLocation | None,
    threshold: int,
) -> Step:
    """Raises `ProgramError` if the kernel cannot be called so."""
    registers = tuple(range(operands + results))
    by_reference = {name: ir.PythonAttr(value, name) for name, value in attributes.items()}
    op = ir.Op(kernel.name, registers[:operands], registers[operands:], by_reference, (), location)
    types = (ir.OBJECT_TYPE,) * len(registers)
    function = ir.Function("", types[:operands], types[operands:], types, (op,), op.results)
    linker = Linker(ir.Program((function,)), threshold=threshold, kernels=lambda _: kernel)
    (step,) = linker.link(function).steps
    if step.device:
        step.shipping.early = False  # Only a frame can take results before they exist.
    return step
