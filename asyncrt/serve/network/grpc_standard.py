"""The services that any gRPC server is expected to have: health checks and reflection."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from asyncrt.serve.apis.compression import MAGIC, inflated
from asyncrt.serve.status import Code, StatusError
from asyncrt.values.limits import Limit
from asyncrt.values.schema import private_pool

_LONGEST_REQUEST = 64 << 10  # bytes. Each holds only a name or two.
_Status = health_pb2.HealthCheckResponse
_Reflection = reflection_pb2.ServerReflectionResponse


class StandardServices:
    """They describe the `services`, which are given by their full names.

    The library's own handlers cannot be used, since messages reach them still compressed. And its
    `Watch` never ends, so one watcher would make every drain last to its limit.
    """

    def __init__(self, services: Sequence[str], limit: Limit, draining: asyncio.Event) -> None:
        # The empty name is the whole server, and TensorFlow Serving reports the short names.
        self._checked = {"", *services, *(name.rpartition(".")[2] for name in services)}
        self._limit = limit
        self._draining = draining
        for module in (health_pb2, reflection_pb2):
            private_pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        listed = [*services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._reflection = reflection.aio.ReflectionServicer(listed, private_pool())

    def handlers(self) -> dict[str, dict[str, Any]]:
        """Return the handler of each method, by service."""
        status, described = _Status.SerializeToString, _Reflection.SerializeToString
        reflect: Any = grpc.stream_stream_rpc_method_handler(self._reflect, None, described)
        return {
            health.SERVICE_NAME: {
                "Check": grpc.unary_unary_rpc_method_handler(self._check, None, status),
                "Watch": grpc.unary_stream_rpc_method_handler(self._watch, None, status),
            },
            reflection.SERVICE_NAME: {"ServerReflectionInfo": reflect},
        }

    async def _check(self, data: bytes, context: Any) -> Any:
        request = await self._parse(health_pb2.HealthCheckRequest, data, context)
        if request.service not in self._checked:
            await context.abort(grpc.StatusCode.NOT_FOUND, "there is no such service")
        return _Status(status=_Status.NOT_SERVING if self._draining.is_set() else _Status.SERVING)

    async def _watch(self, data: bytes, context: Any) -> None:
        request = await self._parse(health_pb2.HealthCheckRequest, data, context)
        is_known = request.service in self._checked
        await context.write(
            _Status(status=_Status.SERVING if is_known else _Status.SERVICE_UNKNOWN)
        )
        await self._draining.wait()
        if is_known:
            await context.write(_Status(status=_Status.NOT_SERVING))

    async def _reflect(self, messages: AsyncIterator[bytes], context: Any) -> None:
        kind = reflection_pb2.ServerReflectionRequest
        requests = (await self._parse(kind, data, context) async for data in messages)
        async for reply in self._reflection.ServerReflectionInfo(requests, context):
            await context.write(reply)

    async def _parse(self, kind: Any, data: bytes, context: Any) -> Any:
        try:
            _check_size(len(data))
            if data.startswith(MAGIC):
                data = await inflated(data, self._limit, _check_size)
            return kind.FromString(data)
        except StatusError as error:
            await context.abort(grpc.StatusCode[error.code.name], error.message)
        except DecodeError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


def _check_size(size: int) -> None:
    if size > _LONGEST_REQUEST:
        message = f"the request is over the limit of {_LONGEST_REQUEST:,} bytes"
        raise StatusError(Code.RESOURCE_EXHAUSTED, message)
