"""The values, kernels and handlers that a random program's source refers to."""

import asyncio
import collections
import contextlib
import contextvars
import threading
import zlib

import numpy as np

import asyncrt
from tests.kernels.tfrt_fallback_async.programs import expand
from tests.runtime.oracle.syntax import Behaviour

_DECLARATIONS = {
    "inline": {"cost": 1},
    "costly inline": {"cost": 200},
    "thread": {"cost": 5000},
    "blocking": {"blocking": True},
    "async": {},
    "batched": {"max_batch_size": 3, "batch_timeout": 0},
    "device": {"device": "pool"},
}
PLACEMENTS = list(_DECLARATIONS)
HANDLERS = [*["give_code", "give_code_later"] * 2, "raise_again", "raise_blue_later"]

TABLE = [5, 8, 13, 21]
_LOOK_UP = f"""
func.func @look_up(%index: !t) -> !t {{
  %table = fb.const_dense_tensor dense<{TABLE}> : tensor<{len(TABLE)}xi64>
  %axis = fb.const_dense_tensor dense<0> : tensor<i32>
  %found = "tf.GatherV2"(%table, %index, %axis) : 1
  %ones = "tf.OnesLike"(%found) : 1
  %sum = "tf.AddV2"(%found, %ones) {{T = i64}} : 1
  tfrt.return %sum : !t
}}
"""


class Fault(Exception):
    """Its arguments are a code that says who raised it, and a digest of that call's operands."""


class Red(Fault):
    pass


class Blue(Fault):
    pass


# The codes of the errors that no numbered kernel raises.
SHARED, FROM_HANDLER, ENDED, BROKEN, TIMED_OUT, BAD_INDEX, FLAKY = range(-7, 0)


def identify(error):
    """The code and the digest of an exception."""
    if isinstance(error, Fault):
        return error.args
    return {TimeoutError: TIMED_OUT, asyncrt.KernelError: BAD_INDEX}.get(type(error), error), 0


class Handle(asyncrt.AsyncValue):
    """An `AsyncValue` that is only data. It is resolved, failed or pending, by its label."""

    def __init__(self, label):
        super().__init__()
        self.label = label
        if label % 3 == 0:
            self.set_result(-label)
        elif label % 3 == 1:
            self.set_exception(Red(0, label))
            self.exception()


def inputs_for(number):
    return number, np.arange(3) + number, Handle(number)


def plain(value):
    """`value` in a form that `==` can compare, and that keeps its types apart."""
    if isinstance(value, Handle):
        return "handle", value.label
    if isinstance(value, np.ndarray | asyncrt.FallbackTensor):
        return type(value).__name__, np.asarray(value).tolist()
    if isinstance(value, Exception):
        return "error", identify(value)[0]
    return list(map(plain, value)) if type(value) is list else value


def weigh(*values):
    """A small number that depends on every value, on its type and on their order."""
    return zlib.crc32(repr(plain(list(values))).encode()) % 1009


def raises(behaviour, digest):
    return behaviour.raises is not None and digest % behaviour.one_in == 0


def result_of(behaviour, digest):
    return np.full(2, digest) if behaviour.gives_tensor else digest


# The small steps that control flow needs. The reading calls them as they are.


def is_odd(value):
    return weigh(value) % 2


def as_index(value):
    return weigh(value) % (len(TABLE) + 1)


def as_start(value):
    return weigh(value) % 2


def advance(value, state):
    return state + 1 + is_odd(value)


def advance_or_end(value, state, limit):
    if state >= limit:
        raise Red(ENDED, 0)
    return advance(value, state)


def _then_break(items):
    yield from items
    raise Blue(BROKEN, 0)


_STEPS = {
    **{step.__name__: step for step in (is_odd, as_index, as_start, advance, advance_or_end)},
    "add_one": lambda count: count + 1,
    "combine": weigh,
    "less": lambda a, b: a < b,
    "same": lambda value: value,
    "then_break": lambda items: _then_break(items),
}


class Record:
    """What the kernels of one request did."""

    def __init__(self):
        self.events = []  # each call of an effect or a handler, as it ends
        self.running = collections.Counter()  # by the kernel's number
        self.attempted = set()


record = contextvars.ContextVar("record")


def give_code(error):
    record.get().events.append(("handled", identify(error)[0]))
    return identify(error)[0]


async def give_code_later(error):
    for _ in range(3):
        await asyncio.sleep(0)
    return give_code(error)


def raise_again(error):
    give_code(error)
    raise error


async def raise_blue_later(error):
    await give_code_later(error)
    raise Blue(FROM_HANDLER, 0)


class Workshop:
    """Builds one program on one runtime, and watches the limits on its kernels."""

    def __init__(self, runtime):
        self.breaches = []
        self._runtime = runtime
        self._shared = Red(SHARED, 0)
        self._running = collections.Counter()
        self._lock = threading.Lock()

    def build(self, source):
        """Run a program's source among this module's names, and return its `main`."""
        namespace = globals() | {name: asyncrt.kernel(cost=1)(f) for name, f in _STEPS.items()}
        namespace["look_up"] = self._runtime.load(asyncrt.parse(expand(_LOOK_UP)))["look_up"]
        namespace |= {"declare": self._declare, "Behaviour": Behaviour}
        exec(source, namespace)
        return self._runtime.load(namespace["main"])

    def _declare(self, number, behaviour):
        def call(*operands):
            with self._counted(number, behaviour):
                return self._compute(number, behaviour, operands)

        async def call_later(*operands):
            with self._counted(number, behaviour):
                if behaviour.raises == "TimeoutError":
                    await asyncio.Event().wait()
                for _ in range(behaviour.pauses):
                    await asyncio.sleep(0)
                return self._compute(number, behaviour, operands)

        async def call_on_batch(*columns):
            with self._counted(number, behaviour):
                await asyncio.sleep(0)
                return [self._compute(number, behaviour, row) for row in zip(*columns, strict=True)]

        options = _DECLARATIONS[behaviour.placement] | {
            option: getattr(behaviour, option)
            for option in ("effect", "timeout", "retries", "max_concurrency")
            if getattr(behaviour, option)
        }
        if behaviour.placement == "batched":
            return asyncrt.batched(**options)(call_on_batch)
        return asyncrt.kernel(**options)(call_later if behaviour.placement == "async" else call)

    @contextlib.contextmanager
    def _counted(self, number, behaviour):
        limits = [("max_concurrency", self._running, behaviour.max_concurrency)]
        if behaviour.placement != "batched":  # A batch belongs to no one request.
            limits.append(("a map's limit", record.get().running, behaviour.at_once))
        with self._lock:
            for name, running, limit in limits:
                running[number] += 1
                if limit is not None and running[number] > limit:
                    self.breaches.append(f"k{number} went past {name}")
        try:
            yield
        finally:
            with self._lock:
                for _, running, _ in limits:
                    running[number] -= 1

    def _compute(self, number, behaviour, operands):
        digest = weigh(number, *operands)
        if behaviour.flaky and not raises(behaviour, digest):
            with self._lock:
                is_first = (number, digest) not in record.get().attempted
                record.get().attempted.add((number, digest))
            if is_first:
                raise Fault(FLAKY, digest)
        if behaviour.effect:
            record.get().events.append((number, digest))
        if not raises(behaviour, digest):
            return result_of(behaviour, digest)
        if behaviour.raises == "shared":
            raise self._shared
        raise {"Red": Red, "Blue": Blue}[behaviour.raises](number, digest)
