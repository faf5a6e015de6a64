"""Puts the launchers of one loop together, one for each route that a step can take."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from asyncrt.compiler.plan import Placement, Route, Step, interned_route
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.launch.attempts import Attempts, Hedged, TimedTask, Timeouts
from asyncrt.runtime.launch.base import InnerLauncher, Launch
from asyncrt.runtime.launch.batching import Batched, Batchers
from asyncrt.runtime.launch.limits import Limited, Slots
from asyncrt.runtime.launch.on_loop import Deferrals, InTurn, LoopLaunch
from asyncrt.runtime.launch.pools import Pool
from asyncrt.runtime.launch.threads import ThreadLaunch
from asyncrt.runtime.launch.timers import Timers
from asyncrt.values.errors import KernelError


class Pools(NamedTuple):
    compute: Pool
    blocking: Pool
    timers: Timers


def unknown_device(name: str, devices: Mapping[str, object]) -> str:
    known = ", ".join(map(repr, devices)) or "none"
    return f"unknown device {name!r}; Runtime(devices=...) or --device gave: {known}"


def launch_on_device(
    devices: Mapping[str, InnerLauncher], owner: Owner, step: Step, operands: list[Any]
) -> Launch:
    device: InnerLauncher | None = step.shipping.device or devices.get(step.device)
    if device is not None:
        return device(owner, step, operands)
    launch = Launch(owner, step)
    error = KernelError(unknown_device(step.device, devices), "NotFound")
    launch.refuse(error)
    return launch


def launchers(
    pools: Pools | None,
    on_device: InnerLauncher,
    slots: dict[object, Slots],
    batchers: Batchers,
    timeouts: Timeouts,
    turns: Deferrals,
) -> Mapping[Route, InnerLauncher]:
    """With no pools, everything runs on the loop in turn, and no adaptive step is launched."""
    places: dict[Placement, InnerLauncher] = {
        Placement.INLINE: LoopLaunch,
        Placement.THREAD: LoopLaunch,
        Placement.BLOCKING: LoopLaunch,
        Placement.TASK: Launch,
        Placement.DEVICE: on_device,
    }
    if pools is not None:
        places[Placement.ADAPTIVE] = places[Placement.THREAD] = partial(ThreadLaunch, pools.compute)
        places[Placement.BLOCKING] = partial(ThreadLaunch, pools.blocking)
    found: dict[Route, InnerLauncher] = {}
    for placement, *options in itertools.product(places, *[(False, True)] * 5):
        route = interned_route(*options, placement)
        launcher = places[route.placement]
        if route.limited:
            launcher = partial(Limited, slots, launcher)
        if route.batched:
            launcher = partial(Batched, batchers, launcher)
        if route.hedged:
            launcher = partial(Hedged, timeouts, launcher)
        if route.timed and not route.retried and launcher is Launch:
            launcher = partial(TimedTask, timeouts)
        elif route.timed or route.retried:
            launcher = partial(Attempts, timeouts, launcher)
        # A device keeps an order of its own, and may give a frame its results in advance.
        in_turn = pools is None and route.placement is not Placement.DEVICE
        found[route] = partial(InTurn, turns, launcher) if in_turn else launcher
    return found
