"""How a kernel declares its custom form in MLIR text."""

from collections.abc import Callable
from typing import Any, TypeAlias

# An assembly format in MLIR's notation, or a function that drives the parser.
Syntax: TypeAlias = str | Callable[[Any], None]
