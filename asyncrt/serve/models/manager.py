"""The list of models, and changes to it."""

import asyncio
from collections.abc import Sequence

from asyncrt.serve import metrics
from asyncrt.serve.models.config import ModelConfig, read_model_configs
from asyncrt.serve.models.loader import Loader
from asyncrt.serve.models.model import Model, not_found
from asyncrt.serve.settings import Settings
from asyncrt.serve.status import Code, StatusError, invalid, log
from asyncrt.values.errors import ProgramError


class Manager:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = metrics.Metrics()
        self.models: dict[str, Model] = {}
        self.is_open = False  # from when the first models are available, until it starts to drain
        self._loader = Loader(settings, self.metrics)

    def model(self, name: str, number: int | None = None) -> Model:
        if name in self.models:
            return self.models[name]
        raise not_found(name, number) if name else invalid("the request names no model")

    def open(self) -> None:
        self.is_open = self._loader.is_serving = True

    def is_ready(self) -> bool:
        """A model that a reload has just added does not count, or all replicas would drop out."""
        return self.is_open and all(m.latest or not m.has_served for m in self.models.values())

    def apply(self, configs: Sequence[ModelConfig], *, rejoining: bool = False) -> list[Model]:
        """Replace the list of models, or raise and change nothing. Return those that are new.

        A worker is `rejoining` if it replaces one that died. The others have been serving, so it
        must not be stopped by a label or by a broken version that they have lived with.
        """
        if not rejoining:
            self.check(configs)
        added = []
        for config in configs:
            if config.name not in self.models:
                self.models[config.name] = Model(config.name, self._loader)
            model = self.models[config.name]
            if model.config is None:
                model.falls_back = rejoining
                added.append(model)
            model.configure(config)
        for name in self.models.keys() - {config.name for config in configs}:
            self.models[name].configure(None)
        return added

    async def reload(self, configs: Sequence[ModelConfig]) -> None:
        """Replace the list of models, and wait until the new ones are available."""
        await _wait_for_all(self.apply(configs))

    async def wait_until_available(self, *, retries: bool) -> None:
        """Wait for every model on the list, which the config file may change meanwhile."""
        while True:
            listed = [model for model in self.models.values() if model.config]
            try:
                return await _wait_for_all(listed, retries=retries)
            except StatusError:
                if all(model.config for model in listed):
                    raise

    def check(self, configs: Sequence[ModelConfig]) -> None:
        """Refuse a list of models that would point a label at a version that cannot answer."""
        for config in configs:
            self._check_labels(config)

    def _check_labels(self, config: ModelConfig) -> None:
        model = self.models.get(config.name)
        current = model.config.labels if model and model.config else {}
        lenient = self.settings.allow_version_labels_for_unavailable_models
        for label, number in config.labels.items():
            moves = current.get(label, number) != number
            if (model is None or number not in model.available()) and (moves or not lenient):
                hint = "" if moves else "; --allow_version_labels_for_unavailable_models allows it"
                raise StatusError(
                    Code.FAILED_PRECONDITION,
                    f"the label {label!r} of {config.name!r} names version {number}, "
                    f"which is not available{hint}",
                )

    async def follow_config_file(self) -> None:
        """Apply the config file again and again, since a label may be waiting for its version."""
        complaint = ""
        while True:
            await asyncio.sleep(self.settings.model_config_file_poll_wait_seconds)
            try:
                self.apply(
                    await asyncio.to_thread(read_model_configs, self.settings.model_config_file)
                )
                complaint = ""
            except (ProgramError, StatusError) as error:
                if str(error) != complaint:
                    complaint = str(error)
                    log.error("keeping the models as they are: %s", complaint)

    def snapshot(self) -> metrics.Snapshot:
        snapshot = self.metrics.snapshot()
        for model in self.models.values():
            for version in model.versions():
                servable = version.servable
                for gauge, value in (
                    (metrics.AVAILABLE, int(version.number in model.available())),
                    (metrics.IN_FLIGHT, servable.users if servable else 0),
                    (metrics.QUEUED, servable.queued() if servable else 0),
                ):
                    snapshot.setdefault(gauge.name, {})[model.name, str(version.number)] = [value]
        return snapshot

    async def close(self, seconds: float) -> None:
        self.is_open = False
        await asyncio.gather(*(model.close(seconds) for model in self.models.values()))


async def _wait_for_all(models: Sequence[Model], *, retries: bool = True) -> None:
    """Wait until each model is available, or raise the failure of the first that cannot be."""
    waits = [asyncio.create_task(model.wait_until_available(retries=retries)) for model in models]
    try:
        await asyncio.gather(*waits)
    finally:
        for wait in waits:
            wait.cancel()
