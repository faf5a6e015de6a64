"""Real engines, and a way to watch and hold kernels in other processes."""

import asyncio
import collections
import contextlib
import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

import asyncrt
from tests.devices.remote import PATIENCE


class Gates:
    """The other end of `remote.report`."""

    def __init__(self):
        self.port = None
        self.ran = []
        self._arrivals = collections.defaultdict(asyncio.Queue)
        self._held = collections.defaultdict(list)

    async def _connected(self, reader, writer):
        tag, process = (await reader.readline()).decode().split()
        self.ran.append(tag)
        self._held[tag].append(writer)
        self._arrivals[tag].put_nowait(int(process))

    async def started(self, tag):
        """Wait for one more start of `tag`, and return its process."""
        return await asyncio.wait_for(self._arrivals[tag].get(), PATIENCE)

    def release(self, tag, *, fail=False):
        for writer in self._held.pop(tag):
            if fail:
                writer.write(b"!")
            writer.close()

    async def let_through(self, tag, *, fail=False):
        process = await self.started(tag)
        self.release(tag, fail=fail)
        return process

    def release_all(self):
        for tag in list(self._held):
            self.release(tag)


def new_pool(workers=2):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


@contextlib.contextmanager
def new_cluster(workers=2, **options):
    distributed = pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    settings = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
    ):
        yield cluster


def connect(cluster, **options):
    import distributed

    return distributed.Client(cluster.scheduler_address, set_as_default=False, **options)


def on(engine, python, **options):
    """Trace `python`, and bind it to a runtime whose device "far" is `engine`."""
    return asyncrt.Runtime(devices={"far": engine}, **options).load(asyncrt.function(python))


def start(coroutine):
    return asyncio.ensure_future(asyncio.wait_for(coroutine, PATIENCE))


def origins(error):
    """Return the kernels that its notes name. From Python 3.14, pickle adds notes of its own."""
    return [note.split("'")[1] for note in error.__notes__ if not note.startswith("when ")]
