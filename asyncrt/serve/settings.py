"""The server's settings. Each field is also a flag of `asyncrt serve`, under the same name."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any


def _setting(default: Any, summary: str, least: float | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"help": summary, "least": least})


class _Checked:
    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            least, value = field.metadata["least"], getattr(self, field.name)
            if least is not None and not least <= value < math.inf:
                raise ValueError(f"{field.name} must be at least {least}, not {value}")


@dataclass(frozen=True, kw_only=True)
class Settings(_Checked):
    """What to serve and how. These are the keyword arguments of `ModelServer`."""

    model_name: str = _setting("", "the model's name, by default that of its file or folder")
    model_base_path: str = _setting("", "a folder of numbered versions, which may not exist yet")
    model_config_file: str = _setting("", "a list of models, in place of a single one")
    model_config_file_poll_wait_seconds: float = _setting(
        0.0, "how often to read the config file again; 0 reads it once", -1
    )
    file_system_poll_wait_seconds: float = _setting(
        1.0, "how often to look for new versions; 0 looks once", -1
    )
    allow_version_labels_for_unavailable_models: bool = _setting(
        False, "let a new label name a version that is not loaded yet"
    )
    max_num_load_retries: int = _setting(5, "further attempts at a version that fails to load", 0)
    load_retry_interval_micros: int = _setting(60_000_000, "the wait before each of those")
    saved_model_tags: str = _setting("", "the tags of the graph to load, with commas between")
    fallback: str = _setting("", "'tensorflow' runs the ops that lack a kernel on TensorFlow")
    outside_assets: bool = _setting(False, "let assets be links to files outside a model's folder")
    enable_model_warmup: bool = _setting(True, "run a version's warm-up file before it serves")
    num_request_iterations_for_warmup: int = _setting(1, "the runs of each warm-up request", 0)
    enable_signature_method_name_check: bool = _setting(
        False, "refuse a signature whose method name does not suit the call"
    )
    enable_batching: bool = _setting(False, "join concurrent requests along their first axis")
    batching_parameters_file: str = _setting("", "sizes and timeouts for batching")
    enable_per_model_batching_parameters: bool = _setting(
        False, "take those from each version's own batching_params.pbtxt"
    )
    max_in_flight: int = _setting(64, "the requests that each version runs at once", 1)
    max_queued: int = _setting(256, "the further requests that may wait for each version", 0)
    rest_api_timeout_in_ms: int = _setting(30_000, "the deadline over HTTP; 0 sets none", 0)
    rest_api_enable_cors_support: bool = _setting(False, "let pages of any origin call the API")
    enable_serialization_as_tensor_content: bool = _setting(
        False, "answer gRPC's Predict in tensor_content, not in the typed fields"
    )
    monitoring_config_file: str = _setting("", "where to serve TensorFlow Serving's metrics")
    drain_seconds: float = _setting(25.0, "how long accepted requests may take at shutdown", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batching_parameters_file and not self.enable_batching:
            raise ValueError("batching_parameters_file needs enable_batching")
        if self.fallback not in ("", "tensorflow"):
            raise ValueError(f"fallback can only be 'tensorflow', not {self.fallback!r}")


@dataclass(frozen=True, kw_only=True)
class Listening(_Checked):
    """Where the command listens, and who may connect."""

    host: str = _setting("127.0.0.1", "the address to bind; 0.0.0.0 or :: is every interface")
    port: int = _setting(8500, "the port for gRPC; 0 turns it off", 0)
    rest_api_port: int = _setting(8501, "the port for HTTP; 0 turns it off", 0)
    grpc_socket_path: str = _setting("", "a Unix socket for gRPC, besides the port")
    grpc_channel_arguments: str = _setting("", "options for gRPC, as key=value,key=value")
    workers: int = _setting(1, "the processes that share the ports", 1)
    allow_reload_config_request: bool = _setting(
        False, "let any gRPC client replace the list of models, and so load any path"
    )
    tls_cert: str = _setting("", "a PEM certificate chain, which turns on TLS for both ports")
    tls_key: str = _setting("", "its private key")
    tls_client_ca: str = _setting("", "require client certificates signed by these authorities")
    ssl_config_file: str = _setting("", "TensorFlow Serving's TLS settings, for gRPC only")

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.port, self.rest_api_port) > 65535:
            raise ValueError("a port must be at most 65535")
        if not (self.port or self.rest_api_port or self.grpc_socket_path):
            raise ValueError("port and rest_api_port are both 0, so nothing would listen")
        if self.grpc_socket_path and self.workers > 1:
            raise ValueError("several workers cannot share a grpc_socket_path")
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both tls_cert and tls_key")

    @property
    def http_port(self) -> int:
        """As in TensorFlow Serving, HTTP is off if gRPC has its port."""
        return 0 if self.rest_api_port == self.port else self.rest_api_port

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"
