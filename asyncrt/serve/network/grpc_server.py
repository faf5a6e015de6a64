"""The gRPC port: both protocols' services, with health checks and reflection."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from asyncrt.serve.apis import oip_grpc, tf_grpc
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.oip_messages import OIP_SCHEMA
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models.config import ModelConfig, model_configs
from asyncrt.serve.models.manager import Manager
from asyncrt.serve.network.tls import grpc_credentials
from asyncrt.serve.offload import Offloader
from asyncrt.serve.settings import Listening
from asyncrt.serve.status import Code, StatusError, status_of
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CLIENT_SILENCE, REQUEST_SIZE
from asyncrt.values.schema import private_pool

Reload = Callable[[Sequence[ModelConfig]], Awaitable[None]]
_Method = Callable[[Call, bytes], Awaitable[bytes]]

_LARGEST_MESSAGE = 2**31 - 1
_STATUS_CODES = {code: grpc.StatusCode[code.name] for code in Code}
_Status = health_pb2.HealthCheckResponse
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


class _Health(health.aio.HealthServicer):  # type: ignore[misc]
    """The library's `Watch` never ends, so one watcher would make every drain last to its limit."""

    def __init__(self) -> None:
        super().__init__()
        self._services = {""}  # The empty name is the whole server.
        self._draining = asyncio.Event()

    async def add(self, service: str) -> None:
        self._services.add(service)
        await self.set(service, _Status.SERVING)

    async def Watch(self, request: Any, context: Any) -> None:
        status = _Status.SERVING if request.service in self._services else _Status.SERVICE_UNKNOWN
        await context.write(_Status(status=status))
        await self._draining.wait()
        if status == _Status.SERVING:
            await context.write(_Status(status=_Status.NOT_SERVING))

    async def enter_graceful_shutdown(self) -> None:
        await super().enter_graceful_shutdown()
        self._draining.set()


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
        self._health = _Health()
        self._server: grpc.aio.Server

    async def start(self) -> None:
        self._server = grpc.aio.server(options=self._options)
        await self._add_services()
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
        await self._health.enter_graceful_shutdown()
        await self._server.stop(seconds)

    async def _add_services(self) -> None:
        methods = {**_METHODS, "HandleReloadConfigRequest": ("reload", self._reload_config)}
        names = [health.SERVICE_NAME, reflection.SERVICE_NAME]
        for schema in (API_SCHEMA, OIP_SCHEMA):
            schema.build()
            for service, declared in schema.services.items():
                name = f"{schema.package}.{service}"
                handlers = {method: self._handler(*methods[method]) for method in declared}
                generic = grpc.method_handlers_generic_handler(name, handlers)
                self._server.add_generic_rpc_handlers([generic])
                names.append(name)
                for known_as in (name, service):  # TensorFlow Serving reports the short names.
                    await self._health.add(known_as)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        for module in (health_pb2, reflection_pb2):
            private_pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        reflection.enable_server_reflection(names, self._server, private_pool())

    def _handler(self, api: str, method: _Method) -> Any:
        """Messages stay bytes here, so that a method can have a large one decoded elsewhere."""

        async def handle(data: bytes, context: Any) -> bytes:
            call, code = Call(self._manager, self._offloader, api, "grpc"), Code.CANCELLED
            try:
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


def grpc_options(listening: Listening) -> list[tuple[str, int | str]]:
    patience = 1000 * CLIENT_SILENCE.value
    options: dict[str, int | str] = {
        "grpc.max_receive_message_length": min(REQUEST_SIZE.value, _LARGEST_MESSAGE),
        "grpc.max_send_message_length": _LARGEST_MESSAGE,
        "grpc.server_handshake_timeout_ms": patience,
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
