"""Makes a version ready to serve, and frees it afterwards, without holding up the loop."""

import asyncio
import ctypes
import dataclasses
import functools
import gc
import platform
from pathlib import Path

from asyncrt.serve import metrics
from asyncrt.serve.background import in_background
from asyncrt.serve.models.batching import common_rules, own_rules
from asyncrt.serve.models.reading import Contents, is_large_saved_model, read_version
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.warm_up import warm_up
from asyncrt.serve.offload import in_new_process
from asyncrt.serve.settings import Settings


class Loader:
    def __init__(self, settings: Settings, counts: metrics.Metrics) -> None:
        self.settings = settings
        self.metrics = counts
        self.is_serving = False  # whether a load can now hold up requests
        self._common_rules = common_rules(settings)
        # Threads that read models would only take turns at the GIL, and take more from the loop.
        self._reading = asyncio.Lock()

    async def load(self, model: str, number: int, path: Path) -> Servable:
        async with self._reading:
            contents = await self._read(path)
            servable = await in_background(self._link, model, number, path, contents)
        try:
            await servable.prepare()
            if self.settings.enable_model_warmup:
                # 0 is TensorFlow Serving's default, and means once.
                iterations = self.settings.num_request_iterations_for_warmup or 1
                await warm_up(servable, iterations, self.metrics)
        except BaseException:
            await servable.close()
            raise
        return servable

    async def _read(self, path: Path) -> Contents:
        """Parsing, checksumming or copying a large tensor holds the GIL until it is done.

        So another process reads a large SavedModel, once there are requests to hold up. It cannot
        read an MLIR program, whose syntax depends on the kernels that this process has declared.
        """
        if self.is_serving and await in_background(is_large_saved_model, path):
            return await in_new_process(read_version, path, self.settings)
        return await in_background(read_version, path, self.settings)

    def _link(self, model: str, number: int, path: Path, contents: Contents) -> Servable:
        rules = self._common_rules
        if rules and self.settings.enable_per_model_batching_parameters:
            rules = own_rules(path)
        if rules:
            count = functools.partial(_count_batch, self.metrics, (model, str(number)))
            rules = dataclasses.replace(rules, on_batch=count)
        return Servable(model, number, path, contents, self.settings, rules)


async def free(last_reference: list[Servable]) -> None:
    """Drop a closed version, and give its memory back. That takes too long for the loop."""
    remains = last_reference[0].remains()
    await in_background(last_reference.clear)
    # A collection holds up every request, so it is only for a version that reference cycles keep
    # alive. An idle server might never collect those by itself.
    if remains:
        gc.collect()
    await in_background(_trim_heap)


def _trim_heap() -> None:
    """glibc keeps freed memory in a heap for each thread, and the next load may use another."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _count_batch(
    counts: metrics.Metrics, labels: metrics.Labels, rows: int, waits: list[float]
) -> None:
    counts.observe(metrics.BATCH_ROWS, labels, rows)
    for wait in waits:
        counts.observe(metrics.BATCH_WAIT, labels, wait)
