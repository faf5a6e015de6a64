"""`ModelServer`: the server's models and HTTP routes, for a service of one's own."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, cast

from asyncrt.runtime.core.terms import History
from asyncrt.runtime.eager.options import CallOptions
from asyncrt.runtime.with_options import WithOptions
from asyncrt.serve.settings import Settings
from asyncrt.serve.status import Code, StatusError, status_of
from asyncrt.values.errors import KernelError, Overloaded, needs_extra
from asyncrt.values.tensor import FallbackTensor

if TYPE_CHECKING:
    from asyncrt.serve.asgi import Message, Receive, Send
    from asyncrt.serve.service import Paths, Service


class ModelServer:
    """What `asyncrt serve` runs, as an async context manager and an ASGI app.

    `path` is a SavedModel, a folder of versions or a program, or a mapping of names to those. The
    keywords are the command's flags, less those about ports. Entering loads the models, and raises
    `ProgramError` if one cannot be. `server["name"]["signature"]` calls the current version.
    """

    def __init__(self, path: "Paths" = None, **settings: Any) -> None:
        try:
            from asyncrt.serve import asgi, service
        except ModuleNotFoundError as error:
            raise ImportError(needs_extra("ModelServer", "serve")) from error
        self._asgi = asgi
        self._settings = Settings(**settings)
        self._make: Callable[[], Service] = lambda: service.Service(path, self._settings)
        self._service = self._make()
        self._entered = False

    async def __aenter__(self) -> Self:
        if self._entered:
            raise RuntimeError("the ModelServer is already open")
        self._service = self._make()  # Its locks and events belong to one loop.
        self._entered = True
        try:
            await self._service.open()
        except BaseException:
            self._entered = False
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        interrupted = kind is not None and not issubclass(kind, Exception)
        try:
            await self._service.close(0 if interrupted else self._settings.drain_seconds)
        finally:
            self._entered = False

    async def __call__(self, scope: "Message", receive: "Receive", send: "Send") -> None:
        if scope["type"] == "lifespan":
            await self._asgi.serve_lifespan(self, receive, send)
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        else:
            self._check_entered()
            await self._asgi.serve_http(self._service.routes.handle, scope, receive, send)

    def __getitem__(self, name: str) -> "ServedModel":
        if name not in (names := self._names()):
            raise KeyError(f"no model is named {name!r}; there are: {names}")
        return ServedModel(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def _names(self) -> list[str]:
        if not self._entered:
            return [config.name for config in self._service.configs]
        return [name for name, model in self._service.manager.models.items() if model.config]

    def _check_entered(self) -> "Service":
        if not self._entered:
            raise RuntimeError("the ModelServer is not open: use it inside `async with server`")
        return self._service


class ServedModel:
    """A model's signatures by name. They can be taken before the server opens, and kept."""

    def __init__(self, server: ModelServer, name: str) -> None:
        self._server = server
        self._name = name

    def __getitem__(self, signature: str) -> "ServedFunction":
        return ServedFunction(self._server, self._name, signature)

    def __iter__(self) -> Iterator[str]:
        """Give the names of the current version's signatures."""
        current = self._server._check_entered().manager.models[self._name].latest
        return iter(current.signatures if current else ())


class ServedFunction:
    """Takes a signature's inputs as a loaded function does, and returns its outputs by name."""

    def __init__(self, server: ModelServer, model: str, signature: str) -> None:
        self._server = server
        self._model = model
        self._signature = signature
        self._history = History()

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Mapping[str, FallbackTensor]:
        service = self._server._check_entered()
        call, code = service.call("predict", "python"), Code.CANCELLED
        try:
            signature = call.use(self._model).signature(self._signature)
            outputs = await call.timed(signature.run(signature.convert(args, kwargs)))
            code = Code.OK
        except Exception as error:
            is_misuse = isinstance(error, TypeError | ValueError)
            code = Code.INVALID_ARGUMENT if is_misuse else status_of(error).code
            if isinstance(error, StatusError):
                raise _as_public(error) from error.__cause__
            raise
        finally:
            call.end(code)
        return {name: FallbackTensor(array) for name, array in outputs.items()}

    def options(self, *, timeout: float | None = None, priority: float | None = None) -> Self:
        """Return the function with a deadline in seconds and a priority, as a loaded one does."""
        options = CallOptions(self._history).updated(timeout, priority)
        return cast(Self, WithOptions(self, self._signature, options))

    def __repr__(self) -> str:
        return f"<ServedFunction {self._signature!r} of {self._model!r}>"


def _as_public(error: StatusError) -> Exception:
    if error.code is Code.UNAVAILABLE:
        return Overloaded(error.message)
    return KernelError(error.message, error.code.name.title().replace("_", ""))
