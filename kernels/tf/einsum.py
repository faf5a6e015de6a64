"""Einsum, planned once for each pair of shapes as transposes around one matrix product."""

import functools
import math
import re
import string
from collections.abc import Callable

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.support import NUMBERS, Tensor, shaped

_Shape = tuple[int, ...]
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def _work(*operands: Tensor) -> float:
    """As for square matrices, since the equation is not known here."""
    size = sum(operand.size for operand in operands)
    return float(size + size**1.5 / 32)


@tf_op("Einsum", "inputs: N*T -> output: T", T=NUMBERS, fresh=True, calls_blas=True, work=_work)
def einsum(site: Site, *, equation: str) -> Body:
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    if not arrow or len(terms) > 2 or not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"{equation!r} is not an equation of one or two inputs, like 'ab,bc->ac'")
    if unknown := set(output) - set(left) - {"."}:
        raise ValueError(f"the output label {min(unknown)!r} of {equation!r} is in no input")

    @functools.lru_cache(maxsize=32)
    def plan(*shapes: _Shape) -> Body:
        return _plan(terms, output, shapes)

    return widened(shaped(site, plan, 3))  # A third operand is one too many for any equation.


def _plan(terms: list[str], output: str, shapes: tuple[_Shape, ...]) -> Body:
    if len(shapes) != len(terms):
        raise ValueError(f"the equation has {len(terms)} inputs, but there are {len(shapes)}")
    terms, output = name_ellipses(terms, output, shapes)
    labels = _distinct(output)
    body = _rearrange(terms[0], labels) if len(terms) == 1 else _contract(terms, labels, shapes)
    if labels == output:
        return body

    def on_diagonal(*operands: Tensor) -> Tensor:
        values = body(*operands)
        result = np.zeros([values.shape[labels.index(label)] for label in output], values.dtype)
        np.einsum(f"{output}->{labels}", result)[...] = values
        return result

    return on_diagonal


def _distinct(labels: str) -> str:
    return "".join(dict.fromkeys(labels))


def name_ellipses(
    terms: list[str], output: str, shapes: tuple[_Shape, ...]
) -> tuple[list[str], str]:
    """Check the shapes, and replace each `...` by labels of its own. Only those broadcast."""
    spare = "".join(sorted(set(string.ascii_letters) - set("".join(terms))))
    sizes: dict[str, int] = {}
    named = []
    widest = 0
    for term, shape in zip(terms, shapes, strict=True):
        extra = len(shape) - len(term.replace("...", ""))
        if not 0 <= extra <= (len(spare) if "..." in term else 0):
            raise ValueError(f"the labels {term!r} do not fit the shape {list(shape)}")
        widest = max(widest, extra)
        named.append(term.replace("...", spare[:extra][::-1]))
        for label, size in zip(named[-1], shape, strict=True):
            known = sizes.setdefault(label, size)
            if known != size and not (label in spare and 1 in (known, size)):
                raise ValueError(f"dimensions {known} and {size} of the inputs must be equal")
    if widest and "..." not in output:
        raise ValueError(
            f"the inputs have {widest} broadcast dimensions, but the output has no ..."
        )
    return named, output.replace("...", spare[:widest][::-1])


def _rearrange(term: str, labels: str) -> Body:
    """Take diagonals, sum over the labels left out and transpose, into a new array."""
    return lambda x: np.array(np.einsum(f"{term}->{labels}", x), order="C")


def _as_matrices(
    term: str, shape: _Shape, batch: str, rows: str, columns: str
) -> Callable[[Tensor], Tensor]:
    sizes = dict(zip(term, shape, strict=True))
    matrix = [math.prod(sizes[label] for label in group) for group in (rows, columns)]
    target = (*(sizes[label] for label in batch), *matrix)
    labels = batch + rows + columns
    if labels == term:
        return lambda x: x.reshape(target)
    if len(labels) == len(term):
        order = tuple(map(term.index, labels))
        return lambda x: x.transpose(order).reshape(target)
    rearrange = _rearrange(term, labels)
    return lambda x: rearrange(x).reshape(target)


def _contract(terms: list[str], output: str, shapes: tuple[_Shape, ...]) -> Body:
    a, b = terms
    batch = "".join(label for label in output if label in a and label in b)
    rows = "".join(label for label in output if label not in b)
    columns = "".join(label for label in output if label not in a)
    inner = "".join(label for label in _distinct(a) if label in b and label not in output)
    left = _as_matrices(a, shapes[0], batch, rows, inner)
    right = _as_matrices(b, shapes[1], batch, inner, columns)
    sizes = dict(zip(a + b, shapes[0] + shapes[1], strict=True))
    free = tuple(sizes[label] for label in rows + columns)
    order = tuple(map((batch + rows + columns).index, output))
    multiply = np.matmul if batch else np.ndarray.dot
    leading = [
        [shape[term.index(label)] for label in batch]
        for term, shape in zip(terms, shapes, strict=True)
    ]
    unfolded = (*np.broadcast_shapes(*leading), *free)
    if batch + rows + columns == output:
        return lambda x, y: multiply(left(x), right(y)).reshape(unfolded)
    return lambda x, y: multiply(left(x), right(y)).reshape(unfolded).transpose(order)
