"""The Open Inference Protocol's gRPC methods, from a serialized request to a serialized reply."""

import math
from typing import Any

import numpy as np

from asyncrt.formats.json_tensors import Tensor, read_tensor
from asyncrt.serve.apis import json_text, oip
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.oip_messages import OIP_SCHEMA
from asyncrt.serve.apis.tf_grpc import BINARY_BYTES_PER_WEIGHT, INLINE_BYTES, decode_elsewhere
from asyncrt.serve.models.requests import check_tensor_count, reading_cost
from asyncrt.serve.models.signature import Typed
from asyncrt.serve.status import StatusError, invalid
from asyncrt.values.dtypes import DType
from asyncrt.values.errors import ProgramError

_CONTENTS = {
    "bool": "bool_contents",
    **dict.fromkeys(["int8", "int16", "int32"], "int_contents"),
    **dict.fromkeys(["uint8", "uint16", "uint32"], "uint_contents"),
    "int64": "int64_contents",
    "uint64": "uint64_contents",
    "float32": "fp32_contents",
    "float64": "fp64_contents",
    "string": "bytes_contents",
}


def _reply(message: str, **fields: Any) -> bytes:
    return bytes(OIP_SCHEMA.new(message, **fields).SerializeToString())


async def server_live(call: Call, data: bytes) -> bytes:
    return _reply("ServerLiveResponse", live=True)


async def server_ready(call: Call, data: bytes) -> bytes:
    return _reply("ServerReadyResponse", ready=call.manager.is_ready())


async def model_ready(call: Call, data: bytes) -> bytes:
    request = OIP_SCHEMA.parse("ModelReadyRequest", data)
    return _reply(
        "ModelReadyResponse", ready=oip.is_model_ready(call, request.name, request.version)
    )


async def server_metadata(call: Call, data: bytes) -> bytes:
    return _reply("ServerMetadataResponse", **oip.server_metadata())


async def model_metadata(call: Call, data: bytes) -> bytes:
    request = OIP_SCHEMA.parse("ModelMetadataRequest", data)
    return _reply(
        "ModelMetadataResponse", **oip.model_metadata(call, request.name, request.version)
    )


async def model_infer(call: Call, data: bytes) -> bytes:
    name, version, inference = _decode_small(data, INLINE_BYTES) or await decode_elsewhere(
        call, data, decode, name_depth=1
    )
    servable = oip.use(call, name, version)
    outputs = await oip.infer(call, servable, inference)
    weight = sum(
        array.nbytes // (4 * BINARY_BYTES_PER_WEIGHT) if dtype.size else json_text.weight(array)
        for dtype, array in outputs.values()
    )
    return await call.offload(weight, encode, *servable.labels, inference.id, outputs)


def decode(data: bytes) -> tuple[str, str, oip.Inference]:
    """Return the model's name, its version and the rest of a ModelInferRequest."""
    request = _decode_small(data, math.inf)
    assert request is not None
    return request


def _decode_small(data: bytes, room: float) -> tuple[str, str, oip.Inference] | None:
    """Return None if decoding is more work than copying `room` bytes."""
    if len(data) > room:
        return None
    request = OIP_SCHEMA.parse("ModelInferRequest", data)
    check_tensor_count(max(len(request.inputs), len(request.outputs)))
    raw = request.raw_input_contents
    for entry in (*request.inputs, *request.outputs):
        oip.refuse_extensions(entry.parameters)
    if raw and len(raw) != len(request.inputs):
        raise invalid(f"{len(request.inputs)} inputs came with {len(raw)} raw_input_contents")
    inputs = {}
    for index, entry in enumerate(request.inputs):
        if entry.name in inputs:
            raise invalid(f"input {entry.name!r} is given twice")
        try:
            shape = entry.shape[:]
            dtype, count = oip.read_layout(entry.datatype, shape)
            room -= reading_cost(dtype, min(count, len(data)), bool(raw))
            if room < 0:
                return None
            flat = _read_input(entry, raw[index] if raw else None, dtype, count)
            inputs[entry.name] = Typed(dtype, flat.reshape(shape))
        except (ProgramError, StatusError) as error:
            raise invalid(f"input {entry.name!r}: {error.message}") from None
    given = request.parameters.get("timeout")
    timeout = given and oip.timeout_of(given.int64_param or given.uint64_param)
    inference = oip.Inference(
        request.id, inputs, [entry.name for entry in request.outputs], timeout
    )
    return request.model_name, request.model_version, inference


def _read_input(entry: Any, raw: bytes | None, dtype: DType, count: int) -> Tensor:
    if raw is None:
        return _from_contents(entry.contents, dtype, count)
    if entry.contents.ListFields():
        raise invalid("it cannot have contents as well as raw_input_contents")
    return oip.from_raw(raw, dtype, count)


def _from_contents(contents: Any, dtype: DType, count: int) -> Tensor:
    if dtype.name not in _CONTENTS:
        raise invalid(f"{dtype.name} values must be in raw_input_contents")
    values = getattr(contents, _CONTENTS[dtype.name])
    oip.check_count(len(values), count)
    if not dtype.size:
        return np.array(values[:], object)
    return read_tensor(values[:], dtype, booleans=False)


def encode(name: str, version: str, request_id: str, outputs: dict[str, Typed]) -> bytes:
    """Outputs are always raw, since Triton's client cannot read numbers from typed contents."""
    reply = OIP_SCHEMA.new(
        "ModelInferResponse", model_name=name, model_version=version, id=request_id
    )
    for key, tensor in outputs.items():
        datatype = oip.datatype_of(key, tensor.dtype)
        reply.outputs.add(name=key, datatype=datatype, shape=tensor.array.shape)
        reply.raw_output_contents.append(oip.to_raw(tensor))
    return bytes(reply.SerializeToString())
