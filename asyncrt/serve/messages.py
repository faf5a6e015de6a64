"""The parts of TensorFlow Serving's messages, services and configuration files that we read."""

from asyncrt.formats.tensorflow.messages import SAVED_MODEL_SCHEMA
from asyncrt.serve.status import Code
from asyncrt.values.example_proto import EXAMPLE_SCHEMA
from asyncrt.values.schema import Schema
from asyncrt.values.tensor_proto import TENSOR_SCHEMA

_PACKAGE = "tensorflow.serving"
_INT = "google.protobuf.Int64Value"

_CODE_SCHEMA = Schema(
    "error_codes",
    {},
    enums={"Code": {code.name: code.value for code in Code}},
    package="tensorflow.error",
)

CONFIG_SCHEMA = Schema(
    "serving_config",
    {
        "ModelServerConfig": [
            "oneof config: ModelConfigList model_config_list = 1",
            "oneof config: google.protobuf.Any custom_model_config = 2",
        ],
        "ModelConfigList": ["repeated ModelConfig config = 1"],
        "ModelConfig": [
            "string name = 1",
            "string base_path = 2",
            "ModelType model_type = 3",
            "string model_platform = 4",
            "LoggingConfig logging_config = 6",
            "ServableVersionPolicy model_version_policy = 7",
            "map<string, int64> version_labels = 8",
        ],
        "ServableVersionPolicy": [
            "oneof policy_choice: Latest latest = 100",
            "oneof policy_choice: All all = 101",
            "oneof policy_choice: Specific specific = 102",
        ],
        "Latest": ["uint32 num_versions = 1"],
        "All": [],
        "Specific": ["repeated int64 versions = 1"],
        "LoggingConfig": [
            "LogCollectorConfig log_collector_config = 1",
            "SamplingConfig sampling_config = 2",
        ],
        "LogCollectorConfig": ["string type = 1", "string filename_prefix = 2"],
        "SamplingConfig": ["double sampling_rate = 1", "int32 attributes = 2"],
        "BatchingParameters": [
            f"{_INT} max_batch_size = 1",
            f"{_INT} batch_timeout_micros = 2",
            f"{_INT} max_enqueued_batches = 3",
            f"{_INT} num_batch_threads = 4",
            "google.protobuf.StringValue thread_pool_name = 5",
            "repeated int64 allowed_batch_sizes = 6",
            "bool pad_variable_length_inputs = 7",
            "google.protobuf.BoolValue enable_large_batch_splitting = 8",
            f"{_INT} max_execution_batch_size = 9",
        ],
        "MonitoringConfig": ["PrometheusConfig prometheus_config = 1"],
        "PrometheusConfig": ["bool enable = 1", "string path = 2"],
        "SSLConfig": [
            "string server_key = 1",
            "string server_cert = 2",
            "string custom_ca = 3",
            "bool client_verify = 4",
        ],
    },
    enums={"ModelType": {"MODEL_TYPE_UNSPECIFIED": 0, "TENSORFLOW": 1, "OTHER": 2}},
    package=_PACKAGE,
)

API_SCHEMA = Schema(
    "serving_apis",
    {
        "ModelSpec": [
            "string name = 1",
            f"oneof version_choice: {_INT} version = 2",
            "oneof version_choice: string version_label = 4",
            "string signature_name = 3",
        ],
        "PredictRequest": [
            "ModelSpec model_spec = 1",
            "map<string, TensorProto> inputs = 2",
            "repeated string output_filter = 3",
        ],
        "PredictResponse": ["map<string, TensorProto> outputs = 1", "ModelSpec model_spec = 2"],
        "Input": [
            "oneof kind: ExampleList example_list = 1",
            "oneof kind: ExampleListWithContext example_list_with_context = 2",
        ],
        "ExampleList": ["repeated Example examples = 1"],
        "ExampleListWithContext": ["repeated Example examples = 1", "Example context = 2"],
        "ClassificationRequest": ["ModelSpec model_spec = 1", "Input input = 2"],
        "ClassificationResponse": ["ClassificationResult result = 1", "ModelSpec model_spec = 2"],
        "ClassificationResult": ["repeated Classifications classifications = 1"],
        "Classifications": ["repeated Class classes = 1"],
        "Class": ["string label = 1", "float score = 2"],
        "RegressionRequest": ["ModelSpec model_spec = 1", "Input input = 2"],
        "RegressionResponse": ["RegressionResult result = 1", "ModelSpec model_spec = 2"],
        "RegressionResult": ["repeated Regression regressions = 1"],
        "Regression": ["float value = 1"],
        "MultiInferenceRequest": ["repeated InferenceTask tasks = 1", "Input input = 2"],
        "InferenceTask": ["ModelSpec model_spec = 1", "string method_name = 2"],
        "MultiInferenceResponse": ["repeated InferenceResult results = 1"],
        "InferenceResult": [
            "ModelSpec model_spec = 1",
            "oneof result: ClassificationResult classification_result = 2",
            "oneof result: RegressionResult regression_result = 3",
        ],
        "GetModelMetadataRequest": [
            "ModelSpec model_spec = 1",
            "repeated string metadata_field = 2",
        ],
        "GetModelMetadataResponse": [
            "ModelSpec model_spec = 1",
            "map<string, google.protobuf.Any> metadata = 2",
        ],
        "SignatureDefMap": ["map<string, SignatureDef> signature_def = 1"],
        "GetModelStatusRequest": ["ModelSpec model_spec = 1"],
        "GetModelStatusResponse": ["repeated ModelVersionStatus model_version_status = 1"],
        "ModelVersionStatus": ["int64 version = 1", "State state = 2", "StatusProto status = 3"],
        "StatusProto": ["error.Code error_code = 1", "string error_message = 2"],
        "ReloadConfigRequest": ["ModelServerConfig config = 1"],
        "ReloadConfigResponse": ["StatusProto status = 1"],
    },
    enums={
        "State": {
            "UNKNOWN": 0,
            "START": 10,
            "LOADING": 20,
            "AVAILABLE": 30,
            "UNLOADING": 40,
            "END": 50,
        }
    },
    services={
        "PredictionService": {
            "Predict": ("PredictRequest", "PredictResponse"),
            "Classify": ("ClassificationRequest", "ClassificationResponse"),
            "Regress": ("RegressionRequest", "RegressionResponse"),
            "MultiInference": ("MultiInferenceRequest", "MultiInferenceResponse"),
            "GetModelMetadata": ("GetModelMetadataRequest", "GetModelMetadataResponse"),
        },
        "ModelService": {
            "GetModelStatus": ("GetModelStatusRequest", "GetModelStatusResponse"),
            "HandleReloadConfigRequest": ("ReloadConfigRequest", "ReloadConfigResponse"),
        },
    },
    uses=[TENSOR_SCHEMA, EXAMPLE_SCHEMA, SAVED_MODEL_SCHEMA, CONFIG_SCHEMA, _CODE_SCHEMA],
    package=_PACKAGE,
)

# What the server needs of a version's files, beyond what the importer makes of them.
VERSION_SCHEMA = Schema(
    "serving_version",
    {
        "SavedModel": ["repeated MetaGraphSummary meta_graphs = 2"],
        "MetaGraphSummary": [
            "MetaGraphTags meta_info_def = 1",
            "GraphSummary graph_def = 2",
            "map<string, SignatureDef> signature_def = 5",
        ],
        "MetaGraphTags": ["repeated string tags = 4"],
        "GraphSummary": ["repeated NodeSummary node = 1", "LibrarySummary library = 2"],
        "LibrarySummary": ["repeated FunctionSummary function = 1"],
        "FunctionSummary": ["repeated NodeSummary node_def = 3"],
        "NodeSummary": ["string name = 1", "repeated string input = 3"],
        "PredictionLog": [
            "oneof log_type: RequestLog classify_log = 2",
            "oneof log_type: RequestLog regress_log = 3",
            "oneof log_type: RequestLog multi_inference_log = 4",
            "oneof log_type: RequestLog session_run_log = 5",
            "oneof log_type: RequestLog predict_log = 6",
            "oneof log_type: RequestLog predict_streamed_log = 7",
        ],
        "RequestLog": ["bytes request = 1"],
    },
    uses=[SAVED_MODEL_SCHEMA],
    package=_PACKAGE,
)
