"""Kernels for the device "far". Workers import this module, so it imports little."""

import asyncio
import os
import socket
import sys
import threading
from contextvars import ContextVar

import asyncrt

PATIENCE = 60  # seconds: only a failing test ever waits this long
far = asyncrt.kernel(device="far")
who = ContextVar("who", default=None)


class Boom(Exception):
    pass


class Picky(Exception):
    """Plain pickling cannot bring it back: `args` does not fit `__init__`, and it has a lock."""

    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code
        self.lock = threading.Lock()


class Homebody:
    """It does not pickle."""

    def __reduce__(self):
        raise TypeError("a Homebody cannot be pickled")


class OneWay:
    """It pickles, but does not unpickle."""

    def __reduce__(self):
        return int, ("not a number",)


class Tracked:
    """A number that remembers each process that unpickled it."""

    def __init__(self, number=1, visited=()):
        self.number = number
        self.visited = visited

    def __reduce__(self):
        return _arrive, (self.number, self.visited)


def _arrive(number, visited):
    return Tracked(number, (*visited, os.getpid()))


def report(port, tag):
    """Tell the test's `Gates` that `tag` has started, and wait until it lets go."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(f"{tag} {os.getpid()}\n".encode())
        if connection.recv(1) == b"!":
            raise Boom(tag)


def _hold(port, tag, value=0):
    report(port, tag)
    return value


hold = far(_hold)
hold_effect = asyncrt.kernel(device="far", effect=True)(_hold)
hold_alone = asyncrt.kernel(device="far", max_concurrency=1)(_hold)
impatient = asyncrt.kernel(device="far", timeout=0.05)(abs)
hold_twice = asyncrt.kernel(device="far", retries=1)(_hold)


@far
def hold_and_make(port, tag, kind):
    report(port, tag)
    return kind()


@far
def process_id(*_):
    return os.getpid()


@far
def add(*values, extra=0):
    return sum(values) + extra


@asyncrt.kernel(device="far", timeout=PATIENCE)
def add_in_time(tracked, amount):
    return Tracked(tracked.number + amount, tracked.visited)


@far
async def add_later(a, b):
    await asyncio.sleep(0)
    return a + b


@asyncrt.kernel(device="far", results=2)
def divide(a, b):
    return divmod(a, b)


@far
def fail(*_, kind="boom"):
    if kind == "exit":
        sys.exit(3)
    raise Picky(7, reason="no") if kind == "picky" else Boom(kind)


@far
async def fail_later():
    raise Boom("later")


@far
def make(kind, *_):
    return kind()


@far
def name_of_type(*values):
    return type(values[0]).__name__


@far
def join(*parts):
    return Tracked(sum(part.number for part in parts), sum((part.visited for part in parts), ()))


@asyncrt.kernel(device="far", results=2)
def split(number):
    return Tracked(number), number


@far
def unpack(tracked):
    return tracked.number, tracked.visited


@far
def whose():
    return who.get()


@asyncrt.batched(device="far", max_batch_size=3, batch_timeout=PATIENCE)
def batch_size(items):
    if "bad" in items:
        raise Boom("bad item")
    return [(item, len(items)) for item in items]


@asyncrt.function
def handler(x):
    return add(add(x, 1), 2)


@asyncrt.kernel(name="far_test.scale")
def scale(tensor, *, by: float):
    return tensor.numpy() * by


@asyncrt.kernel(name="tf.FarTestWhere")
def where(tensor):
    return tensor.numpy() * 0 + os.getpid()


_set_ups = []


@asyncrt.kernel(name="far_test.set_up")
def set_up():
    _set_ups.append(None)


@asyncrt.kernel(name="far_test.meet")
def meet(port):
    """Return how many programs this process has set up."""
    report(port, "meet")
    return len(_set_ups)


# A kind of value that cannot travel, with the error that says why.
STRANDED = [(Homebody, TypeError, "cannot be pickled"), (OneWay, ValueError, "not a number")]
