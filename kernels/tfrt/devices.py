"""TFRT's device handles. Its executor has one device, the host."""

from asyncrt.registry import PLAIN, declare
from asyncrt_kernels.support import failure

_HOST = "CPU:0"


@declare(
    "tfrt.get_device",
    "(!tfrt.chain) -> (!tfrt.device)",
    attributes={"device_name": "string"},
    syntax=PLAIN,
)
def get_device(*, device_name: str) -> str:
    """Give the device of that name, which must be `CPU:0`."""
    if device_name != _HOST:
        raise failure(f"cannot find device {device_name}")
    return device_name
