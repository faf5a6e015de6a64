"""`asyncrt serve` beside a FastAPI app on ONNX Runtime and a bare gRPC handler, and during a swap.

Each server is a process of its own on loopback. Its cost is the CPU time of all its threads, which
Linux keeps in /proc, so the client's share of the machine does not count.
"""

import argparse
import asyncio
import contextlib
import functools
import itertools
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from time import perf_counter

import grpc
import measuring
import numpy as np
import orjson
from model_zoo.catalogue import BATCH, Model, built

from asyncrt.serve.messages import API_SCHEMA
from asyncrt.values.tensor_proto import tensor_from_message, tensor_to_message

Ask = Callable[[], Awaitable[bytes]]

CLIENTS = 8
ROUNDS = 101
ROUND_SECONDS = 0.05
WARM_UP_SECONDS = 4.0
SWAPS = 3
PROBE_INTERVAL = 0.005
PEERS = [sys.executable, str(Path(__file__).with_name("serving_peers.py"))]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


@contextlib.asynccontextmanager
async def running(port: int, *command: object) -> AsyncIterator[int]:
    """Start a server, wait until it listens, and give its process id."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            while True:
                if process.poll() is not None:
                    sys.exit(f"{command} ended with status {process.returncode}")
                with contextlib.suppress(ConnectionError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                await asyncio.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()


def ours(http_port: int, grpc_port: int, *arguments: object):
    ports = f"--rest_api_port={http_port}", f"--port={grpc_port}"
    return running(http_port, sys.executable, "-m", "asyncrt", "serve", *ports, *arguments)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    total = 0
    for thread in threads:
        with contextlib.suppress(OSError):  # It has just ended.
            total += int(thread.read_text().split()[0])
    return total / 1e9


async def http_client(port: int, path: str, body: bytes | None) -> Ask:
    """Return a function that sends one request on a connection of its own."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body or b'')}\r\n\r\n"
    request = head.encode() + (body or b"")

    async def ask() -> bytes:
        writer.write(request)
        fields = await reader.readuntil(b"\r\n\r\n")
        assert fields.startswith(b"HTTP/1.1 200"), fields
        return await reader.readexactly(int(fields.split(b"content-length: ")[1].split()[0]))

    return ask


def rest_body(model: Model) -> bytes:
    (rows,) = model.arrays("in").values()
    return orjson.dumps({"instances": rows}, option=orjson.OPT_SERIALIZE_NUMPY)


def grpc_client(channel: grpc.aio.Channel, name: str, model: Model) -> Ask:
    inputs = {key: tensor_to_message(array) for key, array in model.arrays("in").items()}
    request = API_SCHEMA.new("PredictRequest", model_spec={"name": name}, inputs=inputs)
    stub = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    return functools.partial(stub, request.SerializeToString())


def channel_to(port: int) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


async def cost(pid: int, clients: Sequence[Ask], seconds: float) -> float:
    """Return the server's CPU time for each request while all of `clients` keep it busy."""
    until = perf_counter() + seconds

    async def keep_asking(ask: Ask) -> int:
        count = 0
        while perf_counter() < until:
            await ask()
            count += 1
        return count

    before = cpu_seconds(pid)
    requests = sum(await asyncio.gather(*map(keep_asking, clients)))
    return (cpu_seconds(pid) - before) / requests


async def in_turns(sides: Sequence[tuple[int, Sequence[Ask]]]) -> list[float]:
    for pid, clients in sides:
        await cost(pid, clients, WARM_UP_SECONDS / len(sides))
    rounds = [[await cost(*side, ROUND_SECONDS) for side in sides] for _ in range(ROUNDS)]
    return [statistics.median(costs) for costs in zip(*rounds, strict=True)]


async def rest(cache: Path) -> None:
    for rows, target in ((1, 0.6), (BATCH, 1.0)):
        model, ports = built("mlp", cache, rows), [free_port() for _ in range(3)]
        async with (
            ours(ports[0], 0, model.path, "--model_name=small") as command,
            running(ports[1], *PEERS, "mounted", ports[1], model.path) as mounted,
            running(ports[2], *PEERS, "fastapi", ports[2], model.files(".onnx")[0]) as fastapi,
        ):
            sides = []
            for pid, port in zip((command, mounted, fastapi), ports, strict=True):
                request = port, "/v1/models/small:predict", rest_body(model)
                clients = [await http_client(*request) for _ in range(CLIENTS)]
                model.check({"y": orjson.loads(await clients[0]())["predictions"]}, "REST")
                sides.append((pid, clients))
            own, on_uvicorn, peer = await in_turns(sides)
        what = f"REST, {rows} row{'s' * (rows > 1)}"
        measuring.row(f"{what}: `asyncrt serve` / FastAPI", own, peer, at_most=target)
        measuring.row(f"{what}: `ModelServer` on uvicorn / FastAPI", on_uvicorn, peer)


async def rpc(cache: Path) -> None:
    model, ports = built("mlp", cache), [free_port() for _ in range(3)]
    async with (
        ours(ports[0], ports[1], model.path, "--model_name=small") as command,
        running(ports[2], *PEERS, "grpc", ports[2]) as bare,
        channel_to(ports[1]) as to_ours,
        channel_to(ports[2]) as to_bare,
    ):
        asks = [grpc_client(channel, "small", model) for channel in (to_ours, to_bare)]
        reply = API_SCHEMA.parse("PredictResponse", await asks[0]())
        model.check({"y": tensor_from_message(reply.outputs["y"])}, "gRPC")
        for count in (1, CLIENTS):
            own, peer = await in_turns([(command, asks[:1] * count), (bare, asks[1:] * count)])
            what = f"gRPC, 1 row, {count} at a time: `asyncrt serve` / a handler with no model"
            measuring.row(what, own, peer, at_most=1.3)


async def latencies_during(work: Awaitable[object], clients: list[Ask]) -> list[float]:
    """Send on a fixed schedule, so that a stall counts against every request that it delays."""
    idle: asyncio.Queue[Ask] = asyncio.Queue()
    for ask in clients:
        idle.put_nowait(ask)

    async def probe() -> float:
        started = perf_counter()
        ask = await idle.get()
        await ask()
        idle.put_nowait(ask)
        return perf_counter() - started

    task, probes = asyncio.ensure_future(work), []
    while not task.done():
        probes.append(asyncio.create_task(probe()))
        await asyncio.sleep(PROBE_INTERVAL)
    await task
    return await asyncio.gather(*probes)


async def swap(cache: Path) -> None:
    """ResNet50 is kept busy throughout. Each swap lasts until the old version has been freed."""
    small, large = built("mlp", cache), built("resnet50", cache)
    http_port, grpc_port = free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        base, config = Path(folder, "large"), Path(folder, "models.config")
        base.mkdir()
        (base / "1").symlink_to(large.path)
        entries = [
            f'config {{ name: "{name}" base_path: "{path}" model_platform: "tensorflow" }}'
            for name, path in (("small", small.path), ("large", base))
        ]
        config.write_text(f"model_config_list {{ {' '.join(entries)} }}")
        flags = f"--model_config_file={config}", "--file_system_poll_wait_seconds=0.05"
        async with ours(http_port, grpc_port, *flags) as pid, channel_to(grpc_port) as channel:
            request = http_port, "/v1/models/small:predict", rest_body(small)
            probes = [await http_client(*request) for _ in range(CLIENTS)]
            load = asyncio.create_task(cost(pid, [grpc_client(channel, "large", large)], np.inf))

            async def replace(old: int) -> None:
                status = await http_client(http_port, f"/v1/models/large/versions/{old}", None)
                (base / str(old + 1)).symlink_to(large.path)
                while b'"END"' not in await status():
                    await asyncio.sleep(0.05)

            steady, swapping = [], []
            for old in range(1, SWAPS + 1):
                await latencies_during(asyncio.sleep(WARM_UP_SECONDS), probes)
                steady.append(await latencies_during(asyncio.sleep(2), probes))
                swapping.append(await latencies_during(replace(old), probes))
            assert not load.done(), load.exception()
            load.cancel()
    before, during = (
        np.quantile(list(itertools.chain(*each)), 0.99) for each in (steady, swapping)
    )
    measuring.row("A small model's p99 while ResNet50 is swapped / while it is not", during, before)
    measuring.row("The rise / 10 ms", during - before, 0.01, at_most=1)


ROWS = {"rest": rest, "grpc": rpc, "swap": swap}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/asyncrt/models")
    args = parser.parse_args()
    for name in args.rows:
        await ROWS[name](args.cache)


if __name__ == "__main__":
    measuring.run(main())
