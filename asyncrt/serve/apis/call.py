"""One request of any API, from its arrival to its count in the metrics."""

from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import TypeVar

from asyncrt.serve import metrics
from asyncrt.serve.models.manager import Manager
from asyncrt.serve.models.model import Model
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.offload import INLINE_WEIGHT, LIGHT_WEIGHT, Offloader
from asyncrt.serve.status import Code, StatusError, no_room

_T = TypeVar("_T")

_NEVER_QUEUED = ("metadata", "ready")


class Call:
    """Whoever makes one must `end` it. Until then, the version that it uses stays loaded."""

    __slots__ = (
        "_held",
        "_kind",
        "_labels",
        "_model_time",
        "_offloader",
        "_servable",
        "_started",
        "manager",
    )

    def __init__(self, manager: Manager, offloader: Offloader, api: str, protocol: str) -> None:
        self.manager = manager
        self._offloader = offloader
        self._kind = (api, protocol)
        self._labels = ("", "")  # A name that is not in the config must not become a label.
        self._servable: Servable | None = None
        self._held = 0
        self._model_time = 0.0
        self._started = perf_counter()

    def model(self, name: str, number: int | None = None) -> Model:
        model = self.manager.model(name, number)
        self._labels = (model.name, "")
        return model

    def use(self, name: str, number: int | None = None, label: str | None = None) -> Servable:
        servable = self._servable = self.model(name, number).choose(number, label)
        servable.users += 1
        self._labels = servable.labels
        if servable.users > servable.capacity and self._kind[0] not in _NEVER_QUEUED:
            # Its runtime would refuse too, but only once the request had been decoded.
            raise StatusError(Code.UNAVAILABLE, f"{servable} is overloaded: its queue is full")
        return servable

    def expect(self, name: str) -> None:
        """Note which model a request seems to be for, before it has been decoded."""
        if name in self.manager.models:
            self._labels = (name, "")

    def hold(self, size: int) -> None:
        """Count that many bytes until the request ends. A small request is never refused."""
        if size >= INLINE_WEIGHT:
            if size > self._offloader.room:
                raise no_room()
            self._offloader.room -= size
            self._held += size

    async def offload(self, weight: int, function: Callable[..., _T], *args: object) -> _T:
        """Return `function(*args)`, without holding up the requests of other models."""
        if weight < LIGHT_WEIGHT:
            return function(*args)
        return await self._offloader.run(self._labels[0], weight, function, *args)

    async def timed(self, run: Awaitable[_T]) -> _T:
        """Await the model's part of the request."""
        started = perf_counter()
        result = await run
        self._model_time = perf_counter() - started
        return result

    def end(self, code: Code) -> None:
        self._offloader.room += self._held
        if self._servable is not None:
            self._servable.release()
            self._servable = None
        counts, labels = self.manager.metrics, self._labels + self._kind
        seconds = perf_counter() - self._started
        if code is Code.OK and self._model_time:
            counts.count_inference(labels, seconds, self._model_time)
            return
        counts.count(metrics.REQUESTS, (*labels, code.name))
        if code is Code.OK:
            counts.observe(metrics.REQUEST_TIME, labels, seconds)
