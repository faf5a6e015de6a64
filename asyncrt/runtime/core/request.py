"""One call of a function, from admission to its end.

A request is a stack of ready *work* and a set of pending *activities*: launches, running loops and
waits for outside values. Work items push more work and never call each other, so no graph size or
call depth touches Python's stack. The request ends when both are empty. Stopping it early drops the
stack and abandons the activities, which is all that holds its frames.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import Context, ContextVar
from typing import Any, Literal, Protocol

from asyncrt.compiler.plan import Route, Segment, Step
from asyncrt.registry import Callee
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.scheduler import Scheduler
from asyncrt.runtime.core.terms import TERMS
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.errors import Cancelled

Work = tuple[Callable[[Any, Any], None], Any, Any]  # a function and its two arguments
Measure = Literal["wait", "batch", "shed", "hedge", "recovery"]

# In the context of a request's kernels. It tells a call that one of them makes from any other.
CURRENT: ContextVar[Request] = ContextVar("asyncrt.request")
_NO_CONTEXT = Context()


class Activity(Protocol):
    def abandon(self, spare_effects: bool) -> bool:
        """Stop as soon as can be. Return whether the request must still wait for `settle`."""


class Member(Protocol):
    """Something that belongs to a request, and has the context that its kernels run in."""

    @property
    def request(self) -> Request: ...

    @property
    def context(self) -> Context: ...


class Owner(Member, Protocol):
    """Whoever waits for a launch: a frame, a submission, a batch, or a launch with an option."""

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        """Take the outcome out of `box`: what the kernel returned, or its `Failure`."""


Launcher = Callable[[Owner, Step, list[Any]], Activity]


class Sink(Protocol):
    """Where the results of a called function go. Its methods must not run kernels or callbacks."""

    def deliver(self, index: int, value: Any) -> None: ...

    def close(self) -> None:
        """Hear that every step of the call has ended, and of the calls that it made."""

    def spread(self, indices: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        """Return the next sink out, and its results that errors in these are sure to reach."""


class Submitted(Protocol):
    """What plain code has submitted to a request, and left behind."""

    def wind_up(self) -> None:
        """Hear that the request has nothing else left. It may add activities, or stop it."""


class Segmented(Protocol):
    """A frame that runs compiled code."""

    segments: list[Segment]

    def run_later(self, index: int) -> None: ...

    def deoptimise(self, unwound: Any, segment: Segment | None) -> None: ...


class Host(Protocol):
    """A runtime's state on one loop, as a request needs it."""

    scheduler: Scheduler
    cost_threshold: int
    max_depth: int  # of calls
    patience: float  # for how many slices in a row a loop may keep its request's other work waiting

    @property
    def launchers(self) -> Mapping[Route, Launcher]: ...

    def await_returned(self, owner: Owner, step: Step, coroutine: Any) -> Activity:
        """Launch the awaiting of a coroutine that an inline kernel has returned."""

    @property
    def defer(self) -> Callable[[Callable[[], object]], None]:
        """Takes a callback for a later turn, first in first out."""

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """Call `function` as a request of the runtime's own, which needs no admission."""

    def measure(self, what: Measure, label: str, amount: float) -> None:
        """Add to the runtime's statistics."""

    def enrol(self, request: Request) -> None:
        """Put a request of the runtime's own in flight."""

    def release(self, request: Request) -> None:
        """Note that `request` has ended."""


class Request:
    """Subclasses take the results. Everything here runs on the request's loop."""

    __slots__ = (
        *("host", "scheduler", "name", "context", "parent", "observation", "submitted", "push"),
        *("scheduled", "stopped", "cancelled", "ended", "error"),
        *("_work", "_pending", "_slices", "_mark"),
    )

    def __init__(self, host: Host, name: str, context: Context) -> None:
        self.host = host
        self.scheduler = host.scheduler
        self.name = name
        self.context = context
        parent = context.get(CURRENT)  # the request whose kernel made this call
        self.parent: Request | None = None if parent is None or parent.ended else parent
        self.observation: Any = None  # the host's own business
        self.submitted: Submitted | None = None
        self._work: list[Work] = []
        self.push = self._work.append  # From outside `advance`, follow it with `wake`.
        self._pending: dict[Any, None] = {}  # of activities
        self.scheduled = False
        self.stopped = False  # No further step starts.
        self.cancelled = False  # Nor does an effect that a failure would have spared.
        self.ended: bool = False
        self.error: BaseException | None = None
        self._slices = 0
        self._mark: object = None

    # Work.

    def wake(self) -> None:
        """Run the ready work, now or in its turn, and end if nothing is left."""
        if self.scheduled:
            return
        if not self._work or self.stopped:
            self._end_if_idle()
        elif self.scheduler.may_run():
            self.scheduler.run(self)
        else:
            self.scheduler.enqueue(self)

    def run_segment(self, frame: Segmented, segment: Segment, ended: Activity | None) -> None:
        """Run compiled code now if it may, past the work stack. Then `settle` what it followed."""
        scheduler = self.scheduler
        try:
            while True:
                outcome = None
                if segment.code is not None and not self.stopped:
                    outcome = scheduler.call(self, self.context, segment.code, (scheduler, frame))
                if type(outcome) is not int or not outcome:
                    break
                segment = frame.segments[outcome]
        except BaseException:  # Ctrl-C or `SystemExit`
            self._pending.pop(ended, None)
            self.cancel()
            raise
        if outcome is None:
            frame.run_later(segment.index)
        elif outcome:
            self.push((frame.deoptimise, outcome, segment))
            outcome = None
        self._pending.pop(ended, None)
        if self._work or not self._pending:
            self.wake()

    def advance(self) -> bool:
        work, scheduler = self._work, self.scheduler
        try:
            while work and not self.stopped:
                function, first, second = work.pop()
                function(first, second)
                if work and scheduler.now() > scheduler.deadline and not self.stopped:
                    self._slices += 1
                    return True
        except Exception as error:  # MemoryError, say: the caller must not be left waiting.
            self.stop(Failure(error))
        except BaseException:
            self.cancel()
            raise
        self._slices = 0
        if not self._pending or self.stopped:
            self._end_if_idle()
        return False

    def for_each(self, function: Callable[[Any], None], items: Iterator[Any]) -> None:
        """As work, call `function` on each item. Work that it pushes goes before the next item."""
        work, scheduler = self._work, self.scheduler
        work.append((self.for_each, function, items))
        size = len(work)
        for item in items:
            function(item)
            if len(work) != size or self.stopped or scheduler.now() > scheduler.deadline:
                return
        work.pop()

    def push_next_round(self, work: Work) -> None:
        """Add a loop's next round: last if the loop has run long, or it would starve the rest."""
        self._work.insert(len(self._work) if self._slices < self.host.patience else 0, work)

    def when_idle(self, callback: Callable[[], object], _: None = None) -> None:
        """Call `callback` once no work is ready, and never if the request is stopped first."""
        if self._work:
            self._work.insert(0, (self.when_idle, callback, None))
        else:
            callback()

    @property
    def ready_count(self) -> int:
        return len(self._work)

    @property
    def pending_count(self) -> int:
        return len(self._pending)

    # Activities.

    def launch(self, owner: Owner, step: Step, operands: list[Any]) -> Activity:
        """Start a step away from the inline work. `owner` must `settle` it when it has ended.

        The request must not have stopped.
        """
        self._pending[launch := self.host.launchers[step.route](owner, step, operands)] = None
        return launch

    def add(self, activity: Activity) -> None:
        if not self.stopped or activity.abandon(False):
            self._pending[activity] = None

    def settle(self, activity: Activity) -> None:
        """Note that `activity` is over, and run the work that has followed from it."""
        self._pending.pop(activity, None)
        if self._work or not self._pending:
            self.wake()

    def watch(self, value: AsyncValue[Any], then: Callable[[Any, Any], None], key: Any) -> None:
        """Run `then(key, value)` as work once `value` has resolved."""
        if value.done():
            self.push((then, key, value))
        elif not self.stopped:
            _Watch(self, value, (then, key, value))

    @property
    def request(self) -> Request:
        return self

    def launch_ended(self, launch: Activity, box: list[Any]) -> None:
        """A request owns the launches that it has abandoned, and drops their outcomes."""
        box.clear()
        self.settle(launch)

    # Failures.

    def blame(self, failure: Failure, step: Step) -> Failure:
        """Name `step`, which has just raised the error, as its origin. Return the failure.

        An exception may have an origin already. If that is in a call which one of this request's
        kernels made, it stays. Otherwise the same object has been raised before, by anyone.
        """
        if failure.origin is not None and self._mark not in failure.origin.callers:
            failure.origin = None
        marks, outer = [], self.parent
        while outer is not None:
            outer._mark = outer._mark or object()
            marks.append(outer._mark)
            outer = outer.parent
        return failure.blame(step, marks)

    def foresee(self, sink: Sink, indices: Sequence[int], failure: Failure) -> None:
        """Hear that `failure` is sure to reach these results of the call whose sink is `sink`."""

    def cancel(self) -> None:
        self.stop(Failure(self._why_cancelled(), received=True))

    def _why_cancelled(self) -> Exception:
        """A deadline cancels its call's task, but observers and statistics hear of a timeout."""
        terms = self.context.get(TERMS)
        return Cancelled() if terms is None or terms.error is None else terms.error

    def cancel_soon(self) -> None:
        """Start no kernel from now on, and `cancel` in the next turn.

        This is safe in a signal handler, which may have interrupted the runtime anywhere.
        """
        if not self.ended:
            self._pending[_CANCELLING] = None
            self._halt(cancelled=True)
            self.scheduler.call_soon(self.cancel)

    def stop(self, failure: Failure, *, spare_effects: bool = False) -> None:
        """Start no further kernel, and end once the tasks have."""
        if self.ended:
            return
        first = not self.stopped or (_CANCELLING in self._pending and self.error is None)
        self._halt(cancelled=not spare_effects)
        self._abandon(list(self._pending), spare_effects)
        if first:
            self.error = failure.error
            self._on_stop(failure)
        self._end_if_idle()

    def _abandon(self, activities: list[Activity], spare_effects: bool) -> None:
        def abandon_each() -> None:
            for activity in activities:
                if not activity.abandon(spare_effects):
                    self._pending.pop(activity, None)

        self.while_held(abandon_each)

    def while_held(self, action: Callable[[], None]) -> None:
        """Call `action`, which may settle activities. The request does not end in the middle."""
        self._pending[guard := _Guard(stays=True)] = None
        action()
        del self._pending[guard]

    def discard(self) -> None:
        """Let go of a request that was not admitted."""
        self._work.clear()

    def _halt(self, *, cancelled: bool) -> None:
        self.stopped = True
        self.cancelled |= cancelled
        if self.scheduler.running is self:
            self.scheduler.stopped = True

    def _end_if_idle(self) -> None:
        if self.stopped:
            self._work.clear()
        if self.submitted is not None and not (self._pending or self._work or self.ended):
            self.submitted.wind_up()
        if not (self._pending or self._work or self.ended):
            self.ended = True
            self.host.release(self)
            # The context holds this request, and a task that outlives it holds a copy of that.
            self.context, self.parent, self.error = _NO_CONTEXT, None, None
            self._on_end()

    def _on_stop(self, failure: Failure) -> None:
        raise NotImplementedError

    def _on_end(self) -> None:
        pass


class _Guard:
    """An activity that only keeps a request from ending."""

    def __init__(self, *, stays: bool) -> None:
        self._stays = stays

    def abandon(self, spare_effects: bool) -> bool:
        return self._stays


_CANCELLING = _Guard(stays=False)  # until the `cancel` that is on its way


class _Watch:
    __slots__ = ("_request", "_subscription", "_value", "_work")

    def __init__(self, request: Request, value: AsyncValue[Any], work: Work) -> None:
        self._request = request
        self._value = value
        self._work = work
        request.add(self)  # first, since another thread may resolve the value at any moment
        self._subscription = value._subscribe(self._resolved, request.scheduler.loop)

    def _resolved(self, _: AsyncValue[Any]) -> None:
        self._request.push(self._work)
        self._request.settle(self)

    def abandon(self, spare_effects: bool) -> bool:
        self._value._unsubscribe(self._subscription)
        return False
