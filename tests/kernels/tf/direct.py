"""Runs one op of the table as `executeop` would, without a program around it."""

import copy

import numpy as np

from asyncrt.registry import Constant, Layout, Site, dtypes, ir
from asyncrt.registry.tf_ops import find_op
from asyncrt_kernels.tf.linking import link_op
from asyncrt_kernels.tf.support import dtype_of


def frozen(value):
    """A read-only copy, so that an op that writes into its operand fails."""
    array = np.array(value)
    array.flags.writeable = False
    return array


def split_arguments(op, arguments, type_of=lambda operand: dtype_of(operand.dtype)):
    """From keywords as `tf.raw_ops` takes them to the operands and every attribute."""
    attributes = dict(arguments)
    operands = []
    for argument in op.inputs:
        given = attributes.pop(argument.name)
        tensors = [given] if argument.count is None else list(given)
        operands += tensors
        if argument.count == argument.type:
            attributes[argument.type] = tuple(map(type_of, tensors))
            continue
        if argument.count is not None:
            attributes.setdefault(argument.count, len(tensors))
        if tensors and argument.type not in dtypes.BY_NAME:
            attributes.setdefault(argument.type, type_of(tensors[0]))
    plain = {k: tuple(v) if isinstance(v, list) else v for k, v in attributes.items()}
    return operands, plain


def result_count(op, attributes):
    return sum(map(len, op.output_positions(attributes).values()))


def run_linked(op, operands, attributes, resources, *, constants=(), owned=()):
    """Link `op` with these operand positions constant or owned, and return its list of results.

    A pure op runs again specialised to these operands, and must give the same bits, as
    writable as before and sharing memory with the same operands.
    """
    count = result_count(op, attributes)
    site = Site(
        op=ir.Op("tfrt_fallback_async.executeop", (), ()),
        operand_types=(ir.TENSOR_TYPE,) * len(operands),
        result_types=(ir.TENSOR_TYPE,) * count,
        functions=(),
        constants={position: operands[position] for position in constants},
        owned=frozenset(owned),
        resources=resources,
        fallback=None,
        function_named={}.__getitem__,
    )
    binding = link_op(op, site, attributes)
    if isinstance(binding, Constant):
        return list(binding.values)
    spare = [copy.copy(x) if i in owned else x for i, x in enumerate(operands)]
    results = _call(binding, operands, count)
    if binding.specialise is not None:
        layouts = [Layout(operand.dtype, operand.shape) for operand in operands]
        special = binding.context.copy().run(binding.specialise, site.constants, layouts)
        again = special.values if isinstance(special, Constant) else _call(special, spare, count)
        _assert_identical(again, results)
        if not isinstance(special, Constant) and not owned:
            assert _access(again, operands) == _access(results, operands)
            repeated = _call(special, spare, count)
            assert _access(again, repeated) == _access(results, _call(binding, operands, count))
    return results


def _call(binding, operands, count):
    results = binding.context.copy().run(binding.body, *operands)
    assert binding.work(*operands) >= 0
    return [results] if count == 1 else list(results or ())


def _access(results, others):
    """For each result as a caller gets it: whether it is writable, and which others it overlaps."""
    return [
        (array.flags.writeable, [np.shares_memory(array, other) for other in others])
        for array in map(np.asarray, results)
    ]


def _assert_identical(specialised, general):
    for got, wanted in zip(specialised, general, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if not got.dtype.hasobject:
            assert got.tobytes() == wanted.tobytes(), f"specialised, {wanted} became {got}"
        elif all(isinstance(item, bytes) for item in wanted.flat):
            assert got.tolist() == wanted.tolist()


def run_op(name, resources=None, /, **arguments):
    """Call an op by keywords, as in `tf.raw_ops`. Returns its result, or a list of several."""
    op = find_op(name)
    operands, attributes = split_arguments(op, arguments)
    resources = {} if resources is None else resources
    results = run_linked(op, [frozen(operand) for operand in operands], attributes, resources)
    return results[0] if len(results) == 1 else results
