"""The life of a serving process: load, listen, announce, and on a signal drain."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

from asyncrt.serve.channel import Channel
from asyncrt.serve.metrics import Snapshot
from asyncrt.serve.models.config import ModelConfig
from asyncrt.serve.network.grpc_server import GrpcServer, Reload
from asyncrt.serve.network.http_server import HttpServer
from asyncrt.serve.sample import curl_line
from asyncrt.serve.service import Service
from asyncrt.serve.settings import Listening
from asyncrt.serve.status import StatusError
from asyncrt.values.errors import ProgramError

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def _make_servers(
    service: Service, listening: Listening, reload: Reload
) -> list[HttpServer | GrpcServer]:
    """Check the settings of the ports, without opening them."""
    servers: list[HttpServer | GrpcServer] = []
    if listening.port or listening.grpc_socket_path:
        servers.append(GrpcServer(service.manager, service.offloader, listening, reload))
    if listening.http_port:  # It opens last, so a probe of it speaks for both.
        servers.append(HttpServer(service.routes.handle, listening))
    return servers


@contextlib.asynccontextmanager
async def _serving(
    service: Service, servers: Sequence[HttpServer | GrpcServer], opening: Awaitable[None]
) -> AsyncIterator[None]:
    await opening
    started = []
    try:
        for server in servers:
            await server.start()
            started.append(server)
        yield
    finally:
        service.manager.is_open = False
        seconds = service.manager.settings.drain_seconds
        try:
            await asyncio.gather(*(server.stop(seconds) for server in started))
        finally:
            await service.close(0)


async def serve_alone(service: Service, listening: Listening, say: Callable[[str], None]) -> None:
    """Serve in this process until cancelled."""
    servers = _make_servers(service, listening, service.manager.reload)
    async with _serving(service, servers, service.open()):
        say(await _announcement(service, listening))
        await asyncio.Future()


async def serve_as_worker(service: Service, listening: Listening, descriptor: int) -> None:
    """Serve until cancelled, or until the supervisor at the other end of `descriptor` has gone."""
    manager, task = service.manager, asyncio.current_task()
    assert task is not None

    async def snapshot() -> Snapshot:
        return manager.snapshot()

    async def announcement() -> str:
        return await _announcement(service, listening)

    async def check(configs: Sequence[ModelConfig]) -> None:
        manager.check(configs)

    methods: dict[str, Any] = {
        "snapshot": snapshot,
        "announcement": announcement,
        "check": check,
        "reload": manager.reload,
    }
    channel = await Channel.open(socket.socket(fileno=descriptor), methods)
    channel.reading.add_done_callback(lambda _: task.cancelling() or task.cancel())

    async def gather_metrics() -> Snapshot:
        try:
            total: Snapshot = await channel.call("metrics")
        except StatusError:  # The supervisor has gone.
            return manager.snapshot()
        return total

    service.routes.gather_metrics = gather_metrics
    try:
        servers = _make_servers(service, listening, functools.partial(channel.call, "reload"))
        configs, rejoining = await channel.call("join")
        async with _serving(service, servers, service.open(configs, rejoining=rejoining)):
            await channel.call("started", None)
            await asyncio.Future()
    except (ProgramError, OSError) as error:
        await channel.call("started", str(error))
    except asyncio.CancelledError:
        if not channel.reading.done():
            raise
    finally:
        channel.close()


async def _announcement(service: Service, listening: Listening) -> str:
    available = [model.latest for model in service.manager.models.values() if model.latest]
    places = []
    if listening.http_port:
        places.append(f"REST on {listening.address(listening.http_port)}")
    if listening.port:
        places.append(f"gRPC on {listening.address(listening.port)}")
    if listening.grpc_socket_path:
        places.append(f"gRPC on unix:{listening.grpc_socket_path}")
    lines = [f"Serving {', '.join(map(str, available)) or 'no models'}: {', '.join(places)}."]
    if listening.host in _LOOPBACK:
        lines.append("Only this machine can connect. With --host 0.0.0.0, others can.")
    if listening.http_port and available:
        fallback = service.manager.settings.fallback or None
        lines += ["Try:", f"  {await curl_line(available[0], listening, fallback)}"]
    return "\n".join(lines)
