"""The Open Inference Protocol over HTTP, with Triton's binary tensors: everything under /v2."""

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from asyncrt.formats.json_tensors import (
    Tensor,
    describe_json,
    flatten,
    may_hold_booleans,
    read_tensor,
)
from asyncrt.serve.apis import json_text, oip
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.exchange import (
    Body,
    Request,
    Response,
    inflated_body,
    json_response,
    unescape,
)
from asyncrt.serve.apis.tf_rest import Answer
from asyncrt.serve.models.requests import check_tensor_count
from asyncrt.serve.models.signature import Typed
from asyncrt.serve.status import Code, StatusError, invalid
from asyncrt.values.dtypes import DType
from asyncrt.values.errors import ProgramError

_MODEL_ROUTE = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(?:/(ready|infer))?")
_JSON_LENGTH = b"inference-header-content-length"
_NOT_READY = 400  # as Triton answers. Clients look only at the status.
_RAW_BYTES_PER_WEIGHT = 64  # Raw numbers need at most a copy.


class _Form(NamedTuple):
    """Which outputs go out as binary: those in `named` say so, and the others follow `default`."""

    named: dict[str, bool]
    default: bool

    def is_binary(self, name: str) -> bool:
        return self.named.get(name, self.default)


def route(method: str, path: str) -> tuple[str, Answer]:
    """Return the name of the API that a request under /v2 is for, and what answers it."""
    answer: Answer
    if path in _SERVER_ANSWERS:
        api, answer = _SERVER_ANSWERS[path]
    elif parts := _MODEL_ROUTE.fullmatch(path):
        api = parts[3] or "metadata"
        answer = functools.partial(_MODEL_ANSWERS[api], unescape(parts[1]), parts[2] or "")
    else:
        raise StatusError(Code.NOT_FOUND, f"{path} is not a route of the Open Inference Protocol")
    allowed = "POST" if api == "infer" else "GET"
    if method != allowed:
        raise StatusError(Code.INVALID_ARGUMENT, f"{path} takes {allowed}, not {method}", 405)
    return api, answer


async def _server_metadata(call: Call, request: Request) -> Response:
    return json_response(oip.server_metadata())


async def _live(call: Call, request: Request) -> Response:
    return json_response({"live": True})


async def _ready(call: Call, request: Request) -> Response:
    if not call.manager.is_ready():
        raise StatusError(Code.UNAVAILABLE, "the server is not ready", _NOT_READY)
    return json_response({"ready": True})


async def _model_ready(name: str, version: str, call: Call, request: Request) -> Response:
    if not oip.is_model_ready(call, name, version):
        raise StatusError(Code.UNAVAILABLE, f"the model {name!r} is not ready", _NOT_READY)
    return json_response({"name": name, "ready": True})


async def _model_metadata(name: str, version: str, call: Call, request: Request) -> Response:
    return json_response(oip.model_metadata(call, name, version))


async def _infer(name: str, version: str, call: Call, request: Request) -> Response:
    servable = oip.use(call, name, version)
    body = await inflated_body(request, call.hold)
    length = _json_length(request, body)
    raw = len(body) - length
    has_strings = raw and body.find(b"BYTES", 0, length) >= 0
    weight = json_text.reading_weight(body, length)
    weight += raw if has_strings else raw // _RAW_BYTES_PER_WEIGHT
    inference, form = await call.offload(weight, decode, body, length)
    outputs = await oip.infer(call, servable, inference)
    reply = {"model_name": servable.model, "model_version": str(servable.number)}
    if inference.id:
        reply["id"] = inference.id
    weight = sum(
        array.nbytes // _RAW_BYTES_PER_WEIGHT
        if dtype.size and form.is_binary(key)
        else json_text.weight(array)
        for key, (dtype, array) in outputs.items()
    )
    parts = await call.offload(weight, encode, reply, outputs, form)
    if len(parts) == 1:
        return Response(200, parts)
    content_type = (b"content-type", b"application/octet-stream")
    return Response(200, parts, (content_type, (_JSON_LENGTH, b"%d" % len(parts[0]))))


def _json_length(request: Request, body: Body) -> int:
    text = request.headers.get(_JSON_LENGTH)
    if text is None:
        return len(body)
    if not (text.isdigit() and len(text) < 20 and int(text) <= len(body)):
        raise invalid("Inference-Header-Content-Length must be a number within the body's length")
    return int(text)


def decode(data: Body, json_length: int) -> tuple[oip.Inference, _Form]:
    text = data if json_length == len(data) else data[:json_length]
    body, booleans = json_text.read_object(text), may_hold_booleans(text)
    raw = memoryview(data)[json_length:]
    inputs = {}
    for name, entry, parameters in _entries(body, "inputs"):
        if name in inputs:
            raise invalid(f"input {name!r} is given twice")
        try:
            inputs[name], raw = _read_input(entry, parameters, raw, booleans)
        except (ProgramError, StatusError) as error:
            raise invalid(f"input {name!r}: {error.message}") from None
    if raw:
        raise invalid(f"the body has {len(raw):,} bytes that belong to no input")
    outputs = _entries(body, "outputs")
    named = {n: _member(p, "binary_data", bool) for n, _, p in outputs if "binary_data" in p}
    parameters = _member(body, "parameters", dict)
    form = _Form(named, _member(parameters, "binary_data_output", bool))
    request_id = _member(body, "id", str).encode("utf-8", "replace").decode()
    timeout = oip.timeout_of(parameters.get("timeout"))
    return oip.Inference(request_id, inputs, [name for name, *_ in outputs], timeout), form


def _member(parent: dict[str, Any], key: str, kind: type) -> Any:
    """Return an optional member. Some clients write null for one that they leave out."""
    value = parent.get(key)
    if value is None:
        return kind()
    if type(value) is not kind:
        raise invalid(f"{key!r} cannot be {describe_json(value)}")
    return value


def _entries(body: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Return the name, the whole object and the parameters of each input or output."""
    entries, listed = [], _member(body, key, list)
    check_tensor_count(len(listed))
    for entry in listed:
        if type(entry) is not dict or type(entry.get("name")) is not str:
            raise invalid(f"each of {key!r} must be an object with a 'name'")
        parameters = _member(entry, "parameters", dict)
        oip.refuse_extensions(parameters)
        entries.append((entry["name"], entry, parameters))
    return entries


def _read_input(
    entry: dict[str, Any], parameters: dict[str, Any], raw: memoryview, booleans: bool
) -> tuple[Typed, memoryview]:
    """Return a tensor, and what it leaves of the binary data."""
    dtype, count = oip.read_layout(entry.get("datatype"), entry.get("shape"))
    if ("binary_data_size" in parameters) == ("data" in entry):
        raise invalid("it needs exactly one of 'data' and the parameter 'binary_data_size'")
    if "data" in entry:
        flat = _from_json(entry["data"], dtype, count, booleans)
    else:
        size = _member(parameters, "binary_data_size", int)
        if not 0 <= size <= len(raw):
            raise invalid(f"binary_data_size is {size:,}, but {len(raw):,} bytes are left")
        flat, raw = oip.from_raw(raw[:size], dtype, count), raw[size:]
    return Typed(dtype, flat.reshape(entry["shape"])), raw


def _from_json(data: Any, dtype: DType, count: int, booleans: bool) -> Tensor:
    _, items = flatten(data)
    oip.check_count(len(items), count)
    if not dtype.size and dict in map(type, items):
        raise invalid("BYTES in JSON must be plain strings")
    return read_tensor(items, dtype, booleans=booleans)


def encode(reply: dict[str, Any], outputs: dict[str, Typed], form: _Form) -> list[bytes]:
    """Return the reply's JSON, and then the data of each binary output."""
    raw = {name: oip.to_raw(tensor) for name, tensor in outputs.items() if form.is_binary(name)}
    datatypes = {name: oip.datatype_of(name, tensor.dtype) for name, tensor in outputs.items()}

    def describe(name: str, numbers: json_text.Convert) -> dict[str, Any]:
        dtype, array = outputs[name]
        entry: dict[str, Any] = {"name": name, "datatype": datatypes[name], "shape": array.shape}
        if name in raw:
            entry["parameters"] = {"binary_data_size": len(raw[name])}
        elif not dtype.size:
            entry["data"] = _texts(name, array)
        else:
            is_half = dtype.name in ("float16", "bfloat16")
            entry["data"] = numbers((array.astype(np.float32) if is_half else array).reshape(-1))
        return entry

    text = json_text.write(
        lambda numbers: reply | {"outputs": [describe(n, numbers) for n in outputs]}
    )
    return [text, *raw.values()]


def _texts(name: str, strings: Tensor) -> list[str]:
    try:
        return [string.decode() for string in strings.flat]
    except UnicodeDecodeError:
        raise invalid(f"output {name!r} is not UTF-8, so ask for it as binary data") from None


_SERVER_ANSWERS = {
    "/v2": ("metadata", _server_metadata),
    "/v2/": ("metadata", _server_metadata),
    "/v2/health/live": ("live", _live),
    "/v2/health/ready": ("ready", _ready),
}
_MODEL_ANSWERS = {"metadata": _model_metadata, "ready": _model_ready, "infer": _infer}
