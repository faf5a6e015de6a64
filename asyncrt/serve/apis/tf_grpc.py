"""TensorFlow Serving's gRPC methods, from a serialized request to a serialized reply."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from asyncrt.formats.json_tensors import Tensor
from asyncrt.serve import metrics
from asyncrt.serve.apis import templates, tf_models, tf_replies
from asyncrt.serve.apis.call import Call
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models import methods, requests
from asyncrt.serve.models.requests import ModelSpec
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE
from asyncrt.serve.offload import INLINE_WEIGHT
from asyncrt.serve.status import invalid
from asyncrt.values.errors import ProgramError
from asyncrt.values.varints import read_varints

_T = TypeVar("_T")

BINARY_BYTES_PER_WEIGHT = 8  # Protobuf is read this much faster than JSON.
_LONGEST_NAME = 1024
INLINE_BYTES = INLINE_WEIGHT * BINARY_BYTES_PER_WEIGHT
_EXAMPLE_WEIGHT = 2  # for each byte, since every example is serialized again


async def decode_elsewhere(
    call: Call, data: bytes, decode: Callable[[bytes], _T], name_depth: int
) -> _T:
    """Decode a message that has proved too much work for the loop, however short it is."""
    call.expect(_leading_text(data, name_depth))
    weight = max(len(data) // BINARY_BYTES_PER_WEIGHT, INLINE_WEIGHT)
    return await call.offload(weight, decode, data)


def _leading_text(data: bytes, depth: int) -> str:
    """Return field 1 of a message, or field 1 of that and so on to `depth`, if it comes first.

    That is where each request names its model, and protobuf libraries write fields in order.
    """
    start = size = 0
    with contextlib.suppress(ProgramError):
        for _ in range(depth):
            (_tag, size), start = read_varints(data, start, 2)
    return data[start : start + min(size, _LONGEST_NAME)].decode("utf-8", "replace")


async def predict(call: Call, data: bytes) -> bytes:
    request = templates.match(data) or await _decode_predict(call, data)
    spec = request.spec
    servable = call.use(spec.name, spec.version, spec.label)
    signature = methods.predict_signature(servable, spec.signature)
    inputs = signature.accept(request.inputs)
    arrays = await call.timed(signature.run(inputs, request.output_filter))
    typed = not call.manager.settings.enable_serialization_as_tensor_content
    if typed and (reply := tf_replies.encode_few_floats(servable.labels, spec.signature, arrays)):
        return reply
    outputs = signature.typed(arrays)
    weight = tf_replies.predict_weight(outputs, typed)
    return await call.offload(
        weight, tf_replies.encode_predict, _used(servable, spec), outputs, typed
    )


async def _decode_predict(call: Call, data: bytes) -> requests.Predict:
    request = requests.decode_small_predict(data, INLINE_BYTES)
    if request is None:
        return await decode_elsewhere(call, data, requests.decode_predict, name_depth=2)
    templates.remember(data, request)
    return request


async def classify(call: Call, data: bytes) -> bytes:
    return await _on_examples(call, data, "ClassificationRequest", methods.classify)


async def regress(call: Call, data: bytes) -> bytes:
    return await _on_examples(call, data, "RegressionRequest", methods.regress)


async def _on_examples(
    call: Call,
    data: bytes,
    message: str,
    method: Callable[[Servable, str, Tensor], Awaitable[tf_replies.Result]],
) -> bytes:
    weight = _EXAMPLE_WEIGHT * len(data)
    call.expect(_leading_text(data, 2))
    spec, examples = await call.offload(weight, requests.decode_examples, message, data)
    servable = call.use(spec.name, spec.version, spec.label)
    result = await call.timed(method(servable, spec.signature, examples))
    weight = tf_replies.result_weight(result)
    return await call.offload(weight, tf_replies.encode_result, _used(servable, spec), result)


async def multi_inference(call: Call, data: bytes) -> bytes:
    weight = _EXAMPLE_WEIGHT * len(data)
    call.expect(_leading_text(data, 3))
    tasks, examples = await call.offload(weight, requests.decode_multi_inference, data)
    first = tasks[0].spec
    servable = call.use(first.name, first.version, first.label)
    results = await call.timed(methods.multi_inference(servable, tasks, examples))
    call.manager.metrics.observe(metrics.EXAMPLES, servable.labels, len(examples))
    specs = [_used(servable, task.spec) for task in tasks]
    weight = sum(map(tf_replies.result_weight, results))
    return await call.offload(weight, tf_replies.encode_results, specs, results)


async def get_model_metadata(call: Call, data: bytes) -> bytes:
    request = API_SCHEMA.parse("GetModelMetadataRequest", data)
    if set(request.metadata_field) != {"signature_def"}:
        raise invalid("metadata_field must name 'signature_def', and nothing else")
    reply = tf_models.model_metadata(call, requests.read_spec(request.model_spec))
    return bytes(reply.SerializeToString())


async def get_model_status(call: Call, data: bytes) -> bytes:
    request = API_SCHEMA.parse("GetModelStatusRequest", data)
    reply = tf_models.model_status(call, requests.read_spec(request.model_spec))
    return bytes(reply.SerializeToString())


def _used(servable: Servable, spec: ModelSpec) -> ModelSpec:
    return ModelSpec(servable.model, servable.number, None, spec.signature or DEFAULT_SIGNATURE)
