"""TensorFlow Serving's inference requests, from their serialized form to plain values.

gRPC and warm-up files both hold them. What these functions return can be pickled.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from asyncrt.formats.json_tensors import Tensor, with_context
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE, Typed
from asyncrt.serve.status import invalid
from asyncrt.values.dtypes import DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import REQUEST_SIZE
from asyncrt.values.tensor_proto import (
    TENSOR_SCHEMA,
    checked_layout,
    numbers_from_bytes,
    tensor_from_message,
)

_POINTER_SIZE = 8
_MOST_TENSORS = 10_000
# Reading one value of a repeated field takes as long as copying this many bytes.
_NUMBER_BYTES, _STRING_BYTES = 8, 128
_SHORT_SHAPE = 128  # bytes. Dimensions can have names, of any length.


class ModelSpec(NamedTuple):
    name: str
    version: int | None = None
    label: str | None = None
    signature: str = ""


class Predict(NamedTuple):
    spec: ModelSpec
    inputs: dict[str, Typed]
    output_filter: list[str]
    is_raw: bool = False  # whether each input's values were all in its `tensor_content`


class Task(NamedTuple):
    spec: ModelSpec
    method_name: str


def read_spec(message: Any) -> ModelSpec:
    choice = message.WhichOneof("version_choice")
    version = message.version.value if choice == "version" else None
    label = message.version_label if choice == "version_label" else None
    return ModelSpec(message.name, version, label, message.signature_name)


def check_tensor_count(count: int) -> None:
    """A tensor can take a few bytes of a request, and yet microseconds of the loop's time."""
    if count > _MOST_TENSORS:
        raise invalid(f"a request cannot have more than {_MOST_TENSORS:,} inputs, outputs or tasks")


def reading_cost(dtype: DType, count: int, is_raw: bool) -> int:
    """Estimate the work of reading a tensor from a message, as a number of bytes to copy."""
    return count * (_STRING_BYTES if not dtype.size else dtype.size if is_raw else _NUMBER_BYTES)


def decode_predict(data: bytes) -> Predict:
    request = decode_small_predict(data, math.inf)
    assert request is not None
    return request


def decode_small_predict(data: bytes, room: float) -> Predict | None:
    """Decode a PredictRequest, unless that is more work than copying `room` bytes.

    A TensorProto repeats its last value to fill its shape, so a few bytes can stand for gigabytes.
    """
    if len(data) > room:
        return None
    request = API_SCHEMA.parse("PredictRequest", data)
    protos, inputs, total, is_raw = request.inputs, {}, 0, True
    check_tensor_count(len(protos))
    for name in protos:
        proto = protos[name]
        try:
            described = proto.tensor_shape.SerializeToString()
            find = _remembered_layout if len(described) < _SHORT_SHAPE else _layout
            dtype, shape, count, size = find(proto.dtype, described)
            if not dtype.size and (strings := proto.string_val):
                size = max(count - len(strings), 0) * max(len(strings[-1]), _POINTER_SIZE) or size
            total += size
            if total > len(data):
                REQUEST_SIZE.check(total - len(data), "the size that its shape declares")
            content = proto.tensor_content
            room -= reading_cost(dtype, count, bool(content))
            if room < 0:
                return None
            if dtype.size and count and content:
                array = numbers_from_bytes(content, dtype, count).reshape(shape)
            else:
                array, is_raw = tensor_from_message(proto), False
        except ProgramError as error:
            raise invalid(f"input {name!r}: {error.message}") from None
        inputs[name] = Typed(dtype, array)
    return Predict(read_spec(request.model_spec), inputs, request.output_filter[:], is_raw)


def _layout(dtype_number: int, described: bytes) -> tuple[DType, tuple[int, ...], int, int]:
    """Return a tensor's dtype, its shape, its number of elements, and the bytes to allow for it."""
    dtype, shape = checked_layout(dtype_number, TENSOR_SCHEMA.parse("TensorShapeProto", described))
    return dtype, shape, math.prod(shape), elements(shape) * (dtype.size or _POINTER_SIZE)


_remembered_layout = functools.lru_cache(maxsize=1024)(_layout)


def elements(shape: Sequence[int]) -> int:
    """Count as if no axis were empty: an op can still make one result for each of 10**12 rows."""
    return math.prod([size or 1 for size in shape])


def decode_examples(message: str, data: bytes) -> tuple[ModelSpec, Tensor]:
    """Decode a ClassificationRequest or a RegressionRequest."""
    request = API_SCHEMA.parse(message, data)
    return read_spec(request.model_spec), _serialize(request.input)


def decode_multi_inference(data: bytes) -> tuple[list[Task], Tensor]:
    request = API_SCHEMA.parse("MultiInferenceRequest", data)
    check_tensor_count(len(request.tasks))
    tasks = [Task(read_spec(task.model_spec), task.method_name) for task in request.tasks]
    if not tasks:
        raise invalid("the request has no tasks")
    if len({task.spec.name for task in tasks}) > 1:
        raise invalid("all tasks must name the same model")
    if len({task.spec.signature or DEFAULT_SIGNATURE for task in tasks}) < len(tasks):
        raise invalid("two tasks name the same signature")
    return tasks, _serialize(request.input)


def _serialize(given: Any) -> Tensor:
    listed = given.example_list_with_context
    context = listed.context.SerializeToString()
    examples = given.example_list.examples or listed.examples
    if not examples:
        raise invalid("the input has no examples")
    return with_context(context, [example.SerializeToString() for example in examples])
