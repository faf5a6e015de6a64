"""The checks after a user's kernel are left out only where its bytecode shows that they may be."""

import asyncio
import functools

import pytest

from asyncrt.compiler.codegen.bytecode import may_cancel, may_return_a_coroutine


def branches(a, b):
    if a:
        return a + b
    return (a, b)


@pytest.mark.parametrize(
    ("function", "cancels", "coroutine"),
    [
        (lambda a, b: a * 3 % b, False, False),
        (branches, False, False),
        (lambda a: [len(a), a], True, False),
        (lambda a: f"{a.name}!", True, False),
        (lambda a: a, False, True),
        (lambda a: a[0], False, True),
        (lambda a, b: a or b + 1, False, True),
        (lambda a, b: a if b else b + 1, False, True),
        (lambda a: asyncio.sleep(a), True, True),
        (asyncio.sleep, True, True),
        (functools.partial(branches, 1), True, True),
        (len, True, True),
    ],
)
def test_what_a_function_may_do(function, cancels, coroutine):
    assert (may_cancel(function), may_return_a_coroutine(function)) == (cancels, coroutine)
