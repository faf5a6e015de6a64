"""`corert.executeop`: runs one of TFRT's test ops or a TensorFlow op on an op handler.

The op is found and its attributes are read when it is linked. Only the handler is a run-time value.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from asyncrt import ProgramError
from asyncrt.registry import Compute, Constant, Site, declare_linked, ir, total_size
from asyncrt.registry.syntax import OpParser, attribute_pairs, parenthesized_operands
from asyncrt.registry.tf_ops import TfOp, find_op
from asyncrt_kernels.corert.cpu_ops import CPU_OPS, CpuOp
from asyncrt_kernels.corert.op_handlers import OP_HANDLER, OpHandler
from asyncrt_kernels.support import attribute, failure, value_types
from asyncrt_kernels.tf.linking import QUIET, link_op
from asyncrt_kernels.tfrt_fallback_async.attributes import op_attributes, plain_attributes
from asyncrt_kernels.tfrt_tensor import HANDLE, HostTensor, densify

_ATTRIBUTES = {"op_attrs": "aggregate", "op_func_attrs": "aggregate", "op_name": "string"}


def _syntax(*chains: str) -> Callable[[OpParser], None]:
    """The form `(%handler, %chain) "name"(%a, %b) {attributes} {functions} : 2`."""

    def parse(parser: OpParser) -> None:
        parser.check_types(parenthesized_operands(parser), [OP_HANDLER, *chains])
        parser.attributes["op_name"] = parser.attribute()
        parenthesized_operands(parser)
        parser.attributes["op_attrs"] = attribute_pairs(parser)
        parser.attributes["op_func_attrs"] = attribute_pairs(parser)
        parser.result_types += [*chains] + [HANDLE] * parser.result_count()

    return parse


def _unsupported(name: str) -> NoReturn:
    raise failure(f"{name} was not supported by NullOpHandler.")


def _link_test_op(site: Site, name: str, op: CpuOp) -> Compute:
    counts = len(value_types(site.operand_types)), len(value_types(site.result_types))
    if counts != (op.operands, op.results):
        raise ProgramError(
            f"{name} takes {op.operands} tensors and gives {op.results}, "
            f"not {counts[0]} and {counts[1]}"
        )
    body = op.bind(op_attributes(site))
    if inspect.iscoroutinefunction(body) or not (op.operands and op.results):
        return Compute(body)
    return Compute(body, work=total_size, context=QUIET)


def _link_tensorflow_op(site: Site, op: TfOp) -> Compute:
    try:
        binding = link_op(op, site, plain_attributes(site))
    except ValueError as error:
        raise ProgramError(f"tf.{op.name}: {error}") from None
    if isinstance(binding, Constant):
        values = binding.values
        return Compute(lambda *tensors: values[0] if len(values) == 1 else values)
    body = binding.body
    return dataclasses.replace(binding, body=lambda *tensors: body(*map(densify, tensors)))


def _on_handler(name: str, op: Compute) -> Compute:
    """Make `op` take the handler as its first operand."""
    body, work = op.body, op.work

    def run(handler: OpHandler, *tensors: HostTensor) -> Any:
        if handler is not OpHandler.CPU:
            _unsupported(name)
        return body(*tensors)

    async def run_in_task(handler: OpHandler, *tensors: HostTensor) -> Any:
        return await run(handler, *tensors)

    return Compute(
        run_in_task if inspect.iscoroutinefunction(body) else run,
        work=work and (lambda handler, *tensors: work(*tensors)),
        context=op.context,
        effect=op.effect,
        label=name,
    )


@declare_linked(
    "corert.executeop",
    f"({OP_HANDLER}, {HANDLE}...) -> ({HANDLE}...)",
    attributes=_ATTRIBUTES,
    syntax=_syntax(),
)
@declare_linked(
    "corert.executeop.seq",
    f"({OP_HANDLER}, !tfrt.chain, {HANDLE}...) -> (!tfrt.chain, {HANDLE}...)",
    attributes=_ATTRIBUTES,
    syntax=_syntax(ir.CHAIN_TYPE),
)
def executeop(site: Site) -> Compute:
    """Run the op `op_name`: one of TFRT's test ops, or a `tf.` op. Any other fails when it runs."""
    name = attribute(site, "op_name")
    # The op itself sees only the tensors.
    operand_types = tuple(value_types(site.operand_types)[1:])
    site = site._replace(operand_types=operand_types, constants={}, owned=frozenset())
    if name in CPU_OPS:
        return _on_handler(name, _link_test_op(site, name, CPU_OPS[name]))
    if name.startswith("tf.") and (op := find_op(name.removeprefix("tf."))):
        return _on_handler(name, _link_tensorflow_op(site, op))
    return Compute(lambda *operands: _unsupported(name), label=name)
