"""TensorFlow Serving's gRPC API, health checks and reflection, on a real process."""

import ml_dtypes
import numpy as np
import pytest

from asyncrt.serve.messages import API_SCHEMA
from asyncrt.values.tensor_proto import tensor_from_message
from tests.serve.models import CLASSIFY, PREDICT, REGRESS
from tests.serve.processes import spec, tensors

ONE = tensors(x=np.float32([1]))


def predict(server, model_spec, inputs, **fields):
    reply = server.rpc("Predict", model_spec=model_spec, inputs=inputs, **fields)
    return {name: tensor_from_message(tensor).tolist() for name, tensor in reply.outputs.items()}


def example(x, k=None):
    features = {} if x is None else {"x": {"float_list": {"value": [x]}}}
    return {
        "features": {"feature": features | ({"k": {"int64_list": {"value": [k]}}} if k else {})}
    }


def filled(shape, dtype="DT_FLOAT", **values):
    return {"x": {"dtype": dtype, "tensor_shape": {"dim": [{"size": n} for n in shape]}, **values}}


@pytest.mark.parametrize(
    ("signature", "x", "field", "values"),
    [
        ("", np.float32([[1.5], [2]]), "float_val", [1.5, 2]),
        ("", np.float32(3), "float_val", [3]),
        ("", np.zeros((0, 3), np.float32), "float_val", []),
        ("float16", np.float16([1, -2]), "half_val", [0x3C00, 0xC000]),
        ("bfloat16", np.array([1], ml_dtypes.bfloat16), "half_val", [0x3F80]),
        ("complex64", np.complex64([1 + 2j]), "scomplex_val", [1, 2]),
        ("int8", np.int8([-3]), "int_val", [-3]),
        ("uint16", np.uint16([65535]), "int_val", [65535]),
        ("uint64", np.uint64([2**64 - 1]), "uint64_val", [2**64 - 1]),
        ("string", np.array([b"\xff\0"], object), "string_val", [b"\xff\0"]),
    ],
)
def test_predict_answers_in_the_typed_fields(zoo, signature, x, field, values):
    reply = zoo.rpc(
        "Predict", model_spec=spec("echo", signature_name=signature), inputs=tensors(x=x)
    )
    assert (getattr(reply.outputs["y"], field), reply.outputs["y"].tensor_content) == (values, b"")
    np.testing.assert_array_equal(tensor_from_message(reply.outputs["y"]), x, strict=True)
    used = reply.model_spec
    assert (used.name, used.version.value) == ("echo", 1)
    assert used.signature_name == (signature or "serving_default")


def test_version_0_is_a_version_and_a_label_names_one(zoo):
    for fields, y in (({}, 201), ({"version": 0}, 1), ({"version_label": "stable"}, 101)):
        assert predict(zoo, spec("versions", **fields), ONE) == {"y": [y]}


def test_too_few_values_repeat_the_last_and_none_are_zeros(zoo):
    assert predict(zoo, spec("echo"), filled([3], float_val=[1, 2])) == {"y": [1, 2, 2]}
    assert predict(zoo, spec("echo"), filled([2])) == {"y": [0, 0]}
    total = spec("several", signature_name="total")
    assert predict(zoo, total, filled([1 << 20], float_val=[1])) == {"sum": 1 << 20}


def test_an_input_with_a_default_may_be_left_out(zoo):
    a = tensors(a=np.float32([[1, 2]]))
    assert predict(zoo, spec("several", signature_name="optional"), a) == {"next": [42]}
    assert predict(zoo, spec("several", signature_name="constant"), {}) == {"y": 7}


def test_an_output_filter_runs_only_what_its_outputs_need(zoo):
    pair = spec("several", signature_name="pair")
    assert zoo.rpc_error("Predict", model_spec=pair, inputs=ONE)[0] == "INVALID_ARGUMENT"
    assert predict(zoo, pair, ONE, output_filter=["same"]) == {"same": [1]}
    add = spec("counter", signature_name="add")
    before = predict(zoo, add, ONE, output_filter=["total"])["total"]
    assert predict(zoo, add, ONE, output_filter=["same"]) == {"same": [1]}
    assert predict(zoo, add, ONE) == {"total": before + 1, "same": [1]}


def test_a_message_may_be_larger_than_grpcs_default(zoo):
    x = np.arange(1_200_000, dtype=np.float32)
    reply = zoo.rpc("Predict", model_spec=spec("echo"), inputs=tensors(x=x))
    np.testing.assert_array_equal(tensor_from_message(reply.outputs["y"]), x)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"model_spec": spec("absent")}, "NOT_FOUND", "Servable not found"),
        ({"model_spec": spec("half", 0)}, "NOT_FOUND", "Specific(half, 0)"),
        ({"model_spec": spec("")}, "INVALID_ARGUMENT", "names no model"),
        ({"model_spec": spec("half", version_label="x")}, "INVALID_ARGUMENT", "label"),
        ({"model_spec": spec("half", signature_name="x")}, "FAILED_PRECONDITION", "no signature"),
        ({"model_spec": spec("é" * 5000)}, "NOT_FOUND", "ééé"),
        ({"inputs": {}}, "INVALID_ARGUMENT", "'x' is missing"),
        ({"inputs": ONE | tensors(z=1)}, "INVALID_ARGUMENT", "no input 'z'"),
        ({"inputs": tensors(x=np.float64([1]))}, "INVALID_ARGUMENT", "float32, not float64"),
        ({"inputs": filled([2], tensor_content=b"1234567")}, "INVALID_ARGUMENT", "take 8 bytes"),
        ({"inputs": filled([-1])}, "INVALID_ARGUMENT", "negative"),
        ({"inputs": filled([1], "DT_RESOURCE")}, "INVALID_ARGUMENT", "resource"),
        ({"inputs": filled([10**8])}, "INVALID_ARGUMENT", "ASYNCRT_MAX_REQUEST_BYTES"),
        ({"inputs": filled([10**12, 0])}, "INVALID_ARGUMENT", "ASYNCRT_MAX_REQUEST_BYTES"),
        (
            {"inputs": filled([10**5], "DT_STRING", string_val=[b"x" * 10**5])},
            "INVALID_ARGUMENT",
            "ASYNCRT_MAX_REQUEST_BYTES",
        ),
        ({"output_filter": ["z"]}, "INVALID_ARGUMENT", "no output 'z'"),
        ({"output_filter": ["y", "y"]}, "INVALID_ARGUMENT", "twice"),
        ({"data": b"\xff\xff"}, "INVALID_ARGUMENT", "not a valid PredictRequest"),
    ],
)
def test_a_bad_predict_request_gets_its_code_and_a_short_reason(zoo, fields, code, words):
    got, message = zoo.rpc_error("Predict", **{"model_spec": spec("half"), "inputs": ONE, **fields})
    assert (got, words in message) == (code, True), message
    assert len(message.encode()) <= 1024


def test_classify_and_regress(zoo):
    listed = {"example_list": {"examples": [example(0.25)]}}
    reply = zoo.rpc("Classify", model_spec=spec("examples"), input=listed)
    classes = reply.result.classifications[0].classes
    assert [(each.label, each.score) for each in classes] == [("low", 0.75), ("high", 0.25)]
    shared = {"context": example(None, 2), "examples": [example(1), example(1, 10)]}
    regress = spec("examples", signature_name="regress")
    reply = zoo.rpc("Regress", model_spec=regress, input={"example_list_with_context": shared})
    assert [each.value for each in reply.result.regressions] == [6, 30]
    assert zoo.rpc_error("Regress", model_spec=regress)[0] == "INVALID_ARGUMENT"


def test_multi_inference_answers_in_the_order_of_its_tasks(zoo):
    def request(*triples):
        tasks = [{"model_spec": spec(m, signature_name=s), "method_name": n} for m, s, n in triples]
        return {"tasks": tasks, "input": {"example_list": {"examples": [example(0.25)] * 3}}}

    regress, classify = ("examples", "regress", REGRESS), ("examples", "", CLASSIFY)
    first, second = zoo.rpc("MultiInference", **request(regress, classify)).results
    assert first.regression_result.regressions[0].value == 0.75
    assert second.model_spec.signature_name == "serving_default"
    assert second.classification_result.classifications[2].classes[1].score == 0.25
    for tasks, code in (
        ([], "INVALID_ARGUMENT"),
        ([regress, regress], "INVALID_ARGUMENT"),
        ([regress, ("half", "", CLASSIFY)], "INVALID_ARGUMENT"),
        ([("examples", "regress", PREDICT)], "UNIMPLEMENTED"),
    ):
        assert zoo.rpc_error("MultiInference", **request(*tasks))[0] == code
    counted = zoo.metrics("/monitoring/prometheus/metrics")
    assert counted[':tensorflow:serving:request_example_count_total{model="examples"}'] == 3


def test_metadata_and_status(zoo):
    reply = zoo.rpc(
        "GetModelMetadata", model_spec=spec("examples"), metadata_field=["signature_def"]
    )
    packed = reply.metadata["signature_def"]
    assert packed.type_url == "type.googleapis.com/tensorflow.serving.SignatureDefMap"
    signatures = API_SCHEMA.parse("SignatureDefMap", packed.value).signature_def
    assert signatures["regress"].method_name == REGRESS
    assert zoo.rpc_error("GetModelMetadata", model_spec=spec("half"))[0] == "INVALID_ARGUMENT"
    listed = zoo.rpc("GetModelStatus", model_spec=spec("versions")).model_version_status
    assert [(each.version, each.state) for each in listed] == [(2, 30), (1, 30), (0, 30)]
    assert zoo.rpc_error("GetModelStatus", model_spec=spec("versions", 3))[0] == "NOT_FOUND"


def test_reloading_is_off_by_default(zoo):
    code, message = zoo.rpc_error("HandleReloadConfigRequest", config={"model_config_list": {}})
    assert code == "PERMISSION_DENIED" and "--allow_reload_config_request" in message
    assert zoo.states("half") == {7: "AVAILABLE"}


def test_health_checks(zoo):
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    check = health_pb2_grpc.HealthStub(zoo.channel).Check
    for name in ("", "ModelService", "PredictionService", "inference.GRPCInferenceService"):
        reply = check(health_pb2.HealthCheckRequest(service=name), timeout=30)
        assert reply.status == reply.SERVING
    absent = check.future(health_pb2.HealthCheckRequest(service="absent"), timeout=30)
    assert absent.code().name == "NOT_FOUND"
    huge = check.future(health_pb2.HealthCheckRequest(service="x" * 99_999), timeout=30)
    assert huge.code().name == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize("algorithm", ["Gzip", "Deflate"])
def test_every_service_takes_compressed_messages(zoo, algorithm):
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc
    from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

    options = {"timeout": 30, "compression": grpc.Compression[algorithm]}
    stub, serialize = zoo.stub("Predict")
    request = serialize(model_spec=spec("half"), inputs=tensors(x=np.zeros(99_999, np.float32)))
    assert stub(request, **options).outputs["y"].float_val == [2] * 99_999
    padding = "x" * 1000  # A client compresses only a message that gets shorter by it.
    watch = health_pb2_grpc.HealthStub(zoo.channel).Watch(
        health_pb2.HealthCheckRequest(service=padding), **options
    )
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()
    listing = reflection_pb2.ServerReflectionRequest(host=padding, list_services="*")
    reflect = reflection_pb2_grpc.ServerReflectionStub(zoo.channel).ServerReflectionInfo
    (reply,) = reflect(iter([listing]), **options)
    assert len(reply.list_services_response.service) == 5


@pytest.mark.parametrize("data", [b"\xff", b"\x1f\x8b cut short"])
def test_a_malformed_message_is_an_invalid_argument_in_every_service(zoo, data):
    check = zoo.channel.unary_unary("/grpc.health.v1.Health/Check")
    reflect = zoo.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    calls = [check.future(data, timeout=30), reflect(iter([data]), timeout=30)]
    assert [call.code().name for call in calls] == ["INVALID_ARGUMENT"] * 2
    assert zoo.rpc_error("Predict", data)[0] == "INVALID_ARGUMENT"


def test_reflection_is_enough_to_make_a_call(zoo):
    from google.protobuf import descriptor_pool, message_factory
    from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
        ProtoReflectionDescriptorDatabase,
    )

    database = ProtoReflectionDescriptorDatabase(zoo.channel)
    pool = descriptor_pool.DescriptorPool(database)
    services = {name: pool.FindServiceByName(name) for name in database.get_services()}
    assert {"grpc.health.v1.Health", "inference.GRPCInferenceService"} < services.keys()
    method = services["tensorflow.serving.PredictionService"].methods_by_name["Predict"]
    request = message_factory.GetMessageClass(method.input_type)(model_spec=spec("half"))
    request.inputs["x"].dtype = 1
    request.inputs["x"].float_val.append(2)
    assert zoo.rpc("Predict", request.SerializeToString()).outputs["y"].float_val == [3]
