"""Runs applications under uvicorn, on loopback only."""

import contextlib
import signal
import socket
import threading
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI


def listen(port: int = 0) -> socket.socket:
    """Connections are accepted from now on, and wait until a server takes the socket over."""
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    return "http://{}:{}".format(*listener.getsockname())


def _server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None, access_log=False))


def serve(app: FastAPI, listener: socket.socket) -> bool:
    """Serve until SIGTERM or Ctrl-C, and finish the open requests. Return whether it started."""
    server = _server(app)
    # uvicorn raises the signal again once it has stopped, which by default ends the process before
    # the caller has cleaned up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    print(f"Try {url_of(listener)}/rank?user=1&query=shoes", flush=True)
    server.run([listener])
    return server.started


@contextlib.contextmanager
def in_background(app: FastAPI) -> Iterator[str]:
    """Serve on a thread and a free port, and give the URL."""
    server = _server(app)
    with listen() as listener:
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
