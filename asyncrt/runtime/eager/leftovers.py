"""What submitted calls leave for the end of their request: errors, and work that nobody needs."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, cast

from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Request


class Leftovers:
    __slots__ = ("_request", "effects", "unheard", "unneeded")

    def __init__(self, request: Request) -> None:
        self._request = request
        self.effects = OrderedDict[Any, None]()  # those of its function's body
        # The errors that nobody has awaited, oldest first, each with the scope that it came from.
        self.unheard: dict[Failure, object] = {}
        # A way to end each open stream, and each call that only a withdrawn one was waiting for.
        self.unneeded: dict[Callable[[], None], None] = {}

    @classmethod
    def of(cls, request: Request) -> Leftovers:
        if request.submitted is None:
            request.submitted = cls(request)
        return cast(Leftovers, request.submitted)

    def forgive(self, scope: object) -> None:
        """Let no error from `scope` fail the request. One that stays unheard is logged."""
        self.unheard = {error: its for error, its in self.unheard.items() if its is not scope}

    def wind_up(self) -> None:
        """Nobody is left to read the streams, or to await the errors."""
        request = self._request
        request.while_held(self._end_unneeded)
        if request.pending_count:
            return
        request.submitted = None
        first = next((failure for failure in self.unheard if not failure.received), None)
        self.unheard.clear()
        if first is not None and request.error is None:
            request.stop(first)

    def _end_unneeded(self) -> None:
        while self.unneeded:
            self.unneeded.popitem()[0]()
