"""The gRPC port: both protocols' services, with health checks and reflection."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc
import grpc_health  # noqa: F401 (if it is missing, the command names the extra)
import grpc_reflection  # noqa: F401
from google.protobuf.runtime_version import VersionError

from asyncrt.serve.apis import oip_grpc, tf_grpc
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.compression import MAGIC, inflated
from asyncrt.serve.apis.oip_messages import OIP_SCHEMA
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models.config import ModelConfig, model_configs
from asyncrt.serve.models.manager import Manager
from asyncrt.serve.network.tls import grpc_credentials
from asyncrt.serve.offload import INLINE_WEIGHT, Offloader
from asyncrt.serve.settings import Listening
from asyncrt.serve.status import Code, StatusError, log, status_of
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CLIENT_SILENCE, REQUEST_SIZE, Limit

Reload = Callable[[Sequence[ModelConfig]], Awaitable[None]]
_Method = Callable[[Call, bytes], Awaitable[bytes]]

_LARGEST_MESSAGE = 2**31 - 1
_MOST_PENDING = 50_000
_RECEIVE_LIMIT = "grpc.max_receive_message_length"
_STATUS_CODES = {code: grpc.StatusCode[code.name] for code in Code}
_DEADLINE_SLACK = 0.005  # The client's own timer may cancel the call just before ours would.
# Each method, and the name of its API in the metrics.
_METHODS: dict[str, tuple[str, _Method]] = {
    "Predict": ("predict", tf_grpc.predict),
    "Classify": ("classify", tf_grpc.classify),
    "Regress": ("regress", tf_grpc.regress),
    "MultiInference": ("multi_inference", tf_grpc.multi_inference),
    "GetModelMetadata": ("metadata", tf_grpc.get_model_metadata),
    "GetModelStatus": ("status", tf_grpc.get_model_status),
    "ServerLive": ("live", oip_grpc.server_live),
    "ServerReady": ("ready", oip_grpc.server_ready),
    "ModelReady": ("ready", oip_grpc.model_ready),
    "ServerMetadata": ("metadata", oip_grpc.server_metadata),
    "ModelMetadata": ("metadata", oip_grpc.model_metadata),
    "ModelInfer": ("infer", oip_grpc.model_infer),
}


class GrpcServer:
    def __init__(
        self, manager: Manager, offloader: Offloader, listening: Listening, reload: Reload
    ) -> None:
        self._manager = manager
        self._offloader = offloader
        self._listening = listening
        self._reload = reload
        self._credentials = grpc_credentials(listening)
        self._options = grpc_options(listening)
        self._limit = _inflated_limit(dict(self._options)[_RECEIVE_LIMIT])
        self._draining = asyncio.Event()
        self._server: grpc.aio.Server

    async def start(self) -> None:
        self._server = grpc.aio.server(options=self._options)
        self._add_services()
        listening = self._listening
        addresses = [listening.address(listening.port)] if listening.port else []
        if listening.grpc_socket_path:
            addresses.append(f"unix:{listening.grpc_socket_path}")
        for address in addresses:
            try:
                if self._credentials is None:
                    self._server.add_insecure_port(address)
                else:
                    self._server.add_secure_port(address, self._credentials)
            except RuntimeError:
                raise OSError(f"cannot listen on {address}") from None
        await self._server.start()

    async def stop(self, seconds: float) -> None:
        """Stop accepting, and give the calls that have begun `seconds` to end."""
        self._draining.set()
        await self._server.stop(seconds)

    def _add_services(self) -> None:
        methods = {**_METHODS, "HandleReloadConfigRequest": ("reload", self._reload_config)}
        services = {}
        for schema in (API_SCHEMA, OIP_SCHEMA):
            schema.build()
            for service, declared in schema.services.items():
                handlers = {method: self._handler(*methods[method]) for method in declared}
                services[f"{schema.package}.{service}"] = handlers
        for name, handlers in (services | self._standard_services(list(services))).items():
            generic = grpc.method_handlers_generic_handler(name, handlers)
            self._server.add_generic_rpc_handlers([generic])

    def _standard_services(self, described: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Installing Triton's client lowers protobuf, often below what these packages need."""
        try:
            from asyncrt.serve.network.grpc_standard import StandardServices
        except VersionError:
            log.warning(
                "gRPC's health checks and reflection are off, because grpcio-health-checking or "
                "grpcio-reflection needs a newer protobuf than is installed; `pip check` says which"
            )
            return {}
        return StandardServices(described, self._limit, self._draining).handlers()

    def _handler(self, api: str, method: _Method) -> Any:
        """Messages stay bytes here, so that a method can have a large one decoded elsewhere."""

        async def handle(data: bytes, context: Any) -> bytes:
            call, code = Call(self._manager, self._offloader, api, "grpc"), Code.CANCELLED
            try:
                if data.startswith(MAGIC):
                    data = await inflated(data, self._limit, call.hold)
                elif len(data) >= INLINE_WEIGHT:
                    call.hold(len(data))
                reply = await method(call, data)
                code = Code.OK
                return reply
            except asyncio.CancelledError:  # gRPC does this at the deadline, or if the client goes.
                left = context.time_remaining()
                if left is not None and left < _DEADLINE_SLACK:
                    code = Code.DEADLINE_EXCEEDED
                raise
            except Exception as error:
                status = status_of(error)
                code = status.code
                context.set_code(_STATUS_CODES[code])
                context.set_details(status.message)
                del status  # Its traceback holds this frame, and so the request.
                return b""
            finally:
                call.end(code)

        return grpc.unary_unary_rpc_method_handler(handle)

    async def _reload_config(self, call: Call, data: bytes) -> bytes:
        if not self._listening.allow_reload_config_request:
            message = "reloading is off: start the server with --allow_reload_config_request"
            raise StatusError(Code.PERMISSION_DENIED, message)
        await self._reload(model_configs(API_SCHEMA.parse("ReloadConfigRequest", data).config))
        return bytes(API_SCHEMA.new("ReloadConfigResponse", status={}).SerializeToString())


def _inflated_limit(as_sent: int | str) -> Limit:
    """A message has the same limit once inflated, even if a channel argument has changed that."""
    if as_sent == REQUEST_SIZE.value or isinstance(as_sent, str):
        return REQUEST_SIZE
    return Limit(_RECEIVE_LIMIT, _LARGEST_MESSAGE if as_sent < 0 else as_sent, "bytes")


def grpc_options(listening: Listening) -> list[tuple[str, int | str]]:
    patience = 1000 * CLIENT_SILENCE.value
    options: dict[str, int | str] = {
        _RECEIVE_LIMIT: min(REQUEST_SIZE.value, _LARGEST_MESSAGE),
        "grpc.max_send_message_length": _LARGEST_MESSAGE,
        # The library would inflate a message on the loop's thread, and keep all of one too large.
        "grpc.per_message_decompression": 0,
        "grpc.server_handshake_timeout_ms": patience,
        # By default the library cancels calls at random once 1,000 wait for the loop. Those of any
        # model would be lost, and with a code that clients do not retry.
        "grpc.server.max_pending_requests": _MOST_PENDING,
        "grpc.server.max_pending_requests_hard_limit": _MOST_PENDING,
        # By default a second server would share the port with this one, and neither would notice.
        "grpc.so_reuseport": int(listening.workers > 1),
    }
    for pair in filter(None, listening.grpc_channel_arguments.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key:
            raise ProgramError(f"grpc_channel_arguments must be key=value pairs, not {pair!r}")
        is_integer = re.fullmatch(r"-?[0-9]{1,10}", value) and abs(int(value)) < 2**31
        options[key] = int(value) if is_integer else value
    return list(options.items())
