"""Checks an installed asyncrt from outside the checkout: `python installed.py PROGRAM [serve]`.

PROGRAM is the classifier of `bef_examples/`.
"""

import asyncio
import json
import socket
import subprocess
import sys
import sysconfig
import urllib.request
from pathlib import Path

import asyncrt

COMMAND = Path(sysconfig.get_path("scripts"), "asyncrt")
ONE = [[0, 1, 0], [1, 1, 0], [0, 1, 0], [0, 1, 0], [1, 1, 1]]


async def check_native(program: str) -> None:
    async with asyncrt.Runtime(native="always") as runtime:
        digits, _ = await runtime.load(program)["classify"]([ONE])
        native = runtime.stats()["native"]
    assert digits.numpy().tolist() == [1], digits
    assert native["calls"] > 0 and not native["fallbacks"], native


def check_serving(program: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        grpc_port, http_port = a.getsockname()[1], b.getsockname()[1]
    command = [COMMAND, "serve", program, f"--port={grpc_port}", f"--rest_api_port={http_port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stdout:
                print(line, end="")
                if "Serving " in line:
                    break
            url = f"http://127.0.0.1:{http_port}/v1/models/classifier:predict"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url, json.dumps({"instances": [ONE]}).encode(), 60) as reply:
                assert json.load(reply)["predictions"][0]["result0"] == 1
        finally:
            server.terminate()
    assert server.returncode == 0, server.returncode


if __name__ == "__main__":
    assert Path(asyncrt.__file__).is_relative_to(sys.prefix), asyncrt.__file__
    subprocess.run([COMMAND, "run", sys.argv[1]], check=True)
    asyncio.run(check_native(sys.argv[1]))
    if sys.argv[2:] == ["serve"]:
        check_serving(sys.argv[1])
