"""Runs a tensor region: as machine code on the loop or on a worker, or else as a call of its body.

Machine code has no effects and never raises. Wherever it gives no answer, the body runs on the same
operands, so a region's errors are exactly those of its ops.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.regions.keys import key_of
from asyncrt.compiler.regions.region import Region
from asyncrt.runtime.core.calls import Caller, StepSink
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Timing

if TYPE_CHECKING:
    from asyncrt.compiler.regions.version import Version


class Recorder(Caller, Protocol):
    def record(self, step: Step, outcome: Any, timing: Timing) -> None: ...


class RegionCall:
    """While its code runs on a worker, it owns that launch and is an activity of its request."""

    __slots__ = (
        "_again",
        "_board",
        "_frame",
        "_operands",
        "_region",
        "_step",
        "context",
        "request",
    )

    def __init__(self, frame: Recorder, step: Step, operands: list[Any]) -> None:
        self.request = frame.request
        self.context = frame.request.context
        self._frame = frame
        self._step = step
        self._region: Region = step.region
        self._operands = operands

    def start(self, may_wait: bool = True, _: object = None) -> None:
        region, operands = self._region, self._operands
        if Failure in map(type, operands):  # It must fail only the results that depend on it.
            self._call(region.body)
            return
        key = key_of(operands)
        if (version := region.version(key, operands)) is not None:
            self._run(version)
        elif may_wait and (compiled := region.consider(key, operands)) is not None:
            self.request.watch(compiled, self.start, False)
        else:
            self._call(region.fallback(key))

    def _run(self, version: Version) -> None:
        region, now = self._region, self.request.scheduler.now
        if version.fits(region.limit):
            started = now()
            if results := region.call(version, self._operands):
                self._finish(results, (started, now(), ""))
                return
            if version.fits(region.limit):
                self._bail_out()
                return
        if version.executable.burns_fuel and not region.policy.threads:
            self._bail_out()  # On the loop, only the body's loops can be cancelled.
            return
        self.request.add(self)
        self._launch(version, region.kernel, region.policy.threads)

    def _launch(self, version: Version, kernel: Step, threads: int) -> None:
        self._board = version.new_board()
        # If a loop runs out of time on a worker, it starts again where it holds up nobody.
        self._again = version if threads and version.executable.burns_fuel else None
        self.request.launch(self, kernel, [version, self._operands, self._board, threads])

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        self.request.push((self._after_worker, box.pop(), launch.timing()))
        self.request.settle(launch)

    def _after_worker(self, outcome: Any, timing: Timing) -> None:
        if outcome is None and self._again is not None:
            self._launch(self._again, self._region.long_kernel, 0)
            return
        if type(outcome) is tuple:
            self._region.policy.calls[0] += 1
            self._finish(outcome, timing)
        elif type(outcome) is Failure:  # There was no memory, or no thread.
            self._frame.finish(self._step, outcome)
        else:
            self._bail_out()
        self.request.settle(self)

    def abandon(self, spare_effects: bool) -> bool:
        self._board.stop()
        return False

    def _finish(self, results: tuple[Any, ...], timing: Timing) -> None:
        self._frame.record(self._region.kernel, results, timing)
        self._frame.finish(self._step, results[0] if len(results) == 1 else results)

    def _bail_out(self) -> None:
        self._region.bailed_out(self._operands)
        self._call(self._region.body)

    def _call(self, plan: Plan) -> None:
        self._frame.call(plan, self._operands, _TimedSink(self._frame, self._step))
        self._frame.count_ended()


class _TimedSink(StepSink):
    __slots__ = ("_region", "_started")

    def __init__(self, frame: Caller, step: Step) -> None:
        super().__init__(frame, step)
        self._region: Region = step.region
        self._started = frame.request.scheduler.now()

    def close(self) -> None:
        self._region.earn(self._frame.request.scheduler.now() - self._started)
        super().close()
