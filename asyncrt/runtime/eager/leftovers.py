"""What submitted calls leave for the end of their request: errors, and open streams."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Request


class Leftovers:
    __slots__ = ("_request", "streams", "unheard")

    def __init__(self, request: Request) -> None:
        self._request = request
        self.unheard: dict[Failure, None] = {}  # the errors that nobody has awaited, oldest first
        self.streams: dict[Callable[[], None], None] = {}  # a way to close each

    @classmethod
    def of(cls, request: Request) -> Leftovers:
        if request.submitted is None:
            request.submitted = cls(request)
        return cast(Leftovers, request.submitted)

    def wind_up(self) -> None:
        """Nobody is left to read the streams, or to await the errors."""
        request = self._request
        if self.streams:
            streams, self.streams = self.streams, {}
            for close in streams:
                close()
            return
        request.submitted = None
        first = next((failure for failure in self.unheard if not failure.received), None)
        self.unheard.clear()
        if first is not None and request.error is None:
            request.stop(first)
