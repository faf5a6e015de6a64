"""What one body has submitted. A function is a body, and so is each attempt of a kernel."""

from __future__ import annotations

import asyncio
import weakref
from collections import OrderedDict
from typing import Any

from asyncrt.runtime.core.request import CURRENT, Request
from asyncrt.runtime.core.scheduler import Scheduler
from asyncrt.runtime.eager.leftovers import Leftovers
from asyncrt.runtime.launch.base import ATTEMPT

Effects = OrderedDict[Any, None]  # the submissions that have not ended, of which the first may run
STOPS = (asyncio.CancelledError, GeneratorExit)  # what code sees when it is stopped from outside

_OUTSIDE: weakref.WeakKeyDictionary[object, Effects] = weakref.WeakKeyDictionary()


class Scope:
    """That of a kernel's attempt. It is made when the attempt first submits something."""

    __slots__ = ("_request", "effects", "pending")

    def __init__(self, request: Request) -> None:
        self._request = request
        self.effects = Effects()
        self.pending: dict[Any, None] = {}

    def fail(self, error: BaseException) -> None:
        """Withdraw what the attempt has left, since a retry or a fallback may take its place."""
        for submission in reversed(list(self.pending)):
            submission.scope = None
            submission.forgiven = True
            if not submission.is_clean_up(error):
                submission.withdraw(spare_effect=not isinstance(error, STOPS))
        self.pending.clear()
        if self._request.submitted is not None:
            Leftovers.of(self._request).forgive(self)


def scope_here() -> Scope | None:
    """Return the scope of the kernel that is running, or None in a function's own body."""
    attempt, request = ATTEMPT.get(None), CURRENT.get(None)
    if attempt is None or request is None or attempt.request is not request:
        return None
    if not hasattr(attempt, "scope"):
        attempt.scope = Scope(request)
    scope: Scope = attempt.scope
    return scope


def effects_here(scheduler: Scheduler) -> Effects:
    """Return the effects of a function's body. Outside any request, a task is a body."""
    request = CURRENT.get(None)
    if request is not None and request.scheduler is scheduler:
        return Leftovers.of(request).effects
    return _OUTSIDE.setdefault(asyncio.current_task() or scheduler, Effects())
