"""Keeps the effects that one body submits in order.

A body finds its queue in its context. A kernel is a body of its own, so it never inherits one: an
effect that submitted another into the queue that it was at the head of would wait for ever.
"""

from __future__ import annotations

from collections import OrderedDict
from contextvars import ContextVar
from typing import Any

from asyncrt.runtime.core.request import CURRENT, Request
from asyncrt.runtime.core.scheduler import Scheduler

EFFECTS: ContextVar[Effects | None] = ContextVar("asyncrt.effects")


class Effects(OrderedDict[Any, None]):
    """The submissions that have not ended. Only the first may run."""

    __slots__ = ("outer", "request", "scheduler")
    outer: Effects | None  # that of the calling function, whose body shares the context
    request: Request | None
    scheduler: Scheduler


def effects_of_this_body(scheduler: Scheduler) -> Effects:
    request, effects = CURRENT.get(None), EFFECTS.get(None)
    while effects is not None and effects.request not in (request, None) and _is_over(effects):
        effects = effects.outer
    if effects is None or effects.request is not request or effects.scheduler is not scheduler:
        outer, effects = effects, Effects()
        effects.request, effects.scheduler = request, scheduler
        effects.outer = outer if outer is not None and outer.scheduler is scheduler else None
    EFFECTS.set(effects)
    return effects


def _is_over(effects: Effects) -> bool:
    return effects.request is not None and effects.request.ended
