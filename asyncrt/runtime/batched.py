"""The plan behind `fn.batched(...)`: one step, which gives its operands to a `RowBatcher`."""

import dataclasses
from typing import Any

from asyncrt import ir
from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.plan import Plan
from asyncrt.registry import Compute, Control, Kernel, Suspend, Suspension
from asyncrt.registry.row_batching import RowBatcher, RowRules, among_chains
from asyncrt.registry.signature import parse_signature
from asyncrt.runtime.engine import Engine
from asyncrt.values.tensor import as_array


def can_batch(function: ir.Function) -> bool:
    """Whether it takes at least one value, and all that it takes and gives can be tensors."""
    types = {*function.argument_types, *function.result_types} - {ir.CHAIN_TYPE}
    takes_values = any(type_ != ir.CHAIN_TYPE for type_ in function.argument_types)
    return takes_values and types <= {ir.TENSOR_TYPE, ir.OBJECT_TYPE}


def batched_plan(engine: Engine, plan: Plan, rules: RowRules) -> Plan:
    """Return a plan that takes and gives what `plan` does, and calls it in batches."""
    function = plan.function
    if not can_batch(function):
        raise TypeError(f"{plan.name} cannot be batched: it must take and give only tensors")
    values = [i for i, type_ in enumerate(plan.argument_types) if type_ != ir.CHAIN_TYPE]
    batcher = RowBatcher(plan, len(values), rules, splits=can_repeat(plan))

    def submit(control: Control, *operands: Any) -> Suspension:
        results = yield from batcher.submit(control, [as_array(operands[i]) for i in values])
        return among_chains(results, plan.result_types)

    signature = parse_signature("(any...) -> (any...)")
    kernel = Kernel(plan.name, signature, lambda site: Suspend(submit), builtin=False)
    types = plan.argument_types + plan.result_types
    operands = tuple(range(len(plan.argument_types)))
    results = tuple(range(len(operands), len(types)))
    op = ir.Op(kernel.name, operands, results)
    outer = dataclasses.replace(
        function, register_types=types, ops=(op,), returns=results, kind="async"
    )
    return engine.linker(ir.Program((outer,)), None, lambda name: kernel).link(outer)


def can_repeat(plan: Plan) -> bool:
    """Whether an extra call, as on the rows of a batch that failed, would leave no trace."""
    bindings = (step.binding for each in callees_first([plan]) for step in each.steps)
    computes = (binding for binding in bindings if isinstance(binding, Compute))
    return not any(each.state == "writes" or (each.effect and not each.state) for each in computes)
