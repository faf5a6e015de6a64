"""Gives a function that returns nothing a chain that tells when its kernels have ended."""

import dataclasses

from asyncrt.registry import find_kernel, ir


def with_completion_chain(function: ir.Function) -> ir.Function:
    """Return `function` with one result: a chain that waits for each op, and carries its error."""
    types = list(function.argument_types)
    registers = list(range(len(types)))  # the new number of each old one
    ops = []
    for op in function.ops:
        first = len(types)
        types += [function.register_types[register] for register in op.results]
        registers += range(first, len(types))
        if not op.results and _can_give_a_chain(op):
            types.append(ir.CHAIN_TYPE)
        operands = tuple(registers[register] for register in op.operands)
        ops.append(op._replace(operands=operands, results=tuple(range(first, len(types)))))
    results = tuple(range(len(function.argument_types), len(types)))
    done = (len(types),)
    ops.append(ir.Op("tfrt.merge.chains", results, done, location=function.location))
    return dataclasses.replace(
        function,
        result_types=(ir.CHAIN_TYPE,),
        register_types=(*types, ir.CHAIN_TYPE),
        ops=tuple(ops),
        returns=done,
        kind="async" if function.kind == "native" else function.kind,  # Linking gave it a body.
    )


def _can_give_a_chain(op: ir.Op) -> bool:
    """A user's kernel always can. A built-in one may have to match a callee's results."""
    kernel = find_kernel(op.name)
    return kernel is not None and not kernel.builtin
