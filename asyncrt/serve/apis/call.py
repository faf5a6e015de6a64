"""One request of any API, from its arrival to its count in the metrics."""

from collections.abc import Awaitable
from time import perf_counter
from typing import TypeVar

from asyncrt.serve import metrics
from asyncrt.serve.models.manager import Manager
from asyncrt.serve.models.model import Model
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.offload import Offloader
from asyncrt.serve.status import Code

_T = TypeVar("_T")


class Call:
    """Whoever makes one must `end` it. Until then, the version that it uses stays loaded."""

    __slots__ = ("_kind", "_labels", "_model_time", "_servable", "_started", "manager", "offload")

    def __init__(self, manager: Manager, offloader: Offloader, api: str, protocol: str) -> None:
        self.manager = manager
        self.offload = offloader.run
        self._kind = (api, protocol)
        self._labels = ("", "")  # A name that is not in the config must not become a label.
        self._servable: Servable | None = None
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
        return servable

    async def timed(self, run: Awaitable[_T]) -> _T:
        """Await the model's part of the request."""
        started = perf_counter()
        result = await run
        self._model_time = perf_counter() - started
        return result

    def end(self, code: Code) -> None:
        if self._servable is not None:
            self._servable.release()
            self._servable = None
        counts, labels = self.manager.metrics, self._labels + self._kind
        counts.count(metrics.REQUESTS, (*labels, code._name_))
        if code is Code.OK:
            counts.observe(metrics.REQUEST_TIME, labels, perf_counter() - self._started)
            if self._model_time:
                counts.observe(metrics.MODEL_TIME, labels, self._model_time)
