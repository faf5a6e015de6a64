"""Carries HTTP requests between an ASGI server and the routes."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import Any
from urllib.parse import quote

from asyncrt.serve.apis.exchange import LEAST_RATE, Handler, Request, Response, error_response
from asyncrt.serve.status import StatusError, too_large, too_slow
from asyncrt.values.limits import CLIENT_SILENCE, REQUEST_SIZE

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


async def serve_http(handler: Handler, scope: Message, receive: Receive, send: Send) -> None:
    headers = dict(scope["headers"])
    response: Response | None
    try:
        body = await _read_body(headers, receive)
    except StatusError as error:
        response = error_response(error)
    else:
        if body is None:
            return
        request = Request(scope["method"], _path_below_mount(scope), headers, body)
        response = await _unless_client_leaves(handler(request), receive)
    if response is not None:
        content = b"".join(response.parts)
        fields = [*response.headers, (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": response.status, "headers": fields})
        await send({"type": "http.response.body", "body": content})


def _path_below_mount(scope: Message) -> str:
    """Routes match the path as it was sent, since a model's name may hold an escaped slash."""
    raw: str = (scope.get("raw_path") or b"").decode("latin-1").partition("?")[0]
    raw = raw or quote(scope["path"], "/:")
    root = scope.get("root_path", "").rstrip("/")
    if not root or not scope["path"].startswith(f"{root}/"):
        return raw
    return "/" + raw.split("/", root.count("/") + 1)[-1]


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytearray | None:
    """Return None if the client leaves."""
    limit, declared = REQUEST_SIZE.value, headers.get(b"content-length", b"")
    if declared.isdigit() and float(declared) > limit:
        raise too_large(REQUEST_SIZE, "the body")
    body, began = bytearray(), monotonic()
    while True:
        behind = max(monotonic() - began - len(body) / LEAST_RATE, 0)
        try:
            async with asyncio.timeout(CLIENT_SILENCE.value - behind):
                message = await receive()
        except TimeoutError:
            raise too_slow() from None
        if message["type"] == "http.disconnect":
            return None
        body += message.get("body", b"")
        if len(body) > limit:
            raise too_large(REQUEST_SIZE, "the body")
        if not message.get("more_body"):
            return body


async def _unless_client_leaves(work: Awaitable[Response], receive: Receive) -> Response | None:
    """ASGI servers do not cancel an app. They only say, if asked, that the client has gone."""

    async def expire_on_disconnect(scope: asyncio.Timeout) -> None:
        if (await receive())["type"] == "http.disconnect":
            scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(expire_on_disconnect(scope))
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        return None


async def serve_lifespan(
    server: AbstractAsyncContextManager[Any], receive: Receive, send: Send
) -> None:
    """Keep `server` open for as long as the ASGI server runs."""
    await receive()
    try:
        await server.__aenter__()
    except Exception as error:
        await send({"type": "lifespan.startup.failed", "message": str(error)})
        return
    try:
        await send({"type": "lifespan.startup.complete"})
        await receive()
    finally:
        await server.__aexit__(None, None, None)
    await send({"type": "lifespan.shutdown.complete"})
