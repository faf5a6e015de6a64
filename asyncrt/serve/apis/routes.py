"""Sends each HTTP request to its API, within its deadline, and turns any failure into a reply."""

import functools
from collections.abc import Awaitable, Callable

from asyncrt.serve import prometheus
from asyncrt.serve.apis import oip_rest, tf_rest
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.deadlines import within
from asyncrt.serve.apis.exchange import Request, Response, error_response
from asyncrt.serve.metrics import Snapshot
from asyncrt.serve.models.config import read_config
from asyncrt.serve.models.manager import Manager
from asyncrt.serve.offload import Offloader
from asyncrt.serve.status import Code, StatusError, status_of

_TENSORFLOW_METRICS_PATH = "/monitoring/prometheus/metrics"
_METRICS_HEADERS = ((b"content-type", b"text/plain; version=0.0.4; charset=utf-8"),)
_CORS_HEADERS = (
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"POST, GET"),
    (b"access-control-allow-headers", b"Content-Type"),
)


class Routes:
    def __init__(self, manager: Manager, offloader: Offloader) -> None:
        settings = manager.settings
        self._manager = manager
        self._offloader = offloader
        self._timeout = settings.rest_api_timeout_in_ms / 1000 or None
        self._cors = settings.rest_api_enable_cors_support
        # A worker replaces this, to give the sum over all workers.
        self.gather_metrics: Callable[[], Awaitable[Snapshot]] = self._own_metrics
        self._pages = {"/metrics": [prometheus.own_page]}
        if settings.monitoring_config_file:
            wanted = read_config(settings.monitoring_config_file, "MonitoringConfig")
            if wanted.prometheus_config.enable:
                path = wanted.prometheus_config.path or _TENSORFLOW_METRICS_PATH
                self._pages.setdefault(path, []).append(prometheus.tensorflow_page)

    async def handle(self, request: Request) -> Response:
        if request.path in self._pages:
            return await self._metrics(request.path)
        api, answer = _route(request.method, request.path)
        call, code = Call(self._manager, self._offloader, api, "rest"), Code.CANCELLED
        try:
            response = await within(self._timeout, answer(call, request))
            code = Code.OK
        except Exception as error:
            status = status_of(error)
            response, code = error_response(status), status.code
            del status  # Its traceback holds this frame, and so the request's body.
        finally:
            call.end(code)
        if self._cors and request.path.startswith("/v1/"):
            return response._replace(headers=response.headers + _CORS_HEADERS)
        return response

    async def _own_metrics(self) -> Snapshot:
        return self._manager.snapshot()

    async def _metrics(self, path: str) -> Response:
        snapshot = await self.gather_metrics()
        return Response(200, [page(snapshot) for page in self._pages[path]], _METRICS_HEADERS)


def _route(method: str, path: str) -> tuple[str, tf_rest.Answer]:
    find = _remembered_route if len(path) < 256 else _find_route
    return find(method, path)


def _find_route(method: str, path: str) -> tuple[str, tf_rest.Answer]:
    try:
        if path[:4].lower() == "/v1/":
            return tf_rest.route(method, path)
        if path == "/v2" or path.startswith("/v2/"):
            return oip_rest.route(method, path)
        raise StatusError(Code.NOT_FOUND, f"there is no route {path}; see /v1/models/NAME")
    except StatusError as error:
        return "malformed", functools.partial(_refuse, error.code, error.message, error.http_status)


_remembered_route = functools.lru_cache(maxsize=1024)(_find_route)


async def _refuse(code: Code, message: str, status: int, call: Call, request: Request) -> Response:
    raise StatusError(code, message, status)
