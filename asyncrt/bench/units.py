"""Durations, rates and counts, to and from text, as wrk, vegeta, hey and k6 spell them."""

import math
import re

_SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in (
        (1e-9, "ns"),
        (1e-6, "us µs μs"),
        (1e-3, "ms msec"),
        (1.0, "s sec secs second seconds"),
        (60.0, "m min mins minute minutes"),
        (3600.0, "h hr hour hours"),
    )
    for spelling in spellings.split()
}
_MULTIPLES = {"": 1, "k": 1_000, "K": 1_000, "M": 1_000_000}
DECIMAL = r"(?:\d+(?:\.\d*)?|\.\d+)"
_PART = re.compile(rf"\+?((?>{DECIMAL}(?:e[-+]?\d+)?))\s*([^\W\d]*)\s*")
_DURATION = re.compile(rf"(?:{_PART.pattern})++")
_PER_SECOND = re.compile(r"(?:[rq]ps|hz|req(?:uest)?s?)$", re.IGNORECASE)


def parse_duration(text: str, default_unit: str = "") -> float:
    """Read a time such as `5ms` or `1m30s` as seconds."""
    plain = text.strip().lower()
    parts = _PART.findall(plain) if _DURATION.fullmatch(plain) else []
    if len(parts) == 1:
        parts = [(parts[0][0], parts[0][1] or default_unit)]
    if not parts or any(unit not in _SECONDS_IN for _, unit in parts):
        raise ValueError(f"{text!r} is not a time such as 250us, 5ms, 1.5s or 1m30s")
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)


def parse_rate(text: str) -> float:
    """Read a rate such as `50`, `2k`, `50/s`, `50rps`, `3000/min` or `5/100ms`, a second."""
    count, slash, period = (part.strip() for part in text.partition("/"))
    try:
        amount = _amount(_PER_SECOND.sub("", count))
        if not slash:
            return amount
        return amount / parse_duration(f"1{period}" if period.isalpha() else period)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is not a number or a rate such as 50/s, 2k or 600/m") from None


def parse_count(text: str) -> int:
    """Read a whole number such as `500` or `10k`."""
    try:
        if (amount := round(_amount(text), 6)).is_integer():
            return int(amount)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a whole number")


def _amount(text: str) -> float:
    text = text.strip()
    suffix = text[-1:] if text[-1:] in _MULTIPLES else ""
    return float(text.removesuffix(suffix)) * _MULTIPLES[suffix]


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
