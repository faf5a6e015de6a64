"""Names a user's inline kernel, once, when it holds the loop far longer than its cost says."""

import logging
from typing import Protocol

_log = logging.getLogger("asyncrt")
_BEYOND_DOUBT = 3  # allowances


def allowance(cost: int) -> float:
    """The seconds past which work of this cost has far overrun, allowing for a busy machine."""
    return 0.015 + 10 * cost * 1e-6


class Watched(Protocol):
    label: str
    cost: int | None

    @property
    def location(self) -> str | None: ...


class OverrunWatch:
    """Shared by all the ops of one kernel in one loaded program."""

    __slots__ = ("_trusted", "_warned")

    def __init__(self) -> None:
        self._warned = False
        self._trusted: bool | None = None  # None until it has run; False once it has overrun

    def check(self, step: Watched, seconds: float) -> None:
        allowed = allowance(step.cost or 0)
        if seconds <= allowed:
            self._trusted = self._trusted is not False
        elif self._trusted and seconds < _BEYOND_DOUBT * allowed:
            self._trusted = False  # A collection or another process may have taken the time.
        elif not self._warned:
            self._warned = True
            _log.warning(
                "kernel %r at %s has cost %s but held the event loop for %.0f ms; "
                "give it a higher cost, or none, to run it on a thread",
                step.label,
                step.location,
                step.cost,
                seconds * 1e3,
            )
