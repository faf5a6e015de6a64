"""Holds the ports while the models load, so that one in use is reported at once."""

import contextlib
import socket
from collections.abc import Iterator

from asyncrt.serve.settings import Listening


@contextlib.contextmanager
def reserved(listening: Listening) -> Iterator[None]:
    """Bind each port without listening on it, or raise an `OSError` that names it."""
    with contextlib.ExitStack() as stack:
        for port in filter(None, (listening.port, listening.http_port)):
            try:
                family, kind, _, _, address = socket.getaddrinfo(
                    listening.host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
                )[0]
                holder = stack.enter_context(socket.socket(family, kind))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                holder.bind(address)
            except (OSError, UnicodeError) as error:
                reason = getattr(error, "strerror", error)
                raise OSError(f"cannot listen on {listening.address(port)}: {reason}") from None
            if listening.workers > 1:
                # From here on our workers can bind it, but another server's `reserved` cannot.
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        if listening.workers == 1:
            stack.close()
        yield
