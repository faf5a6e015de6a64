"""What the Open Inference Protocol's HTTP and gRPC forms share.

The protocol has no signatures, so a model is its default one. Unlike TensorFlow Serving's API, it
enforces the shapes that the signature declares.
"""

import importlib.metadata
import math
import struct
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from asyncrt.formats.json_tensors import Tensor, describe_json
from asyncrt.runtime.convention import describe_shape
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.deadlines import within
from asyncrt.serve.models.model import not_found
from asyncrt.serve.models.requests import elements
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.signature import Spec, Typed
from asyncrt.serve.status import StatusError, invalid
from asyncrt.values.dtypes import BY_NAME, DType
from asyncrt.values.limits import MAX_RANK, REQUEST_SIZE
from asyncrt.values.tensor_proto import numbers_from_bytes

_DATATYPES = {
    "bool": "BOOL",
    **{f"{u}int{bits}": f"{u}int{bits}".upper() for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "string": "BYTES",
}
_DTYPES = {datatype: BY_NAME[name] for name, datatype in _DATATYPES.items()}
_LENGTH = struct.Struct("<I")  # before each element of BYTES
# Triton's extensions that change what a tensor means. Ignoring one would give a wrong answer.
_UNSUPPORTED_PARAMETERS = ("classification", "shared_memory_region")


class Inference(NamedTuple):
    """A decoded request. It can be pickled."""

    id: str
    inputs: dict[str, Typed]
    outputs: list[str]
    timeout: float | None  # seconds


def server_metadata() -> dict[str, Any]:
    version = importlib.metadata.version("asyncrt")
    return {"name": "asyncrt", "version": version, "extensions": ["binary_tensor_data"]}


def use(call: Call, name: str, version: str) -> Servable:
    """Choose a version by its text, which is empty for the latest."""
    if version and not (version.isascii() and version.isdecimal() and len(version) < 32):
        raise not_found(call.model(name).name, version)
    return call.use(name, int(version) if version else None)


def is_model_ready(call: Call, name: str, version: str) -> bool:
    try:
        use(call, name, version)
    except StatusError:
        return False
    return call.manager.is_open


def model_metadata(call: Call, name: str, version: str) -> dict[str, Any]:
    servable = use(call, name, version)
    numbers = [servable.number] if version else call.manager.model(name).available()
    return {
        "name": servable.model,
        "versions": list(map(str, numbers)),
        "platform": servable.platform,
        "inputs": _describe(servable.main.inputs),
        "outputs": _describe(servable.main.outputs),
    }


def _describe(specs: Mapping[str, Spec]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "datatype": _DATATYPES.get(dtype.name if dtype else "", "INVALID"),
            "shape": [-1] if shape is None else list(shape),
        }
        for name, (dtype, shape) in specs.items()
    ]


async def infer(call: Call, servable: Servable, request: Inference) -> dict[str, Typed]:
    signature = servable.main
    inputs = signature.accept(request.inputs)
    for name, array in inputs.items():
        shape = signature.inputs[name].shape
        if shape is not None and not _fits(array.shape, shape):
            raise invalid(
                f"input {name!r} has the shape {list(array.shape)}, not {describe_shape(shape)}"
            )
    run = within(request.timeout, signature.run(inputs, request.outputs))
    return signature.typed(await call.timed(run))


def _fits(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    return len(shape) == len(declared) and all(
        wanted < 0 or wanted == size for size, wanted in zip(shape, declared, strict=True)
    )


def timeout_of(microseconds: Any) -> float | None:
    """Read Triton's `timeout` parameter, where 0 sets none."""
    return microseconds / 1e6 if type(microseconds) is int and microseconds > 0 else None


def refuse_extensions(parameters: Collection[str]) -> None:
    for name in _UNSUPPORTED_PARAMETERS:
        if name in parameters:
            raise invalid(f"the parameter {name!r} is an extension that is not supported")


def read_layout(datatype: Any, shape: Any) -> tuple[DType, int]:
    """Check what a request declares of a tensor. Return its dtype and its number of elements."""
    if type(datatype) is not str or datatype not in _DTYPES:
        raise invalid(f"the datatype {describe_json(datatype)} is not one of {list(_DTYPES)}")
    if type(shape) is not list or len(shape) > MAX_RANK:
        raise invalid(f"the shape must be a list of at most {MAX_RANK} sizes")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise invalid("each size in the shape must be a whole number")
    count = math.prod(shape)
    if not count:  # Otherwise the data must be there, and has a limit of its own.
        REQUEST_SIZE.check(elements(shape), f"the shape {shape}")
    return _DTYPES[datatype], count


def check_count(given: int, count: int) -> None:
    if given != count:
        raise invalid(f"the shape has {count:,} elements, but the data has {given:,}")


def datatype_of(name: str, dtype: DType) -> str:
    if dtype.name not in _DATATYPES:
        raise invalid(f"output {name!r} is {dtype.name}, which the protocol cannot carry")
    return _DATATYPES[dtype.name]


def from_raw(data: bytes | memoryview, dtype: DType, count: int) -> Tensor:
    """Return the vector that little-endian `data` holds."""
    if dtype.size:
        return np.require(numbers_from_bytes(data, dtype, count), requirements="A")
    strings: list[bytes] = []
    start = 0
    while start + _LENGTH.size <= len(data):
        if len(strings) == count:
            raise invalid(f"the shape has {count:,} elements, but the data has more")
        end = start + _LENGTH.size + _LENGTH.unpack_from(data, start)[0]
        strings.append(bytes(data[start + _LENGTH.size : end]))
        start = end
    if start != len(data):
        raise invalid("the lengths of the BYTES elements do not add up to the size of the data")
    check_count(len(strings), count)
    return np.array(strings, object)


def to_raw(tensor: Typed) -> bytes:
    if tensor.dtype.size:
        return tensor.array.tobytes()
    return b"".join([_LENGTH.pack(len(string)) + string for string in tensor.array.flat])
