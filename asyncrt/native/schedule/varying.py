"""Learns which numbers of a model's nests follow its inputs' shapes, such as a sequence's length.

Code is quickest if its sizes and strides are constants, but then each length needs kernels of its
own. So a number is a constant until it has had several values in the same statement of one model.
From then on it is an argument of the kernel, which serves all the lengths that come later.
"""

from collections import defaultdict

import numpy as np

from asyncrt.native.graph.views import View
from asyncrt.native.schedule import statements as s

_SEVERAL = 3


class History:
    """The values that one model's numbers have had, in its code for other shapes."""

    def __init__(self) -> None:
        self._values: dict[object, set[object]] = defaultdict(set)

    def generalise(self, nest: s.Nest, position: int) -> None:
        """Note which numbers of a tiled nest vary, and make it load the literals that do."""
        # Some shapes give other statements, which must not be taken for this one.
        statement = (position, nest.rank, len(nest.shape), len(nest.formula), len(nest.lookups))
        nest.varying = {name for name, n in nest.numbers() if self._varies((statement, name), n)}
        nest.formula = [
            _loaded(nest, each)
            if isinstance(each, s.Literal) and self._varies((statement, place), repr(each.value))
            else each
            for place, each in enumerate(nest.formula)
        ]

    def _varies(self, name: object, value: object) -> bool:
        values = self._values[name]
        if len(values) < _SEVERAL:
            values.add(value)
        return len(values) == _SEVERAL


def _loaded(nest: s.Nest, literal: s.Literal) -> s.Load:
    buffer = s.Buffer(1, literal.dtype, np.array(literal.value, literal.dtype))
    nest.accesses.append(s.Access(buffer, View.dense(()).broadcast(nest.shape)))
    return s.Load(len(nest.accesses) - 1)
