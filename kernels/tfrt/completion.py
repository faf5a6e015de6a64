"""Gives a function a chain that tells when its kernels, and those that it calls, have ended.

In TFRT a function of synchronous kernels has ended when its call returns, and `tfrt.parallel_for`
relies on that. Here such kernels may be queued or on a thread, so the loop calls a copy of its body
that takes one more chain and gives one more. The ops in the copy that call functions are marked to
call such copies in turn.
"""

import dataclasses

from asyncrt.registry import Callee, Site, find_kernel, ir

_MARK = "asyncrt.completing"
_CALLERS = ("tfrt.call", "tfrt.if", "tfrt.cond", "tfrt.case", "tfrt.while", "tfrt.repeat.i32")


def completing(site: Site, callee: Callee, *, condition_last: bool = False) -> Callee:
    """Link the copy of `callee`. Its chain is the last result, or stands before the condition."""
    assert site.link is not None
    key = (completing, callee, condition_last)
    # All sites share one copy, or linking a function that calls itself would never end.
    if key not in site.resources:
        site.resources[key] = _with_completion_chain(callee.function, condition_last)
    return site.link(site.resources[key])


def as_called(site: Site, callee: Callee, *, condition_last: bool = False) -> Callee:
    """Return `callee`, or its copy if the op that calls it stands in a copy itself."""
    if _MARK not in site.attributes:
        return callee
    return completing(site, callee, condition_last=condition_last)


def _with_completion_chain(function: ir.Function, condition_last: bool) -> ir.Function:
    """The new result waits for the new argument and for each op, and carries their errors."""
    argument_types = (*function.argument_types, ir.CHAIN_TYPE)
    given, ready = len(argument_types) - 1, len(argument_types)
    types = [*argument_types, ir.CHAIN_TYPE]
    registers = list(range(given))  # the new number of each old one
    ops = [ir.Op("tfrt.new.chain", (), (ready,), location=function.location)]
    for op in function.ops:
        first = len(types)
        types += [function.register_types[register] for register in op.results]
        registers += range(first, len(types))
        operands = tuple(registers[register] for register in op.operands)
        if op.name in _CALLERS:
            op = op._replace(attributes={**op.attributes, _MARK: ir.UnitAttr()})
            operands += (ready,)
            types.append(ir.CHAIN_TYPE)
        elif not op.results and _can_give_a_chain(op):
            types.append(ir.CHAIN_TYPE)
        ops.append(op._replace(operands=operands, results=tuple(range(first, len(types)))))
    done = len(types)
    awaited = tuple(range(given, done))
    ops.append(ir.Op("tfrt.merge.chains", awaited, (done,), location=function.location))
    types.append(ir.CHAIN_TYPE)
    returns = [registers[register] for register in function.returns]
    returns.insert(-1 if condition_last else len(returns), done)
    return dataclasses.replace(
        function,
        argument_types=argument_types,
        argument_names=(),
        result_types=tuple(types[register] for register in returns),
        register_types=tuple(types),
        ops=tuple(ops),
        returns=tuple(returns),
        kind="async" if function.kind == "native" else function.kind,  # Linking gave it a body.
    )


def _can_give_a_chain(op: ir.Op) -> bool:
    """A built-in kernel that declares results may have to match them with a callee's."""
    kernel = find_kernel(op.name)
    return kernel is not None and not (kernel.builtin and kernel.signature.results.patterns)
