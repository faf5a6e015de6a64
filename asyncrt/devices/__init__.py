"""Other engines that run kernels: any `concurrent.futures.Executor`, a Dask cluster, and BLAS.

They plug into the runtime, which does not import them. To the runtime, a device is a launcher. This
module and `blas` are all that a program without devices imports.
"""

import sys
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from asyncrt.compiler.placement import is_local
from asyncrt.devices.blas import Blas
from asyncrt.registry.threads import BUDGET
from asyncrt.runtime.launch.base import InnerLauncher

BUDGET.engines.append(Blas())


def open_devices(targets: Mapping[str, Any]) -> dict[str, InnerLauncher]:
    return {name: _open(name, target) for name, target in targets.items()}


def _open(name: str, target: Any) -> InnerLauncher:
    if not isinstance(name, str) or is_local(name):
        raise ValueError(f"a device needs a name that does not mean the local CPU, not {name!r}")
    if sys.modules.get("distributed"):  # Otherwise the target cannot be one of its objects.
        from asyncrt.devices.cluster import cluster_launcher

        if (launcher := cluster_launcher(name, target)) is not None:
            return launcher
    if not isinstance(target, Executor):
        raise TypeError(
            f"the device {name!r} must be a concurrent.futures.Executor or a distributed.Client, "
            f"not {type(target).__name__}"
        )
    from asyncrt.devices.executor import executor_launcher

    return executor_launcher(target)
