"""Runs the example services under uvicorn, on loopback only."""

import argparse
import contextlib
import dataclasses
import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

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


def serve(app: FastAPI, listener: socket.socket, sample: str) -> bool:
    """Serve until SIGTERM or Ctrl-C, and finish the open requests. Return whether it started."""
    server = _server(app)
    # uvicorn raises the signal again once it has stopped, which by default ends the process before
    # the caller has cleaned up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    print(f"Try {url_of(listener)}{sample}", flush=True)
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


def main(
    name: str,
    create_app: Callable[[Any, str], FastAPI],
    create_upstream: Callable[[], FastAPI],
    defaults: Any,
    sample: str,
) -> int:
    """Run a service's command line, with an option for each field of the dataclass `defaults`."""
    parser = argparse.ArgumentParser(name, description="Serve the example on 127.0.0.1.")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    parser.add_argument("--upstream", metavar="URL", help="in place of the example's own")
    for field, default in dataclasses.asdict(defaults).items():
        option = "--" + field.replace("_", "-")
        parser.add_argument(option, type=type(default), default=default, help=f"default {default}")
    options = vars(parser.parse_args())
    port, upstream = options.pop("port"), options.pop("upstream")

    logging.basicConfig(format="%(levelname)s %(threadName)s: %(message)s")
    logging.getLogger("uvicorn").setLevel(logging.INFO)
    with contextlib.ExitStack() as stack:
        try:
            listener = stack.enter_context(listen(port))
        except (OSError, OverflowError) as error:
            parser.error(f"cannot listen on port {port}: {error}")
        upstream = upstream or stack.enter_context(in_background(create_upstream()))
        app = create_app(dataclasses.replace(defaults, **options), upstream)
        return 0 if serve(app, listener, sample) else 1
