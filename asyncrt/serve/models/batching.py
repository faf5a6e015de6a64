"""TensorFlow Serving's batching parameters, as rules for the runtime's batcher."""

import itertools
import os
from pathlib import Path
from typing import Any

from asyncrt.formats.tensorflow.messages import blaming
from asyncrt.registry.row_batching import RowRules
from asyncrt.registry.threads import core_count
from asyncrt.serve.messages import CONFIG_SCHEMA
from asyncrt.serve.models.config import read_config
from asyncrt.serve.settings import Settings
from asyncrt.values.errors import ProgramError

_OWN_FILE = "batching_params.pbtxt"


def common_rules(settings: Settings) -> RowRules | None:
    if not settings.enable_batching:
        return None
    if settings.batching_parameters_file:
        return _read_rules(settings.batching_parameters_file)
    return _rules(CONFIG_SCHEMA.new("BatchingParameters"))


def own_rules(version: Path) -> RowRules | None:
    return _read_rules(version / _OWN_FILE) if (version / _OWN_FILE).is_file() else None


def _read_rules(path: str | os.PathLike[str]) -> RowRules:
    with blaming(Path(path)):
        return _rules(read_config(path, "BatchingParameters"))


def _rules(parameters: Any) -> RowRules:
    def number(name: str, default: int, least: int = 1) -> int:
        value: int = getattr(parameters, name).value if parameters.HasField(name) else default
        if value < least:
            raise ProgramError(f"{name} must be at least {least}, not {value}")
        return value

    max_rows = rows_per_call = number("max_batch_size", 1000)
    if parameters.enable_large_batch_splitting.value:
        rows_per_call = min(number("max_execution_batch_size", max_rows), max_rows)
    sizes = tuple(parameters.allowed_batch_sizes)
    rises = all(low < high for low, high in itertools.pairwise((0, *sizes)))
    if sizes and not (rises and sizes[-1] in (max_rows, rows_per_call)):
        raise ProgramError(f"allowed_batch_sizes must rise, and end at max_batch_size ({max_rows})")
    return RowRules(
        max_rows=max_rows,
        timeout=number("batch_timeout_micros", 0, least=0) / 1e6,
        rows_per_call=rows_per_call,
        allowed_sizes=sizes,
        fills_from_last=True,
        pads_lengths=parameters.pad_variable_length_inputs,
        max_running=number("num_batch_threads", core_count()),
        max_waiting_rows=number("max_enqueued_batches", 10) * rows_per_call,
    )
