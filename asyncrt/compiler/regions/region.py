"""Decides when a tensor region is compiled, and keeps its versions.

A region is a call of its *body*, which runs on NumPy like any other function. Machine code is made
for exact dtypes and shapes, so there is a *version* for each key that is common.

The time spent in the body earns credit. Once that would pay for compiling, the next call with a key
that has come before lends its operands as samples, and the compiler's thread makes a version. So
the time spent compiling stays in proportion to that of the calls which it is meant to speed up.

Loops in several threads may share a region. At worst a race loses some credit, or compiles twice.
"""

from __future__ import annotations

import functools
import logging
import math
import time
from collections.abc import Callable, Collection, Sequence, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

from asyncrt import ir
from asyncrt.compiler.cost_model import GRACE
from asyncrt.compiler.interface import NotInline, Turn
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.regions.keys import Key, key_of
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.native import background
from asyncrt.values.async_value import AsyncValue

if TYPE_CHECKING:
    from asyncrt.compiler.regions.version import Results, Version
    from asyncrt.compiler.regions.versions import Versions

# Links a region's body again, with regions of its own that leave out the ops given.
Split = Callable[[ir.Function, Collection[ir.Op]], Plan]

_MAX_KEYS = 1024  # that are remembered without a version
_PRICE, _PRICE_PER_STEP = 0.03, 0.0005  # seconds of compiling
_DISCOUNT = 8  # on further versions, since the region has proved hot
_MANY_VERSIONS = 64  # in one runtime, past which that discount melts away
_NESTED = 32  # times the price, since the region around it will most likely take its place
_MORE_KEYS = 4  # If the outer region has so many times more keys, it will not do so soon.
_CHEAPER = 16  # is a batch size that only has to be checked against a bucket
_WASTE = 100  # times the price. A batch size that loses so much to padding gets code of its own.
_MAX_DOUBLINGS = 12
_HUGE_BYTES = 16 << 20
_BAIL_OUTS = 8
_ATTEMPTS = 3  # at one key, whose samples may be bad input
# Compiled Python calls code this quick without reading the clock, as it does quick kernels.
_QUICK = 100e-6

_log = logging.getLogger("asyncrt")


class _Compiling(NamedTuple):
    done: AsyncValue[None]
    generation: object  # of the compiler's thread, which a fork leaves behind


def _are_huge(operands: Sequence[Any]) -> bool:
    """Those that are read-only do not count. They are most likely weights, which calls share."""
    return bool(sum(each.nbytes for each in operands if each.flags.writeable) > _HUGE_BYTES)


def _no_entry(*operands: Any) -> None:
    return None


class Region:
    def __init__(
        self, body: Plan, kernels: tuple[Step, Step], policy: NativePolicy, split: Split | None
    ) -> None:
        # The quick version that ran last. It gives None for operands that are not its own.
        self.entry: Callable[..., Results | None] = _no_entry
        self.body = body
        # What observers see of a call of machine code, and workers run. The second is for a loop
        # that goes on for long, and takes a thread of its own.
        self.kernel, self.long_kernel = kernels
        self.policy = policy
        self.limit = body.threshold * 1e-6  # the seconds for which a call may hold the loop
        self._split = split
        self._versions: dict[Key, Version] = {}
        self._refused: dict[Key, Plan] = {}  # what runs instead: the body, or a split of it
        self._splits: dict[tuple[int, ...], Plan] = {}  # by the ids of the ops left out
        self._attempts: dict[Key, int] = {}  # has every key that has come, and has no version
        self._outer_keys: Sized | None = None  # the same, of the region around it
        self._compiling: dict[Key, _Compiling] = {}
        self._credit = 0.0
        self._longest_call = 0.0
        self._bail_outs, self._bail_outs_allowed = 0, _BAIL_OUTS
        self._failures = 0  # of attempts to compile
        self._maker: Versions | None = None

    def nest_in(self, outer: Region) -> None:
        """Note that it is in a loop or a branch that `outer` has."""
        self._outer_keys = outer._attempts

    def version(self, key: Key, operands: Sequence[Any]) -> Version | None:
        version = self._versions.get(key)
        if version is not None:
            version.used = time.monotonic()
            if version.wasted and self.policy.waits:
                return None  # A warm-up asks for code that needs no padding.
            if version.wasted > _PRICE and version.wasted > _WASTE * self._price():
                version.wasted = 0.0
                self._start(key, operands)
        return version

    def fallback(self, key: Key) -> Plan:
        """The plan to call where there is no version."""
        return self._refused.get(key, self.body)

    def call(self, version: Version, operands: Sequence[Any]) -> Results | None:
        """Run a version that `fits` on the loop."""
        results = version.call(operands)
        if results is None and version.executable.burns_fuel and self.policy.threads:
            # It may only have run out of time, which a worker will find out.
            version.seconds = math.inf
        quick = version.seconds <= min(_QUICK, self.limit)
        self.entry = (quick and version.executable.entry) or _no_entry
        return results

    def miss(self, turn: Turn, *operands: Any) -> Results:
        """Run the region for compiled code, once `entry` has given None."""
        key, started = key_of(operands), turn.now()
        if started > turn.deadline + GRACE:
            raise NotInline
        if (version := self.version(key, operands)) is not None:
            if version.fits(self.limit) and (results := self.call(version, operands)):
                return results
            raise NotInline
        code = self.body.code.call
        if code is None or self.fallback(key) is not self.body:
            raise NotInline
        if self.consider(key, operands) is not None:
            raise NotInline
        results = code(turn, *operands)
        self.earn(turn.now() - started)
        return results

    def earn(self, seconds: float) -> None:
        self._credit += seconds
        if seconds > self._longest_call:
            self._longest_call = seconds

    def bailed_out(self, operands: Sequence[Any]) -> None:
        """Code that keeps bailing out may lack a branch that failed on its samples. Try these."""
        self.policy.fallbacks += 1
        self._bail_outs += 1
        if self._bail_outs >= self._bail_outs_allowed and not self._compiling:
            self._bail_outs_allowed *= _BAIL_OUTS
            self._start(key_of(operands), operands)

    def _price(self) -> float:
        price = _PRICE + _PRICE_PER_STEP * len(self.body.steps)
        # With more common keys than versions, compiling ever more rarely keeps its cost small.
        setbacks = self._failures + (self._maker.evictions if self._maker else 0)
        doublings = min(setbacks, _MAX_DOUBLINGS)
        if self._versions:  # Shapes that depend on the data could keep many regions compiling.
            crowding = min(1 + (self.policy.versions / _MANY_VERSIONS) ** 2, _MANY_VERSIONS)
            price *= crowding / _DISCOUNT
        # A recurrent layer's step has one key, however many lengths its model is called with.
        outer, own = self._outer_keys, len(self._attempts) + len(self._versions)
        if outer is not None and len(outer) < _MORE_KEYS * own:
            price *= _NESTED
        return price * (1 << doublings)

    def consider(self, key: Key, operands: Sequence[Any]) -> AsyncValue[None] | None:
        """Compile a key that has no version, if that is due. Return what the call must wait for."""
        if self._compiling:
            if self._outer_keys is None:  # Inside a loop, the scheduler does that between turns.
                background.give_way()
            for other, job in self._compiling.copy().items():
                if job.generation is not background.generation():
                    self._compiling.pop(other, None)
        # A job leaves `_compiling` only after it has stored its outcome, so this order misses none.
        compiling, version = self._compiling.get(key), self._versions.get(key)
        if key in self._refused:
            return None
        if version is not None and not version.wasted:  # It has come since the caller looked.
            ready: AsyncValue[None] = AsyncValue()
            ready.set_result(None)
            return ready
        if self.policy.waits:
            return (compiling or self._start(key, operands)).done
        is_cheap = self._maker is not None and self._maker.is_cheap(key)
        if key not in self._attempts:
            _remember(self._attempts, key, 0)
        elif not self._compiling and self._credit >= self._price() / (_CHEAPER if is_cheap else 1):
            self._start(key, operands)
        # A call beside the compiler needs all its memory a second time.
        compiling = self._compiling.get(key)
        return compiling.done if compiling is not None and _are_huge(operands) else None

    def _start(self, key: Key, operands: Sequence[Any]) -> _Compiling:
        self._credit = 0.0
        self._compiling[key] = compiling = _Compiling(AsyncValue(), background.generation())
        # The caller may write to its arrays as soon as the call has returned. If it writes to one
        # that is too large to copy, the worst that follows is a failed comparison with NumPy.
        samples = [each if each.nbytes > _HUGE_BYTES else each.copy() for each in operands]
        job = functools.partial(self._compile, key, samples, not self.policy.waits, compiling.done)
        if not self.policy.threads:
            with background.fork_lock:
                job()
            return compiling
        try:
            background.submit(job)
        except RuntimeError:  # The system has no thread to give. A later call will try again.
            self._compiling.pop(key, None)
            compiling.done.set_result(None)
        return compiling

    def _compile(self, key: Key, samples: list[Any], may_pad: bool, done: AsyncValue[None]) -> None:
        try:
            self._add_version(key, samples, may_pad)
        except Exception as error:
            # Most likely the system forbids executable memory, or is out of memory.
            _log.warning("a tensor region stays on NumPy, as compiling it failed: %r", error)
            _remember(self._refused, key, self.body)
            self._failures = _MAX_DOUBLINGS
        finally:
            self._compiling.pop(key, None)
            done.set_result(None)

    def _add_version(self, key: Key, samples: list[Any], may_pad: bool) -> None:
        # Importing LLVM takes a while, so it waits until it is needed, and happens on this thread.
        background.preload_llvm()
        from asyncrt.compiler.regions import tracing
        from asyncrt.compiler.regions.versions import Versions
        from asyncrt.native.graph import Unsupported

        self._maker = self._maker or Versions(self.body, self.policy, self._versions)
        self._maker.longest_call = self._longest_call
        try:
            self._maker.add(samples, may_pad)
            self._attempts.pop(key, None)
            self._failures = 0
        except Unsupported as error:
            _log.debug("a tensor region stays on NumPy for %s: %s", key, error)
            self._failures += isinstance(error, tracing.SampleFailed)
            attempts = self._attempts.get(key, 0) + 1
            if isinstance(error, tracing.SampleFailed) and attempts < _ATTEMPTS:
                _remember(self._attempts, key, attempts)
            elif not isinstance(error, tracing.OpFailed):  # Bad input must not bar good input.
                culprits = error.ops if isinstance(error, tracing.OpsRefused) else ()
                _remember(self._refused, key, self._without(culprits))

    def _without(self, ops: Sequence[ir.Op]) -> Plan:
        """An op that cannot be compiled after all splits the region, as any other would have."""
        if not ops or self._split is None:
            return self.body
        culprits = tuple(map(id, ops))
        if culprits not in self._splits:
            self._splits[culprits] = self._split(self.body.function, ops)
        return self._splits[culprits]


def _remember(table: dict[Key, Any], key: Key, value: object) -> None:
    if len(table) >= _MAX_KEYS:
        table.clear()
    table[key] = value
