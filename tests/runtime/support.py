"""Kernels that a test can watch and hold, and ways to wait without sleeping."""

import asyncio
import contextlib
import gc
import threading
from contextvars import ContextVar

import asyncrt

PATIENCE = 20  # seconds: only a failing test ever waits this long


class Stage:
    """Records the kernels that ran, by their `tag`, and holds the ones that wait."""

    current = None

    def __init__(self):
        self.ran = []
        self.cancelled = []
        self.threads = {}
        self._values = {}
        self._events = {}
        Stage.current = self

    def started(self, tag):
        return self._values.setdefault(("started", tag), asyncrt.AsyncValue())

    def gate(self, tag):
        return self._values.setdefault(("gate", tag), asyncrt.AsyncValue())

    def event(self, tag):
        return self._events.setdefault(tag, threading.Event())

    def release(self, tag):
        self.gate(tag).set_result(None)
        self.event(tag).set()

    def note(self, tag):
        self.ran.append(tag)
        self.threads[tag] = threading.current_thread()
        if not self.started(tag).done():
            self.started(tag).set_result(None)


class Boom(Exception):
    pass


def _outcome(tag, values):
    if tag.startswith("bad"):
        raise Boom(tag)
    return sum(value for value in values if isinstance(value, int)) + 1


@asyncrt.kernel(name="t.inline", cost=1)
def inline(*values, tag=""):
    """One more than the sum. Any kernel whose tag starts with "bad" fails."""
    Stage.current.note(tag)
    return _outcome(tag, values)


@asyncrt.kernel(name="t.wait")
async def wait(*values, tag=""):
    stage = Stage.current
    stage.note(tag)
    try:
        await stage.gate(tag)
    except asyncio.CancelledError:
        await asyncio.sleep(0)  # Cleaning up takes a turn.
        stage.cancelled.append(tag)
        raise
    return _outcome(tag, values)


@asyncrt.kernel(name="t.block")
def block(*values, tag=""):
    stage = Stage.current
    stage.note(tag)
    assert stage.event(tag).wait(PATIENCE)
    return _outcome(tag, values)


@asyncrt.kernel(name="t.later")
async def later(*values, tag=""):
    Stage.current.note(tag)
    return _outcome(tag, values)


who = ContextVar("who", default=None)


def op(result, kind, *operands, tag=None, cost=None):
    """One line of MLIR. Values whose names start with "ch" are chains, and the rest are i32."""
    results = result.split()
    attributes = f'tag = "{tag or results[0]}"' + ("" if cost is None else f", _tfrt_cost = {cost}")
    types = f"({_types(operands)}) -> ({_types(results)})"
    return f'{_names(results)} = "t.{kind}"({_names(operands)}) {{{attributes}}} : {types}'


def func(arguments, returns, *lines, name="main", attributes=""):
    arguments, returns = arguments.split(), returns.split()
    header = ", ".join(f"%{each}: {_types([each])}" for each in arguments)
    end = f"tfrt.return {_names(returns)} : {_types(returns)}" if returns else "tfrt.return"
    head = f"func.func @{name}({header}) -> ({_types(returns)}) {attributes} {{"
    return "\n".join([head, *lines, end, "}", ""])


def _names(values):
    return ", ".join(f"%{value}" for value in values)


def _types(values):
    return ", ".join("!tfrt.chain" if value.startswith("ch") else "i32" for value in values)


def load(text, **options):
    return asyncrt.Runtime(**options).load(asyncrt.parse(text))["main"]


async def turns(count=10):
    for _ in range(count):
        await asyncio.sleep(0)


async def until(condition):
    """Wait for a state that another thread or process reaches without telling anyone."""
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


async def outcomes(execution):
    async with asyncio.timeout(PATIENCE):
        return await asyncio.gather(*execution, return_exceptions=True)


def logged_errors(caplog):
    return [str(r.exc_info[1]) for r in caplog.records if r.levelname == "ERROR" and r.exc_info]


@contextlib.contextmanager
def _cyclic_garbage():
    """Give a list that, after the block, has the types of what it left to the collector."""
    while gc.collect():  # Finalizers of earlier tests' garbage can leave more for another pass.
        pass
    gc.freeze()  # Later collections then pass over all that is loaded, such as TensorFlow.
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    kinds = []
    try:
        yield kinds
        gc.collect()
        kinds += map(type, gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


@contextlib.contextmanager
def no_cyclic_garbage():
    with _cyclic_garbage() as kinds:
        yield
    assert kinds == []


@contextlib.contextmanager
def no_program_in_a_cycle():
    """Fail if the block leaves one of our objects to the collector. Libraries leave their own."""
    with _cyclic_garbage() as kinds:
        yield
    assert not {kind for kind in kinds if kind.__module__.startswith("asyncrt")}
