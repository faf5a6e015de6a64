"""Durations and counts, to and from text."""

import math
import re

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
DECIMAL = r"(?:\d+\.?\d*|\.\d+)"
_DURATION = re.compile(rf"({DECIMAL}(?:e[-+]?\d+)?)\s*(\D*)")


def parse_duration(text: str, default_unit: str = "") -> float:
    """Read a time such as `5ms` as seconds."""
    match = _DURATION.fullmatch(text.strip().lower())
    unit = (match[2] or default_unit) if match else ""
    if match is None or unit not in _SECONDS_IN:
        raise ValueError(f"{text!r} is not a time such as 250us, 5ms or 1.5s")
    return float(match[1]) * _SECONDS_IN[unit]


def duration(seconds: float | None) -> str:
    """Show a time to three digits."""
    if seconds is None:
        return "-"
    rounded = float(f"{seconds:.3g}")
    if rounded >= 1:
        return f"{number(rounded)} s"
    if rounded >= 1e-3:
        return f"{number(rounded * 1e3)} ms"
    return f"{number(round(rounded * 1e6, 2))} µs"


def number(value: float) -> str:
    """Show a number with at least three digits, and never an exponent."""
    if value == 0:
        return "0"
    decimals = max(0, 2 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
