"""TensorFlow Serving's REST API: everything under /v1/."""

import functools
import re
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from google.protobuf import json_format

from asyncrt.formats.json_tensors import (
    Tensor,
    may_hold_booleans,
    read_examples,
    read_predict_inputs,
)
from asyncrt.serve.apis import json_text, tf_models
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.exchange import (
    Body,
    Request,
    Response,
    inflated_body,
    json_response,
    unescape,
)
from asyncrt.serve.models import methods
from asyncrt.serve.models.requests import ModelSpec
from asyncrt.serve.models.servable import no_signature
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE, Tensors, Typed
from asyncrt.serve.status import Code, StatusError, invalid
from asyncrt.values.dtypes import DType
from asyncrt.values.schema import private_pool

Answer = Callable[[Call, Request], Coroutine[Any, Any, Response]]

_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]+)|/labels/(?P<label>[^/:]+))?"
    r"(?::(?P<verb>predict|classify|regress)|/(?P<metadata>metadata))?",
    re.IGNORECASE,
)
_JSON_DTYPES = frozenset(
    [
        "float32",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint32",
        "uint64",
        "bool",
        "string",
    ]
)
_PREFLIGHT_ORIGIN = re.compile(rb"https?://")


def route(method: str, path: str) -> tuple[str, Answer]:
    """Return the name of the API that a request under /v1/ is for, and what answers it."""
    if method == "OPTIONS":
        return "options", _preflight
    parts = _ROUTE.fullmatch(path)
    if parts is None or method != ("POST" if parts["verb"] else "GET"):
        raise invalid(f"Malformed request: {method} {path}; try POST /v1/models/NAME:predict")
    digits = parts["version"] and (parts["version"].lstrip("0") or "0")
    if digits and (len(digits) > 19 or int(digits) >= 2**63):
        raise invalid("the version is too large a number")
    label = parts["label"] and unescape(parts["label"])
    spec = ModelSpec(unescape(parts["name"]), int(digits) if digits else None, label)
    api = (parts["verb"] or parts["metadata"] or "status").lower()
    return api, functools.partial(_ANSWERS[api], spec)


async def _preflight(call: Call, request: Request) -> Response:
    if not _PREFLIGHT_ORIGIN.search(request.headers.get(b"origin", b"")):
        raise invalid("a CORS preflight request needs an Origin header")
    return Response(200, headers=())


async def _status(spec: ModelSpec, call: Call, request: Request) -> Response:
    return json_response(_as_json(tf_models.model_status(call, spec)))


async def _metadata(spec: ModelSpec, call: Call, request: Request) -> Response:
    reply = _as_json(tf_models.model_metadata(call, spec))
    del reply["metadata"]["signature_def"]["@type"]
    return json_response(reply)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message,
        always_print_fields_with_no_presence=True,
        preserving_proto_field_name=True,
        descriptor_pool=private_pool(),
    )


async def _predict(spec: ModelSpec, call: Call, request: Request) -> Response:
    servable = call.use(spec.name, spec.version, spec.label)
    body = await inflated_body(request, call.hold)
    name, by_rows, inputs = await call.offload(
        json_text.reading_weight(body), decode_predict, body, servable.input_dtypes
    )
    signature = methods.predict_signature(servable, name)
    outputs = await call.timed(signature.run(inputs))
    weight = json_text.weight(*outputs.values())
    text = await call.offload(weight, encode_predict, signature.typed(outputs), by_rows)
    return Response(200, [text])


def decode_predict(
    data: Body, signatures: Mapping[str, Mapping[str, DType | None]]
) -> tuple[str, bool, Tensors]:
    """Return the signature's name, whether the request is in row form, and the inputs."""
    body = json_text.read_object(data)
    name = _signature_name(body)
    dtypes = signatures.get(name)
    if dtypes is None:
        raise no_signature(name, list(signatures))
    if not dtypes:
        raise invalid(f"the signature {name!r} has no inputs, so only gRPC can call it")
    for key, dtype in dtypes.items():
        if dtype is not None and dtype.name not in _JSON_DTYPES:
            message = f"input {key!r} is {dtype.name}, which has no form in JSON; use gRPC"
            raise StatusError(Code.UNIMPLEMENTED, message)
    inputs = read_predict_inputs(body, dtypes, booleans=may_hold_booleans(data))
    return name, "instances" in body, inputs


def _signature_name(body: dict[str, Any]) -> str:
    name = body.get("signature_name", "")
    if type(name) is not str:
        raise invalid("'signature_name' must be a string")
    return name or DEFAULT_SIGNATURE


def encode_predict(outputs: dict[str, Typed], by_rows: bool) -> bytes:
    for name, (dtype, _) in outputs.items():
        if dtype.name not in _JSON_DTYPES:
            raise invalid(f"output {name!r} is {dtype.name}, which has no form in JSON; use gRPC")
    if by_rows:
        lengths = {tensor.array.shape[:1] for tensor in outputs.values()}
        if len(lengths) != 1 or () in lengths:
            shapes = {name: list(tensor.array.shape) for name, tensor in outputs.items()}
            raise invalid(
                f"outputs of the shapes {shapes} do not make rows; "
                "send 'inputs' in place of 'instances'"
            )

    def build(numbers: json_text.Convert) -> dict[str, Any]:
        columns = {
            name: numbers(array) if dtype.size else _strings(array, name.endswith("_bytes"))
            for name, (dtype, array) in outputs.items()
        }
        key = "predictions" if by_rows else "outputs"
        if len(columns) == 1:
            return {key: columns.popitem()[1]}
        if not by_rows:
            return {key: columns}
        rows = zip(*columns.values(), strict=True)
        return {key: [dict(zip(columns, row, strict=True)) for row in rows]}

    return json_text.write(build)


def _strings(array: Tensor, as_bytes: bool = False) -> Any:
    convert = json_text.as_base64 if as_bytes else _text
    return json_text.nested(list(map(convert, array.flat)), array.shape)


def _text(string: bytes) -> Any:
    try:
        return string.decode()
    except UnicodeDecodeError:  # JSON cannot hold it as it is.
        return json_text.as_base64(string)


def decode_examples(data: Body) -> tuple[str, Tensor]:
    body = json_text.read_object(data)
    return _signature_name(body), read_examples(body)


async def _classify(spec: ModelSpec, call: Call, request: Request) -> Response:
    servable = call.use(spec.name, spec.version, spec.label)
    body = await inflated_body(request, call.hold)
    name, examples = await call.offload(_examples_weight(body), decode_examples, body)
    result = await call.timed(methods.classify(servable, name, examples))
    return Response(200, [await call.offload(json_text.weight(*result), _encode_classes, result)])


async def _regress(spec: ModelSpec, call: Call, request: Request) -> Response:
    servable = call.use(spec.name, spec.version, spec.label)
    body = await inflated_body(request, call.hold)
    name, examples = await call.offload(_examples_weight(body), decode_examples, body)
    values = await call.timed(methods.regress(servable, name, examples))
    return Response(200, [await call.offload(json_text.weight(values), _encode_values, values)])


def _examples_weight(body: Body) -> int:
    return 16 * len(body)  # Python builds a message for every feature.


def _encode_classes(result: methods.Classification) -> bytes:
    def build(numbers: json_text.Convert) -> dict[str, Any]:
        rows = zip(_strings(result.labels), numbers(result.scores), strict=True)
        return {"results": [list(zip(labels, scores, strict=True)) for labels, scores in rows]}

    return json_text.write(build)


def _encode_values(values: Tensor) -> bytes:
    return json_text.write(lambda numbers: {"results": numbers(values)})


_ANSWERS = {
    "status": _status,
    "metadata": _metadata,
    "predict": _predict,
    "classify": _classify,
    "regress": _regress,
}
