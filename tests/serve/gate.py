"""A model whose requests a test can hold, release and watch, from any process.

`gate.mlir` sends its input to `hold`, which connects to the port that the first element names. It
returns when the test closes that connection, and closes it itself if it is cancelled.
"""

import asyncio
import select
import socket

import asyncrt

PROGRAM = """
func.func @main(%x: !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor {
  %y = "serve_test.hold"(%x) : (!tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor
  tfrt.return %y : !tfrt_fallback.tf_tensor
}
"""


@asyncrt.kernel(name="serve_test.hold")
async def hold(x):
    if port := int(x.numpy().flat[0]):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            await reader.read()
        finally:
            writer.close()
    return x


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PROGRAM)
    return path


class Gate:
    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.settimeout(30)
        self.port = self._socket.getsockname()[1]

    def arrival(self):
        """Wait until a request is in the model. Closing the result lets it go on."""
        held = self._socket.accept()[0]
        held.settimeout(30)
        return held

    def arrivals_so_far(self):
        while select.select([self._socket], [], [], 0)[0]:
            yield self.arrival()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()


def was_cancelled(held):
    with held:
        return held.recv(1) == b""
