"""Limits on input. Each is far above real use, and an environment variable adjusts it."""

import os
from typing import NamedTuple

from asyncrt.values.errors import ProgramError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        if not text.isdecimal():
            raise ProgramError(f"{self.variable} must be a whole number, not {text!r}")
        return int(text)

    def refusal(self, what: str) -> str:
        return f"{what} is over the limit of {self.value:,} {self.unit} ({self.variable} sets it)"

    def check(self, amount: int, what: str) -> None:
        """Refuse `amount` if it is over the limit. Call this before allocating for it."""
        if amount > self.value:
            raise ProgramError(self.refusal(what))


FILE_SIZE = Limit("ASYNCRT_MAX_FILE_BYTES", 4 << 30, "bytes")
CONSTANT_SIZE = Limit("ASYNCRT_MAX_CONSTANT_BYTES", 2 << 30, "bytes")
NESTING = Limit("ASYNCRT_MAX_NESTING", 100, "levels")
CALL_DEPTH = Limit("ASYNCRT_MAX_CALL_DEPTH", 100_000, "calls")
MODEL_SIZE = Limit("ASYNCRT_MAX_MODEL_TENSORS", 2_000_000, "tensors")
REQUEST_SIZE = Limit("ASYNCRT_MAX_REQUEST_BYTES", 256 << 20, "bytes")
INFLATED_SIZE = Limit("ASYNCRT_MAX_INFLATED_BYTES", 100 << 20, "bytes")
CLIENT_SILENCE = Limit("ASYNCRT_MAX_CLIENT_SECONDS", 20, "seconds")
MAX_RANK = 64  # NumPy's, so nothing adjusts it
