"""Reads a PredictRequest without parsing it, if it differs from a recent one only in its values.

A client sends the same names, dtypes and shapes again and again. Between two requests gRPC's own
work empties the processor's caches, so parsing costs several times what it does in a tight loop,
and more than a small model does. A *template* is a request with its tensors' values cut out. A
message of the same length that has the same bytes around those holes must parse in the same way.
"""

from typing import NamedTuple

import numpy as np

from asyncrt.serve.models.requests import Predict
from asyncrt.serve.models.signature import Typed
from asyncrt.values.dtypes import DType

_MOST_TEMPLATES = 256
_LONGEST_MESSAGE = 16 << 10  # In a longer one, parsing is a small part of the work.
_ANY_BYTES = frozenset(["float32", "float64", "int32", "int64", "uint8"])  # are valid values


class _Hole(NamedTuple):
    before: bytes  # all that lies between the hole before and this one
    start: int
    stop: int
    name: str
    dtype: DType
    shape: tuple[int, ...]


class _Template(NamedTuple):
    holes: list[_Hole]
    end: bytes
    request: Predict  # without inputs


_by_length: dict[int, _Template] = {}


def match(data: bytes) -> Predict | None:
    template = _by_length.get(len(data))
    if template is None or not data.endswith(template.end):
        return None
    inputs, position = {}, 0
    for before, start, stop, name, dtype, shape in template.holes:
        if not data.startswith(before, position):
            return None
        # The slice is a copy, and so is aligned.
        inputs[name] = Typed(dtype, np.ndarray(shape, dtype.numpy, data[start:stop]))
        position = stop
    return Predict(template.request.spec, inputs, template.request.output_filter)


def remember(data: bytes, request: Predict) -> None:
    """Make a template of `data`, which has been parsed as `request`, if its values can be found."""
    if len(data) > _LONGEST_MESSAGE or not request.is_raw:
        return
    places = []
    for name, (dtype, array) in request.inputs.items():
        values = array.tobytes()
        start = data.find(values)
        # The values are in the message. Only if they are there once is it sure where.
        if dtype.name not in _ANY_BYTES or start != data.rfind(values):
            return
        places.append((start, start + len(values), name, dtype, array.shape))
    holes, position = [], 0
    for place in sorted(places):
        holes.append(_Hole(data[position : place[0]], *place))
        position = place[1]
    if len(_by_length) >= _MOST_TEMPLATES:
        _by_length.clear()
    _by_length[len(data)] = _Template(holes, data[position:], request._replace(inputs={}))
