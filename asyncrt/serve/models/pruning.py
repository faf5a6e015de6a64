"""A signature cut down to some of its outputs, for a request that asks only for those.

TensorFlow runs just the nodes that the fetched tensors depend on. For a pure op, our program shows
the same dependencies. An op with state is different: the importer puts all of those on one chain,
which hides the outputs that each was there for. The stored graph still knows, and an op bears the
name of its node.
"""

import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from asyncrt import ir

Ancestors = Mapping[str, frozenset[str]]  # for each output, the names of the nodes that it needs


def find_ancestors(stored: Any, signature_name: str) -> Ancestors:
    """Trace a signature's outputs back through a stored graph, as far as its inputs."""
    graph, signature = stored.graph_def, stored.signature_def[signature_name]
    outputs = {key: _node_name(info.name) for key, info in signature.outputs.items()}
    if len(set(outputs.values())) < 2 or "" in outputs.values():
        return {}  # TensorFlow 2 gets all of them from one call, which runs all of its effects.
    inputs = {node.name: node.input for node in graph.node}
    for info in signature.inputs.values():
        inputs[_node_name(info.name)] = []
    # An op that came out of a function may bear the same name as a node of the graph itself.
    ambiguous = {node.name for function in graph.library.function for node in function.node_def}
    ancestors = {}
    for key, name in outputs.items():
        found, frontier = set(), {name}
        while frontier:
            found |= frontier
            frontier = {_node_name(each) for n in frontier for each in inputs.get(n, ())} - found
        ancestors[key] = frozenset(found - ambiguous)
    return ancestors


def _node_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def with_outputs(
    function: ir.Function, names: Collection[str], ancestors: Ancestors
) -> ir.Function:
    """Return a signature's function with only the outputs in `names`, and what those need."""
    declared = function.attributes[ir.SIGNATURE_OUTPUTS]
    assert isinstance(declared, ir.ArrayAttr)
    wanted = [entry[0] in names for entry in declared.plain()]
    flags = iter(wanted)
    types = function.register_types
    returns = [r for r in function.returns if types[r] == ir.CHAIN_TYPE or next(flags)]
    needless = set().union(*ancestors.values()).difference(*(ancestors.get(n, ()) for n in names))
    ops, bypass = _needed_ops(function, returns, needless)

    numbers = {register: register for register in range(len(function.argument_types))}
    kept_types = list(function.argument_types)
    kept_ops = []
    for op in function.ops:
        if id(op) in ops:
            results = range(len(kept_types), len(kept_types) + len(op.results))
            kept_types += (types[register] for register in op.results)
            operands = tuple(numbers[register] for register in op.operands)
            kept_ops.append(op._replace(operands=operands, results=tuple(results)))
            numbers.update(zip(op.results, results, strict=True))
        else:
            numbers.update({r: numbers[bypass[r]] for r in op.results if r in bypass})
    outputs = ir.ArrayAttr(tuple(itertools.compress(declared.items, wanted)))
    return dataclasses.replace(
        function,
        result_types=tuple(types[register] for register in returns),
        register_types=tuple(kept_types),
        ops=tuple(kept_ops),
        returns=tuple(numbers[register] for register in returns),
        attributes={**function.attributes, ir.SIGNATURE_OUTPUTS: outputs},
    )


def _needed_ops(
    function: ir.Function, returns: Sequence[int], needless: Collection[str]
) -> tuple[set[int], dict[int, int]]:
    """Return the ids of the ops to keep, and for each dropped op's chain the one before it."""
    types = function.register_types
    live, ops, bypass = set(returns), set(), {}
    for op in reversed(function.ops):
        used = [register for register in op.results if register in live]
        chains = [register for register in op.operands if types[register] == ir.CHAIN_TYPE]
        is_needless = isinstance(op.location, ir.NameLocation) and op.location.name in needless
        if is_needless and len(chains) == 1 and [types[r] for r in used] == [ir.CHAIN_TYPE]:
            bypass[used[0]] = chains[0]
            live.add(chains[0])
        elif used:
            ops.add(id(op))
            live.update(op.operands)
    return ops, bypass
