"""The facts about a machine that a result depends on. Nothing here identifies its owner."""

import asyncio
import os
import platform
from importlib.metadata import version
from typing import Any


def describe_machine() -> dict[str, Any]:
    """Describe this process, whose loop must be running."""
    return {
        "platform": platform.platform(),
        "architecture": platform.machine(),
        "cpus": os.cpu_count(),
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "loop": type(asyncio.get_running_loop()).__module__.partition(".")[0],
        "asyncrt": version("asyncrt"),
        "numpy": version("numpy"),
    }
