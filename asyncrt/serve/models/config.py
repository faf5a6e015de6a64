"""TensorFlow Serving's configuration files: the list of models, and the batching parameters."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asyncrt.formats.tensorflow.messages import blaming, read_file
from asyncrt.serve.messages import CONFIG_SCHEMA
from asyncrt.values.errors import ProgramError

_TENSORFLOW = 1  # in the enum ModelType


@dataclass(frozen=True)
class Policy:
    """Which versions to serve: those in `specific` if it is set, and of those the `latest`."""

    latest: int | None = 1  # None is all of them
    specific: frozenset[int] | None = None

    def choose(self, found: Collection[int]) -> list[int]:
        allowed = (n for n in found if self.specific is None or n in self.specific)
        return sorted(allowed, reverse=True)[: self.latest]


@dataclass(frozen=True)
class ModelConfig:
    name: str
    base_path: Path
    policy: Policy = Policy()
    labels: Mapping[str, int] = field(default_factory=dict)


def read_config(path: str | os.PathLike[str], message: str) -> Any:
    """Read a configuration file. A misspelt field is refused, since it would do nothing."""
    data = read_file(Path(path))
    with blaming(Path(path)):
        return CONFIG_SCHEMA.parse_text(message, data.decode("utf-8-sig", "replace"), strict=True)


def read_model_configs(path: str) -> list[ModelConfig]:
    with blaming(Path(path)):
        return model_configs(read_config(path, "ModelServerConfig"))


def model_configs(message: Any) -> list[ModelConfig]:
    """Check a ModelServerConfig, and return its models."""
    if message.HasField("custom_model_config"):
        raise ProgramError("custom_model_config is not supported: use model_config_list")
    if not message.HasField("model_config_list"):
        raise ProgramError("the config has no model_config_list")
    configs: dict[str, ModelConfig] = {}
    for entry in message.model_config_list.config:
        if not entry.name:
            raise ProgramError("a model has no name")
        if entry.name in configs:
            raise ProgramError(f"two models are named {entry.name!r}")
        try:
            configs[entry.name] = _model_config(entry)
        except ProgramError as error:
            raise ProgramError(f"model {entry.name!r}: {error.message}") from None
    return list(configs.values())


def _model_config(entry: Any) -> ModelConfig:
    if bool(entry.model_platform) == bool(entry.model_type):
        raise ProgramError('it needs model_platform: "tensorflow", or the old model_type, not both')
    if entry.model_platform != "tensorflow" and entry.model_type != _TENSORFLOW:
        raise ProgramError(f"the platform {entry.model_platform or 'OTHER'!r} is not supported")
    if entry.logging_config.sampling_config.sampling_rate > 0:
        raise ProgramError("logging_config is not supported: requests are never logged")
    base_path = local_path(entry.base_path)
    if not base_path.is_absolute():
        raise ProgramError(f"base_path must be absolute, not {entry.base_path!r}")
    policy = entry.model_version_policy
    match policy.WhichOneof("policy_choice"):
        case "all":
            chosen = Policy(None)
        case "specific":
            chosen = Policy(None, frozenset(policy.specific.versions))
        case _:
            chosen = Policy(policy.latest.num_versions or 1)
    return ModelConfig(entry.name, base_path, chosen, dict(entry.version_labels))


def local_path(text: str) -> Path:
    """Return the path that `text` names, unless it is the URI of remote storage."""
    scheme = re.match(r"([A-Za-z][\w+.-]*)://", text)
    if scheme and scheme[1].lower() != "file":
        raise ProgramError(
            f"{scheme[0]} paths are not supported: copy or mount {text} on the local file system"
        )
    if "\0" in text:
        raise ProgramError(f"{text!r} is not a path")
    return Path(text[scheme.end() :] if scheme else text)
