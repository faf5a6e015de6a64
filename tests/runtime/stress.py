"""Random traffic for `test_stress.py`, and the rules that must hold whatever it does.

A seed fixes the graphs, the settings and each kernel's delay and fate. It cannot fix how threads
interleave, so a failure may take several runs to come back.
"""

import asyncio
import contextlib
import functools
import random
import time
from collections.abc import AsyncGenerator
from contextvars import ContextVar

import asyncrt
from tests.runtime.support import PATIENCE, Boom

_current = ContextVar("current", default=None)
_DELAYS = (0, 0, 0, 0, 0.0001, 0.0005, 0.003)
_TIMEOUT = 0.002
_SLOTS = 2


class Call:
    """One request's script and record. Its kernels get it as their first operand."""

    def __init__(self, traffic, seed):
        self.traffic = traffic
        self.seed = seed
        self.failure_rate = random.Random(seed).choice([0, 0, 0.05, 0.3])
        self.attempts = []
        self.effects = []  # (tag, "began" or "ended")
        self.coroutines = 0  # that have started and not ended
        self.timeout = None
        self.over = False
        self.outcome = None

    def fate(self, tag):
        """Return this attempt's delay, and whether it fails."""
        self.attempts.append(tag)
        rng = random.Random(f"{self.seed} {tag} {self.attempts.count(tag)}")
        return rng.choice(_DELAYS), rng.random() < self.failure_rate

    def require(self, condition, rule):
        """An `assert` in a kernel would pass for one more failure."""
        if not condition:
            self.traffic.broken.append(f"call {self.seed}: {rule}")

    @contextlib.contextmanager
    def running(self, tag, *, effect, on_loop, slots):
        self.require(_current.get() is self, f"{tag} saw another request's context")
        self.require(not (on_loop and self.over), f"{tag} started after its request ended")
        delay, fails = self.fate(tag)
        if effect:
            self.effects.append((tag, "began"))
        if slots is not None:
            slots.append(self)
            self.require(len(slots) <= _SLOTS, f"{tag} exceeded max_concurrency")
        try:
            yield delay
        finally:
            if effect:
                self.effects.append((tag, "ended"))
            if slots is not None:
                slots.remove(self)
        if fails:
            raise Boom(self.seed)


def _make_kernel(kind, **options):
    def running(call, tag):
        # Limits are counted for each loop, and each loop has its own traffic.
        limited = "max_concurrency" in options
        slots = call.traffic.slots.setdefault(kernel, []) if limited else None
        effect = options.get("effect", False)
        return call.running(tag, effect=effect, on_loop=kind != "thread", slots=slots)

    def plain(call, tag, *values):
        with running(call, tag) as delay:
            if kind == "thread":
                time.sleep(delay)
        return 1 + sum(values)

    async def coroutine(call, tag, *values):
        call.coroutines += 1
        try:
            with running(call, tag) as delay:
                await asyncio.sleep(delay)
        finally:
            call.coroutines -= 1
        return 1 + sum(values)

    kernel = asyncrt.kernel(**options)(coroutine if kind == "task" else plain)
    return kernel


def _score(calls, tags, values):
    for call, tag in zip(calls, tags, strict=True):
        call.require(_current.get() is None, "a batch saw a request's context")
        if call.fate(tag)[1]:
            raise Boom(call.seed)
    return [1 + value for value in values]


async def _score_later(calls, tags, values):
    await asyncio.sleep(0.0005)
    return _score(calls, tags, values)


_PLACES = [("inline", {"cost": 500}), ("thread", {"cost": 5000}), ("thread", {}), ("task", {})]
_POLICIES = [{}, {}, {"retries": 1}, {"max_concurrency": _SLOTS}, {"hedge_after": 0.001}]
PURE = [
    _make_kernel(
        "thread" if kind == "inline" and "hedge_after" in policy else kind, **place, **policy
    )
    for kind, place in _PLACES
    for policy in _POLICIES
]
PURE += [
    _make_kernel(kind, timeout=_TIMEOUT, retries=1, max_concurrency=_SLOTS)
    for kind in ("thread", "task")
]
EFFECTS = [_make_kernel(kind, **place, effect=True) for kind, place in _PLACES]
EFFECTS += [_make_kernel(kind, effect=True, max_concurrency=_SLOTS) for kind in ("thread", "task")]
BATCHED = [
    asyncrt.batched(max_batch_size=4, batch_timeout=0.0005, max_concurrency=1)(_score),
    asyncrt.batched(max_batch_size=3, batch_timeout=0.002, timeout=0.01)(_score_later),
]


@asyncrt.kernel(cost=500)
def _total(values):
    return sum(values)


class Graph:
    """A random function. Tracing it also works out its answer and the order of its effects."""

    def __init__(self, seed):
        self._rng = random.Random(seed)
        self.recovers = self._rng.random() < 0.5
        self.effects = []
        self.answer = None
        self.function = asyncrt.function(self._trace)

    def _trace(self, call):
        rng = self._rng
        values, answers = [1], [1]
        for tag in range(rng.randint(4, 14)):
            operand = rng.randrange(len(values))
            value, factor = self._add_node(call, tag, values[operand])
            answer = factor * (1 + answers[operand])
            if self.recovers and rng.random() < 0.4:
                value = asyncrt.recover(value, default=answer)
            values.append(value)
            answers.append(answer)
        kept = rng.sample(range(1, len(values)), 3)
        self.answer = sum(answers[index] for index in kept)
        return _total([values[index] for index in kept])

    def _add_node(self, call, tag, operand):
        """Return a value, and how many times `1 + operand` it is."""
        rng = self._rng
        shape = rng.choice(["pure", "pure", "effect", "effect", "batch", "cond", "map"])
        if shape == "pure":
            return rng.choice(PURE)(call, tag, operand), 1
        if shape == "batch":
            return rng.choice(BATCHED)(call, tag, operand), 1
        if shape == "effect":
            self.effects.append(tag)
            return rng.choice(EFFECTS)(call, tag, operand), 1
        if shape == "cond":
            self.effects.append(tag)
            taken = functools.partial(rng.choice(EFFECTS), call, tag)
            other = functools.partial(rng.choice(EFFECTS), call, "not taken")
            return asyncrt.cond(operand, taken, other, operand), 1
        kernel = rng.choice(PURE + BATCHED + EFFECTS)
        tags = [f"{tag}.{item}" for item in range(3)]
        if kernel in EFFECTS:
            self.effects += tags
        limit = rng.choice([None, 1, 2])
        return _total(asyncrt.map(lambda each: kernel(call, each, operand), tags, limit=limit)), 3


@asyncrt.kernel(max_concurrency=_SLOTS, timeout=5 * _TIMEOUT, retries=1)
async def _count(call, tag, value):
    call.coroutines += 1
    try:
        for _ in range(3):
            slots = call.traffic.slots.setdefault(_count, [])
            with call.running(tag, effect=False, on_loop=True, slots=slots) as delay:
                await asyncio.sleep(delay)
            yield 1 + value
    finally:
        call.coroutines -= 1


class Body:
    """A random `async def` or async generator, which submits its kernels."""

    recovers = True  # An effect that is submitted after another has failed still runs.

    def __init__(self, seed):
        rng = random.Random(seed)
        self._steps, answers = [], [1]
        for tag in range(rng.randint(4, 12)):
            kernel = rng.choice(rng.choice([PURE, PURE, EFFECTS, BATCHED, [_count]]))
            operand = rng.randrange(len(answers))
            self._steps.append((kernel, tag, operand, rng.choice([None, None, "await", "leave"])))
            answers.append(1 + answers[operand])
        self.effects = [tag for kernel, tag, *_ in self._steps if kernel in EFFECTS]
        self.answer = answers[-1]
        self.function = asyncrt.function(rng.choice([self._run, self._stream]))

    async def _run(self, call):
        values = [1]
        for kernel, tag, operand, manner in self._steps:
            value = kernel.submit(call, tag, values[operand])
            if kernel is _count:
                value = await anext(value) if manner == "leave" else [v async for v in value][-1]
            elif manner == "await":
                await value
            values.append(value)
        return await _total.submit([0]) + await _same.submit(values[-1])

    async def _stream(self, call):
        yield 0
        yield await self._run(call)


@asyncrt.kernel(cost=1)
def _same(value):
    return value


async def _call(function, call, rng):
    outcome = function(call)
    if not isinstance(outcome, AsyncGenerator):
        return await outcome
    async with contextlib.aclosing(outcome):
        await anext(outcome)
        await asyncio.sleep(rng.choice(_DELAYS))
        return [item async for item in outcome][-1]


class Service:
    """A runtime with random settings, and some functions on it. Loops may share it."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.runtime = asyncrt.Runtime(
            threads=rng.choice([0, 1, 2, 4]),
            compile=rng.choice(["never", "always", "auto"]),
            observers=rng.choice([[], [], [asyncrt.ChromeTrace()]]),
            **rng.choice([{}, {"max_in_flight": 4}, {"max_in_flight": 6, "max_queued": 6}]),
        )
        self.graphs = [Graph(f"{seed} {number}") for number in range(2)]
        self.graphs += [Body(f"{seed} {number}") for number in range(2)]
        self.functions = {graph: self.runtime.load(graph.function) for graph in self.graphs}

    def check_idle(self):
        stats = self.runtime.stats()
        assert stats["requests"]["in_flight"] == 0
        assert stats["queues"]["admission"] == stats["queues"]["batches"] == 0
        assert not any(stats["slots"].values())


class Traffic:
    """The callers on one loop."""

    def __init__(self, service, seed):
        self.service = service
        self.seed = seed
        self.rng = random.Random(seed)
        self.calls = {}  # each with its graph
        self.callers = []
        self.slots = {}
        self.broken = []

    async def send(self, count):
        """Start `count` callers, and return while the last are still in flight."""
        rng = self.rng
        for _ in range(count):
            call = Call(self, f"{self.seed} {len(self.callers)}")
            caller = asyncio.create_task(self._caller(call, rng.choice(self.service.graphs)))
            self.callers.append(caller)
            for _ in range(rng.choice([0, 0, 0, 1, 2])):
                asyncio.get_running_loop().call_later(rng.uniform(0, 0.02), caller.cancel)
            if rng.random() < 0.5:
                await asyncio.sleep(rng.choice(_DELAYS))

    async def finish(self):
        _, stuck = await asyncio.wait(self.callers, timeout=PATIENCE)
        assert not stuck

    async def _caller(self, call, graph):
        _current.set(call)
        function, rng = self.service.functions[graph], random.Random(call.seed)
        call.timeout = rng.choice([None, None, 0.005, 0.03])
        if call.timeout or rng.random() < 0.3:
            function = function.options(timeout=call.timeout, priority=rng.randrange(3))
        self.calls[call] = graph
        try:
            call.outcome = await _call(function, call, rng)
        except (Exception, asyncio.CancelledError) as error:
            call.outcome = error
        call.over = True
        if not isinstance(call.outcome, asyncio.CancelledError):  # A second cancel ends the wait.
            call.require(call.coroutines == 0, "a task outlived its request")

    def check(self):
        assert self.broken == []
        for call, graph in self.calls.items():
            assert call.over and call.coroutines == 0, call.seed
            _check_effects(call, graph)
            _check_outcome(call, graph)


def _check_effects(call, graph):
    """Each happens at most once, in the order written, and ends before the next begins."""
    effects = call.effects.copy()  # An abandoned thread may still be in the last one.
    began = [tag for tag, moment in effects if moment == "began"]
    assert began == [tag for tag in graph.effects if tag in began], call.seed
    if not graph.recovers:  # Then none may be left out, unless those after it are too.
        count = len(graph.effects if isinstance(call.outcome, int) else began)
        assert began == graph.effects[:count], call.seed
    in_turn = [(tag, moment) for tag in began for moment in ("began", "ended")]
    assert effects == in_turn[: len(effects)], call.seed


def _check_outcome(call, graph):
    outcome = call.outcome
    if isinstance(outcome, int):
        assert outcome == graph.answer, call.seed
    elif isinstance(outcome, Boom):
        assert outcome.args == (call.seed,), "it got another request's error"
    elif isinstance(outcome, asyncrt.Overloaded):
        assert call.attempts == [] or call.timeout, call.seed
    elif not isinstance(outcome, TimeoutError | asyncrt.Cancelled | asyncio.CancelledError):
        raise outcome
