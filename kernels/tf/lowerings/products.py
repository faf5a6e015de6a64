"""Matrix products."""

from asyncrt.native.graph import Tensor, contract, labelled, reduce
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import lowering
from asyncrt_kernels.tf.einsum import name_ellipses


def _product(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    """The batch axes are labelled by their distance from the matrices, as they broadcast."""
    left = [*range(a.ndim - 2, 0, -1), *("km" if transpose_a else "mk")]
    right = [*range(b.ndim - 2, 0, -1), *("nk" if transpose_b else "kn")]
    return contract(a, left, b, right, [*range(max(a.ndim, b.ndim) - 2, 0, -1), *"mn"])


@lowering("MatMul")
def mat_mul(call: Call, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    return _product(a, b, transpose_a, transpose_b)


@lowering("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(call: Call, x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    return _product(x.astype(call.dtype), y.astype(call.dtype), adj_x, adj_y)


@lowering("Einsum")
def einsum(call: Call, *operands: Tensor, equation: str) -> Tensor:
    inputs, _, output = equation.partition("->")
    terms, output = name_ellipses(inputs.split(","), output, tuple(x.shape for x in operands))
    if len(set(output)) < len(output):
        call.refuse("its output repeats a label")
    if len(operands) == 2:
        return contract(operands[0], terms[0], operands[1], terms[1], output)
    (x,), (term,) = operands, terms
    spread = labelled(x, term, {label: x.shape[term.index(label)] for label in output + term})
    return reduce("add", spread, range(len(output), spread.ndim))
