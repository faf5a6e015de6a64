"""Makes the versions of one region, on the compiler's thread, and bounds how many are kept."""

import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from asyncrt.compiler.plan import Plan
from asyncrt.compiler.regions import buckets
from asyncrt.compiler.regions.buckets import Bucket, Padded
from asyncrt.compiler.regions.keys import Key, batched_places, family_of, key_of
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.compiler.regions.tracing import OpsRefused, SampleFailed, Trace, trace
from asyncrt.compiler.regions.version import Version, agree
from asyncrt.native.executable import Arenas, Executable, Kernels
from asyncrt.native.graph import Array, Unsupported
from asyncrt.native.graph.rows import rows_are_independent
from asyncrt.registry import threads

MAX_VERSIONS = 512
_OVERHEAD_BYTES = 64 << 10  # that LLVM and Python keep for each, besides its code
_SPARE_BYTES = 32 << 20  # for code and for constants, on top of twice those of the largest version
_MAX_PADDED = 4096
_EXACT_SIZES = 2  # batch sizes that get code of their own, before buckets are tried
_PADDING_ATTEMPTS = 4
_WORTH_COMPARING = 0.001  # seconds; shorter code wins by its lack of overhead alone
_PATIENCE = 0.5  # seconds for a loop, since its call may have been cancelled for never ending
_SLOWER = 2  # times NumPy's, beyond which the difference is not noise


class Versions:
    """Other threads read `ready`, but only the one that compiles changes anything."""

    def __init__(self, body: Plan, policy: NativePolicy, ready: dict[Key, Version]) -> None:
        self.evictions = 0
        self.longest_call = 0.0  # in seconds, of those on NumPy that have ended
        self._body = body
        self._policy = policy
        self._ready = ready
        self._arenas, self._kernels = Arenas(), Kernels()
        self._buckets: dict[Key, Bucket] = {}
        self._batched: Sequence[int] | None = ()  # None once padding has proved wrong
        self._padding: set[Key] = set()  # the families in which it has proved right
        self._failed_paddings = 0  # in a row

    def is_cheap(self, key: Key) -> bool:
        """Whether a key can most likely use a bucket, of which there are only a few to compile."""
        return bool(self._batched) and family_of(key, self._batched or ()) in self._padding

    def add(self, samples: Sequence[Array], may_pad: bool) -> None:
        """Make a version for operands like these. Raises `Unsupported`."""
        key, traced = key_of(samples), self._trace(samples)
        padded = self._padded(traced, samples) if may_pad and key not in self._ready else None
        self._keep(key, padded or self._compile(traced, samples))

    def _trace(self, samples: Sequence[Array]) -> Trace:
        with threads.ON_WORKER:
            return trace(self._body, samples, _PATIENCE + 3 * self.longest_call)

    def _compile(self, traced: Trace, samples: Sequence[Array]) -> Version:
        fuel = int(min(self._body.threshold, 1e15) * 1000)
        executable = Executable(
            traced.graph, self._arenas, fuel, None, self._policy.calls, self._kernels
        )
        version = Version(executable, math.inf)
        results = version.trial(samples)
        if results is None and (ops := [step.op for step in self._body.steps if step.callees]):
            # A loop's body is traced on its first iteration, and a later one must have differed.
            raise OpsRefused("a loop or a branch bails out on good input", ops)
        agrees, results = agree(results, traced.results), None
        if not agrees:
            # Near a tie, rounding can rightly change an index. So other samples may do better.
            raise SampleFailed("its machine code disagrees with NumPy")
        for _ in range(2):
            started = time.thread_time()
            version.trial(samples)
            version.record(time.thread_time() - started)
        if version.seconds > max(_WORTH_COMPARING, _SLOWER * traced.seconds):
            raise Unsupported("it is quicker on NumPy")
        version.usual = version.seconds
        self._policy.versions += 1
        return version

    def _padded(self, exact: Trace, samples: Sequence[Array]) -> Padded | None:
        key = key_of(samples)
        if self._batched is not None and not self._batched:
            found = Counter(batched_places(key, other) for other in self._ready)
            self._batched = next((p for p, n in found.items() if p and n >= _EXACT_SIZES), ())
        if not self._batched or (family := family_of(key, self._batched)) is None:
            return None
        rows = len(samples[self._batched[0]])
        if rows < 2 or (size := buckets.bucket_size(rows)) in (None, rows):
            return None
        assert size is not None
        try:
            bucket = self._bucket(exact, buckets.padded(samples, self._batched, np.arange(size)))
        except Unsupported:
            bucket = None
        if bucket is None or not (padded := Padded(bucket, rows)).stands_for(exact, samples):
            # One size may only be computed in another way than its bucket is.
            self._failed_paddings += 1
            if not self._padding and self._failed_paddings >= _PADDING_ATTEMPTS:
                self._batched = None
            self._padding.discard(family)
            return None
        self._padding.add(family)
        self._failed_paddings = 0
        return padded

    def _bucket(self, small: Trace, samples: Sequence[Array]) -> Bucket | None:
        key, inputs = key_of(samples), self._batched
        assert inputs
        if key not in self._buckets:
            large, size = self._trace(samples), len(samples[inputs[0]])
            rows = small.graph.inputs[inputs[0]].shape[0]
            outputs = buckets.batched_outputs(small, large, rows, size)
            if outputs is None or not rows_are_independent(large.graph, inputs, outputs):
                return None
            self._keep(key, version := self._ready.get(key) or self._compile(large, samples))
            outline = buckets.outline_of(large.graph)
            self._buckets[key] = Bucket(version, size, inputs, outputs, outline)
        return self._buckets[key]

    def _keep(self, key: Key, version: Version) -> None:
        """Drop the code that has gone unused for longest. A call under way keeps its own."""
        version.used = time.monotonic()
        self._ready[key] = version
        executables = {each.executable for each in self._ready.values()}
        room = _SPARE_BYTES + 2 * max(sum(each.constant_bytes.values()) for each in executables)
        constants: dict[int, int] = {}
        kept: set[Executable] = set()
        by_use = sorted(self._ready.items(), key=lambda item: -item[1].used)
        for count, (key, version) in enumerate(by_use):
            if len(kept) < MAX_VERSIONS and room > 0 and version.executable not in kept:
                kept.add(version.executable)
                its = version.executable.constant_bytes
                room -= _OVERHEAD_BYTES + version.executable.code_bytes
                room -= sum(its[address] for address in its.keys() - constants)
                constants |= its
            if version.executable not in kept or count >= _MAX_PADDED:
                del self._ready[key]
                self._buckets.pop(key, None)
                self.evictions += 1
