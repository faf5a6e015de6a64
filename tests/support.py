"""What tests in every folder share: where things are, and the two event loops."""

import asyncio
import importlib.util
from pathlib import Path

import pytest
import uvloop

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no reference data in ../shared")
CAN_SERVE = all(map(importlib.util.find_spec, ["grpc_health", "httptools", "orjson"]))

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}
