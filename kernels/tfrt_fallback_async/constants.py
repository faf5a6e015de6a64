"""The three constants. Each is decoded once, when it is linked, and is read-only."""

import math

import numpy as np

from asyncrt import ProgramError
from asyncrt.registry import Constant, Site, declare_linked, ir, limits
from asyncrt.registry.tensors import decode_tensor

_SIGNATURE = f"() -> ({ir.TENSOR_TYPE})"


def _bytes(attribute: ir.Attribute, what: str) -> bytes:
    if not isinstance(attribute, ir.StringAttr):
        raise ProgramError(f"{what} must be a string")
    return attribute.value


@declare_linked(
    "tfrt_fallback_async.const_tensor_proto",
    _SIGNATURE,
    attributes={"serialized_tensor_proto": "string"},
    syntax="$serialized_tensor_proto attr-dict",
)
def const_tensor_proto(site: Site) -> Constant:
    """The tensor in a serialized TensorProto."""
    data = _bytes(site.attributes["serialized_tensor_proto"], "the TensorProto")
    decoded = site.resources.setdefault("decoded TensorProtos", {})  # Functions share weights.
    if data not in decoded:
        decoded[data] = decode_tensor(data)
    return Constant((decoded[data],))


@declare_linked(
    "tfrt_fallback_async.const_dense_tensor",
    _SIGNATURE,
    attributes={"value": "dense"},
    syntax="$value attr-dict",
)
def const_dense_tensor(site: Site) -> Constant:
    """A tensor of numbers."""
    return Constant((site.attributes["value"].plain(),))


@declare_linked(
    "tfrt_fallback_async.const_string_tensor",
    _SIGNATURE,
    attributes={"shape": "array<i64>", "value": "aggregate"},
    syntax="attr-dict",
)
def const_string_tensor(site: Site) -> Constant:
    """A tensor of strings. A single string fills the shape."""
    shape, value = site.attributes["shape"].plain(), site.attributes["value"]
    if not isinstance(shape, list) or not all(type(size) is int and size >= 0 for size in shape):
        raise ProgramError("shape must be a list of sizes")
    if not isinstance(value, ir.ArrayAttr):
        raise ProgramError("value must be a list of strings")
    strings = np.array([_bytes(item, "each value") for item in value.items], object)
    count = math.prod(shape)
    limits.CONSTANT_SIZE.check(count * strings.itemsize, "a string constant")
    if strings.size not in (1, count):
        raise ProgramError(f"shape {shape} needs {count} strings or one, not {strings.size}")
    try:
        tensor = np.broadcast_to(strings, count).reshape(shape)
    except ValueError as error:
        raise ProgramError(f"cannot make a tensor of shape {shape}: {error}") from None
    return Constant((tensor,))
