"""The serialized replies of TensorFlow Serving's inference methods.

Protobuf joins messages by joining their bytes, so a reply to Predict is built in parts. Where a
tensor's values are stored as they lie in memory, all that comes before them depends only on the
tensor's name, dtype and shape, and is kept for the next request.
"""

import functools
from typing import Any

from asyncrt.formats.json_tensors import Tensor
from asyncrt.serve.apis import json_text
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models.methods import Classification
from asyncrt.serve.models.requests import ModelSpec
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE, Tensors, Typed
from asyncrt.serve.status import invalid
from asyncrt.values.dtypes import BY_NAME, DType
from asyncrt.values.tensor_proto import TENSOR_SCHEMA, write_tensor

Result = Classification | Tensor

# The numbers of the fields of a TensorProto that hold values of a fixed width.
_CONTENT = 4
_FIXED_WIDTH = {"float32": 5, "float64": 6, "complex64": 9, "complex128": 12}
_FLOAT32, _FLOAT_VAL = BY_NAME["float32"], _FIXED_WIDTH["float32"]
_FEW = 1 << 16
_COPIED_BYTES_PER_WEIGHT = 64
_MESSAGE_WEIGHT = 128  # for each class or value, which Python adds as a message


def predict_weight(outputs: dict[str, Typed], typed: bool) -> int:
    weight = 0
    for dtype, array in outputs.values():
        is_copied = _raw_field(dtype, typed)
        weight += array.nbytes // _COPIED_BYTES_PER_WEIGHT if is_copied else json_text.weight(array)
    return weight


def encode_predict(spec: ModelSpec, outputs: dict[str, Typed], typed: bool) -> bytes:
    """With `typed` the values go in the field of their dtype, and otherwise in `tensor_content`."""
    parts = [_spec_part(spec)]
    for name, (dtype, array) in outputs.items():
        if field := _raw_field(dtype, typed):
            parts += (
                _before_values(name, dtype.number, array.shape, field, array.nbytes),
                array.tobytes(),
            )
        elif dtype.name in ("resource", "variant"):
            raise invalid(f"output {name!r} is a {dtype.name}, which cannot be sent")
        else:
            reply = API_SCHEMA.new("PredictResponse")
            write_tensor(reply.outputs[name], array, dtype, typed=typed)
            parts.append(reply.SerializeToString())
    return b"".join(parts)


def encode_few_floats(version: tuple[str, str], signature: str, outputs: Tensors) -> bytes | None:
    """A quicker typed `encode_predict`. It gives None unless each output is a few float32s.

    Most replies are of that kind. `version` is the model's name and its number.
    """
    parts = [_spec_part_of(version, signature)]
    for name, array in outputs.items():
        if array.dtype != _FLOAT32.numpy or array.size > _FEW:
            return None
        values = array.tobytes()
        parts += _before_values(name, _FLOAT32.number, array.shape, _FLOAT_VAL, len(values)), values
    return b"".join(parts)


@functools.lru_cache(maxsize=1024)
def _spec_part_of(version: tuple[str, str], signature: str) -> bytes:
    return _spec_part(ModelSpec(version[0], int(version[1]), None, signature or DEFAULT_SIGNATURE))


def _raw_field(dtype: DType, typed: bool) -> int | None:
    return _FIXED_WIDTH.get(dtype.name) if typed else _CONTENT if dtype.size else None


@functools.lru_cache(maxsize=1024)
def _spec_part(spec: ModelSpec) -> bytes:
    return bytes(API_SCHEMA.new("PredictResponse", model_spec=_spec(spec)).SerializeToString())


@functools.lru_cache(maxsize=1024)
def _before_values(name: str, dtype: int, shape: tuple[int, ...], field: int, size: int) -> bytes:
    """Return an entry of the map `outputs`, less the `size` bytes of values that end it."""
    dims = [{"size": each} for each in shape]
    layout = TENSOR_SCHEMA.new("TensorProto", dtype=dtype, tensor_shape={"dim": dims})
    tensor = layout.SerializeToString() + _field(field, b"", size)
    return _field(1, _field(1, name.encode(), 0) + _field(2, tensor, size), size)


def _field(number: int, start: bytes, rest: int) -> bytes:
    """Begin a length-delimited field, whose content is `start` and then `rest` more bytes."""
    header, length = bytearray([number << 3 | 2]), len(start) + rest
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + start


def _spec(spec: ModelSpec) -> dict[str, Any]:
    return {"name": spec.name, "version": {"value": spec.version}, "signature_name": spec.signature}


def result_weight(result: Result) -> int:
    return _MESSAGE_WEIGHT * (result.scores if isinstance(result, Classification) else result).size


def encode_result(spec: ModelSpec, result: Result) -> bytes:
    """Return a ClassificationResponse or a RegressionResponse."""
    kind = "Classification" if isinstance(result, Classification) else "Regression"
    reply = API_SCHEMA.new(f"{kind}Response", model_spec=_spec(spec))
    _write_result(reply.result, result)
    return bytes(reply.SerializeToString())


def encode_results(specs: list[ModelSpec], results: list[Result]) -> bytes:
    reply = API_SCHEMA.new("MultiInferenceResponse")
    for spec, result in zip(specs, results, strict=True):
        entry = reply.results.add(model_spec=_spec(spec))
        if isinstance(result, Classification):
            _write_result(entry.classification_result, result)
        else:
            _write_result(entry.regression_result, result)
    return bytes(reply.SerializeToString())


def _write_result(message: Any, result: Result) -> None:
    if not isinstance(result, Classification):
        for value in result.tolist():
            message.regressions.add(value=value)
        return
    for labels, scores in zip(result.labels.tolist(), result.scores.tolist(), strict=True):
        classes = message.classifications.add().classes
        for label, score in zip(labels, scores, strict=True):
            classes.add(label=label.decode("utf-8", "replace"), score=score)
