"""Loads and stores of any number of elements at any stride. None touches any other element."""

from asyncrt.native.codegen.builder import I1, I8, I32, I64, Type, Value
from asyncrt.native.graph.nodes import DType
from asyncrt.native.target import Target, power_of_two


def stored_type(dtype: DType) -> Type:
    """A boolean is one bit in a register, and a byte in memory."""
    return I8 if dtype.kind == "b" else Type.of(dtype)


def load(pointer: Value, dtype: DType, lanes: int, stride: int, target: Target) -> Value:
    """With a stride of 0 the result is a scalar."""
    element, full = stored_type(dtype), power_of_two(lanes)
    if not stride or lanes == 1:
        value = pointer.load(element)
    elif stride == -1:
        forward = load(pointer.offset(1 - lanes, element), dtype, lanes, 1, target)
        return forward.shuffle(range(lanes)[::-1])
    elif stride != 1:
        return gather(pointer.offset(steps(pointer, lanes, stride), element), dtype)
    elif lanes < full and target.has_masks:
        value = _masked_load("load", pointer, element.times(full), lanes).resize(lanes)
    else:
        value = pointer.load(element.times(lanes))
    return value.differs(0) if dtype.kind == "b" else value


def gather(pointers: Value, dtype: DType) -> Value:
    lanes = pointers.type.lanes
    value = _masked_load("gather", pointers, stored_type(dtype).times(lanes), lanes)
    return value.differs(0) if dtype.kind == "b" else value


def store(pointer: Value, value: Value, stride: int, target: Target) -> None:
    if value.type.kind == "b":
        value = value.convert(I8)
    lanes = value.type.lanes
    if lanes > 1 and stride != 1:
        pointers = pointer.offset(steps(pointer, lanes, stride), value.type.times(1))
        _masked_store("scatter", pointers, value, lanes)
    elif lanes < power_of_two(lanes) and target.has_masks:
        _masked_store("store", pointer, value.resize(power_of_two(lanes)), lanes)
    else:
        pointer.store(value)


def prefetch(pointer: Value) -> None:
    """Bring a line into the second level of cache. Any address will do: it never faults."""
    for_reading, nearness, is_data = (pointer.builder.constant(I32, n) for n in (0, 2, 1))
    pointer.builder.call_void("llvm.prefetch.p0", pointer, for_reading, nearness, is_data)


def steps(beside: Value, lanes: int, stride: int) -> Value:
    element = I32 if abs(stride) * lanes < 1 << 31 else I64
    return beside.builder.vector(element, [lane * stride for lane in range(lanes)])


def _mask(beside: Value, type: Type, lanes: int) -> tuple[Value, Value]:
    """The alignment and the mask that a masked intrinsic takes."""
    builder = beside.builder
    enabled = [int(lane < lanes) for lane in range(type.lanes)]
    return builder.constant(I32, type.bits // 8), builder.vector(I1, enabled)


def _masked_load(kind: str, address: Value, type: Type, lanes: int) -> Value:
    name = f"llvm.masked.{kind}.{type.suffix}.{address.type.suffix}"
    zeros = address.builder.constant(type, 0)
    return address.builder.call(type, name, address, *_mask(address, type, lanes), zeros)


def _masked_store(kind: str, address: Value, value: Value, lanes: int) -> None:
    name = f"llvm.masked.{kind}.{value.type.suffix}.{address.type.suffix}"
    address.builder.call_void(name, value, address, *_mask(address, value.type, lanes))
