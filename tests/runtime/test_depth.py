"""Nothing depends on Python's recursion limit.

See "Depth" in docs/concepts.md.
"""

import functools

import pytest

import asyncrt
from asyncrt import AsyncValue, Cancelled, KernelError
from tests.runtime.support import Boom, func, load, op, outcomes


@pytest.fixture(scope="module")
def long_chains():
    """Links the chain once for each tier."""
    lines = [f"%v{i + 1} = tfrt.add.i32 %v{i}, %step" for i in range(100_000)]
    program = asyncrt.parse(func("v0 step", "v100000", *lines))
    return functools.cache(lambda tier: asyncrt.Runtime(compile=tier).load(program)["main"])


async def test_a_chain_of_100_000_kernels_runs_fails_and_cancels(tier, long_chains):
    function = long_chains(tier)
    assert await function(1, 2) == 200_001
    late = AsyncValue()
    execution = function.execute(late, 1)
    late.set_exception(Boom())
    assert await outcomes(execution) == [late.exception()]
    execution = function.execute(0, 1)
    execution.cancel()
    assert isinstance(execution[0].exception(), Cancelled)


def recursion(kind, tag):
    return f"""
    func.func @main(%n: i32) -> i32 {{
      %zero = tfrt.constant.i32 0
      %done = tfrt.equal.i32 %n, %zero
      %r = tfrt.if %done, %n : (i32) -> i32 {{
        {op("leaf", kind, "n", tag=tag)}
        tfrt.return %leaf : i32
      }} else {{
        %one = tfrt.constant.i32 1
        %less = "tfrt.minus.i32"(%n, %one) : (i32, i32) -> i32
        %rest = tfrt.call @main(%less) : (i32) -> i32
        %sum = tfrt.add.i32 %rest, %one
        tfrt.return %sum : i32
      }}
      tfrt.return %r : i32
    }}"""


async def test_a_recursion_10_000_deep_runs_fails_and_cancels(tier, stage):
    assert await load(recursion("later", "leaf"))(10_000) == 10_001
    with pytest.raises(Boom):
        await load(recursion("inline", "bad"))(10_000)
    execution = load(recursion("wait", "held")).execute(10_000)
    await stage.started("held")
    execution.cancel()
    assert isinstance(execution[0].exception(), Cancelled)


@pytest.mark.parametrize("kind", ["inline", "later"])
async def test_runaway_recursion_is_an_error_even_if_it_branches(tier, stage, monkeypatch, kind):
    monkeypatch.setenv("ASYNCRT_MAX_CALL_DEPTH", "500")
    calls = [f"%{name} = tfrt.call @main(%y) : (i32) -> i32" for name in "ab"]
    function = load(func("x", "r", op("y", kind, "x"), *calls, "%r = tfrt.add.i32 %a, %b"))
    (error,) = await outcomes(function.execute(0))
    assert isinstance(error, KernelError) and "ASYNCRT_MAX_CALL_DEPTH" in str(error)


async def test_a_long_line_of_calls_links_and_runs(tier):
    calls = [
        func("x", "y", f"%y = tfrt.call @f{i + 1}(%x) : (i32) -> i32", name=f"f{i}")
        for i in range(1500)
    ]
    program = asyncrt.parse("".join(calls) + func("x", "x", name="f1500"))
    assert await asyncrt.Runtime().load(program)["f0"](5) == 5
