"""The models and their routes, without any port. `ModelServer` and the command both run one."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from asyncrt.formats.files import StrPath
from asyncrt.formats.tensorflow.messages import blaming
from asyncrt.serve.apis.call import Call
from asyncrt.serve.apis.routes import Routes
from asyncrt.serve.models.config import ModelConfig, local_path, read_model_configs
from asyncrt.serve.models.manager import Manager
from asyncrt.serve.models.storage import find_versions, saved_model_file
from asyncrt.serve.offload import Offloader
from asyncrt.serve.settings import Settings
from asyncrt.serve.status import StatusError
from asyncrt.values.errors import ProgramError

Paths: TypeAlias = StrPath | Mapping[str, StrPath] | None


class Service:
    """Making one reads and checks the configuration, and `open` loads the models."""

    def __init__(self, paths: Paths, settings: Settings) -> None:
        self.manager = Manager(settings)
        self.offloader = Offloader()
        self.routes = Routes(self.manager, self.offloader)
        self.configs = _first_configs(paths, settings)
        # TensorFlow Serving's settings wait for a model to arrive. A path is meant to be there.
        self._is_patient = paths is None
        self._polling: asyncio.Task[None] | None = None

    def call(self, api: str, protocol: str) -> Call:
        return Call(self.manager, self.offloader, api, protocol)

    async def open(
        self, configs: Sequence[ModelConfig] | None = None, *, rejoining: bool = False
    ) -> None:
        """Return once every model is available. A worker passes its supervisor's list."""
        manager, settings = self.manager, self.manager.settings
        try:
            manager.apply(self.configs if configs is None else configs, rejoining=rejoining)
            if settings.model_config_file and settings.model_config_file_poll_wait_seconds > 0:
                self._polling = asyncio.create_task(manager.follow_config_file())
            await manager.wait_until_available(retries=self._is_patient)
        except BaseException as error:
            await self.close(0)
            if isinstance(error, StatusError):
                raise ProgramError(error.message) from None
            raise
        manager.open()

    async def close(self, seconds: float) -> None:
        if self._polling is not None:
            self._polling.cancel()
        try:
            await self.manager.close(seconds)
        finally:
            self.offloader.close()


def _first_configs(paths: Paths, settings: Settings) -> list[ModelConfig]:
    if paths is not None and (settings.model_config_file or settings.model_base_path):
        raise ValueError("give a path, model_base_path or model_config_file, but only one")
    if isinstance(paths, Mapping):
        return [_existing(path, name) for name, path in paths.items()]
    if paths is not None:
        return [_existing(paths, settings.model_name)]
    if settings.model_config_file:
        return read_model_configs(settings.model_config_file)
    if not settings.model_base_path:
        raise ValueError("there is nothing to serve: give a model's path, or a model_config_file")
    base_path = local_path(settings.model_base_path).absolute()
    return [ModelConfig(settings.model_name or "default", base_path)]


def _existing(given: StrPath, name: str) -> ModelConfig:
    path = Path(os.path.abspath(local_path(os.fspath(given))))
    with blaming(Path(given)):
        if path.is_file() and saved_model_file(path):
            path = path.parent
        if not find_versions(path):
            raise ProgramError(
                "the folder is not a SavedModel, and has no versions: folders named by numbers"
            )
    name = name or (path.stem if path.is_file() else path.name)
    return ModelConfig(name.encode("utf-8", "replace").decode(), path)
