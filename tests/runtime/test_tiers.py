"""The two tiers mean the same, on random graphs with failures, delays and cancellations."""

import asyncio
import itertools
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import asyncrt
from asyncrt import AsyncValue, Cancelled, KernelError
from asyncrt.compiler import analysis
from tests.runtime.support import Boom, func, load, op, outcomes, turns
from tests.support import LOOPS

calls = []


def wrap(value):
    return (value + 2**31) % 2**32 - 2**31


def mix(values, tag):
    calls.append((tag, values))
    result = wrap(sum(values) * 1_000_003 + len(tag))
    if result % 11 == 0:
        raise Boom(tag)
    return result


@asyncrt.kernel(name="t.mix", cost=1)
def mix_now(*values, tag):
    return mix(values, tag)


@asyncrt.kernel(name="t.mix_later")
async def mix_later(*values, tag):
    await turns(sum(values) % 3)
    return mix(values, tag)


class Generator:
    """Writes a program, and beside it the plain Python that says what it must give."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"v{number}" for number in itertools.count())
        self.text = ""
        self.kinds = ["add", "add", "minus", "mul", "div", "mix", "mix", "call", "if", "repeat"]
        self.kinds += self.random.choice([[], ["later"], ["later", "thread", "thread"]])

    def function(self, depth, name=None):
        """Return the name and the model of a new function of two values to two values."""
        name = name or next(self.names)
        values = [next(self.names), next(self.names)]
        lines, steps = [], []
        for _ in range(self.random.randrange(1, 5 if depth else 25)):
            operands = [
                self.random.choice(values[-4:] if self.random.random() < 0.7 else values)
                for _ in "ab"
            ]
            results = [next(self.names), next(self.names)]
            line, count, model = self.op(depth, operands, results)
            lines.append(line)
            steps.append((operands, results[:count], model))
            values += results[:count]
        returns = [values[-1], self.random.choice(values)]
        self.text += func(" ".join(values[:2]), " ".join(returns), *lines, name=name)

        def model(*arguments):
            known = dict(zip(values, arguments, strict=False))
            for operands, results, run in steps:
                given = [known[operand] for operand in operands]
                errors = [value for value in given if isinstance(value, Exception)]
                try:
                    outcome = errors[-1:] * 2 or run(*given)
                except Exception as error:
                    outcome = [error] * 2
                known.update(zip(results, outcome, strict=False))
            return [known[each] for each in returns]

        return name, model

    def op(self, depth, operands, results):
        kind = self.random.choice(self.kinds)
        (a, b), (r, s) = operands, results
        if kind in ("add", "minus", "mul"):
            rule = {"add": int.__add__, "minus": int.__sub__, "mul": int.__mul__}[kind]
            line = f'%{r} = "tfrt.{kind}.i32"(%{a}, %{b}) : (i32, i32) -> i32'
            return line, 1, lambda x, y: [wrap(rule(x, y))]
        if kind == "div":
            return f"%{r}, %{s} = tfrt.div.i32 %{a}, %{b}", 2, divide
        if kind in ("mix", "later", "thread") or depth == 3:
            line = op(
                r,
                "mix_later" if kind == "later" else "mix",
                a,
                b,
                cost=5000 if kind == "thread" else None,
            )
            return line, 1, lambda *values: [mix(values, r)]
        first, one = self.function(depth + 1)
        types = ": (i32, i32) -> (i32, i32)"
        if kind == "call":
            return f"%{r}, %{s} = tfrt.call @{first}(%{a}, %{b}) {types}", 2, one
        second, other = self.function(depth + 1)
        if kind == "if":
            line = f'%c{r} = "tfrt.lessequal.i32"(%{a}, %{b}) : (i32, i32) -> i1\n'
            line += f"%{r}, %{s} = tfrt.cond %c{r} @{first} @{second}(%{a}, %{b}) {types}"
            return line, 2, lambda x, y: (one if x <= y else other)(x, y)
        line = f"""%n{r} = tfrt.constant.i32 3
            %{r}, %{s} = "tfrt.repeat.i32"(%n{r}, %{a}, %{b}) ({{ ^bb0(%p: i32, %q: i32):
              %m = "tfrt.add.i32"(%p, %p) : (i32, i32) -> i32
              %y, %z = tfrt.call @{first}(%q, %q) {types}
              tfrt.return %y, %m : i32, i32
            }}) : (i32, i32, i32) -> (i32, i32)"""
        return line, 2, lambda x, y: repeat(one, x, y)


def divide(x, y):
    if y == 0:
        raise KernelError("division")
    quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return wrap(quotient), x - quotient * y


def repeat(body, p, q):
    for _ in range(3):
        p, q = (
            q if isinstance(q, Exception) else body(q, q)[0],
            p if isinstance(p, Exception) else wrap(p + p),
        )
    return p, q


def summary(values):
    return [
        str(v) if isinstance(v, Boom) else type(v) if isinstance(v, Exception) else v
        for v in values
    ]


async def check(text, model, arguments, tier, patience):
    calls.clear()
    expected = summary(model(*arguments))
    expected_calls = sorted(calls)
    async with asyncrt.Runtime(compile=tier) as runtime:
        function = runtime.load(asyncrt.parse(text))["main"]
        for late in (None, AsyncValue()):
            calls.clear()
            execution = function.execute(late or arguments[0], arguments[1])
            if late:
                await turns(patience)
                late.set_result(arguments[0])
            assert summary(await outcomes(execution)) == expected
            await runtime.quiesce()
            assert sorted(calls) == expected_calls

        (outcome,) = await asyncio.gather(function(*arguments), return_exceptions=True)
        if all(isinstance(each, int) for each in expected):
            assert list(outcome) == expected
        else:
            assert isinstance(outcome, Boom | KernelError)

        execution = function.execute(*arguments)
        await turns(patience)
        execution.cancel()
        for got, wanted in zip(summary(await outcomes(execution)), expected, strict=True):
            assert got in (wanted, Cancelled)
        threads = runtime._engine.pools.compute._threads
    for thread in threads:  # An abandoned one may still be writing to `calls`.
        thread.join()
    assert len(asyncio.all_tasks()) == 1


@pytest.mark.parametrize("loop", LOOPS)
@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 2**32),
    arguments=st.tuples(st.integers(-(2**31), 2**31 - 1), st.integers(-3, 3)),
    patience=st.integers(0, 4),
    longest=st.sampled_from([2, 5, 64]),
)
def test_both_tiers_give_what_plain_python_gives(
    monkeypatch, caplog, loop, seed, arguments, patience, longest
):
    caplog.set_level("CRITICAL", "asyncrt")
    monkeypatch.setattr(analysis, "MAX_STEPS", longest)
    generator = Generator(seed)
    _, model = generator.function(0, "main")
    with asyncio.Runner(loop_factory=LOOPS[loop]) as runner:
        for tier in ("never", "always"):
            runner.run(check(generator.text, model, arguments, tier, patience))


async def test_a_bad_operand_inside_a_run_of_additions_fails_only_its_own(tier):
    asyncrt.kernel(name="t.none", cost=1)(lambda *, tag: None)
    lines = [op("none", "none"), "%a = tfrt.add.i32 %x, %x", "%b = tfrt.add.i32 %a, %x"]
    lines += ["%c = tfrt.add.i32 %x, %none", "%d = tfrt.add.i32 %c, %x", "%e = tfrt.add.i32 %b, %x"]
    failed, total = await outcomes(load(func("x", "d e", *lines)).execute(2**30))
    assert "<string>:5:" in failed.__notes__[0] and total == 0


async def test_a_hot_function_is_compiled_by_its_50th_call(monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    function = load(func("x", "y", "%y = tfrt.add.i32 %x, %x"), compile="auto")
    assert await function(1) == 2
    assert capsys.readouterr().err == ""
    for _ in range(49):
        await function(1)
    assert "v0 + v0" in capsys.readouterr().err


async def test_a_long_function_compiles_a_piece_at_a_time(monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    lines = [f"%v{i + 1} = tfrt.add.i32 %v{i}, %v0" for i in range(640)]
    function = load(func("v0", "v640", *lines), compile="auto")
    function._plan.code.cold_calls = 0
    execution = function.execute(1)
    pieces = []
    while function._plan.code.job is not None:
        pieces.append(capsys.readouterr().err.count("def "))
        await asyncio.sleep(0)
    assert max(pieces) == 1 and len(pieces) >= 10
    assert await execution[0] == await function(1) == 641


async def test_a_hot_loop_is_compiled_within_one_call(monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    loop = (
        "%r = tfrt.repeat.i32 %n, %x : i32 {",
        "%y = tfrt.add.i32 %x, %x",
        "tfrt.return %y : i32 }",
    )
    assert await load(func("n x", "r", *loop), compile="auto")(31, 1) == -(2**31)
    assert "v0 + v0" in capsys.readouterr().err


async def test_no_text_of_a_program_enters_the_generated_code(monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    asyncrt.kernel(name='t."\nraise SystemExit', cost=1)(lambda *, text: len(text))
    call = '%y = "t.\\22\\0Araise SystemExit"() {text = "\\0A1/0"} : () -> i32'
    assert await load(func("", "y", call), compile="always")() == 4
    assert "\nraise" not in capsys.readouterr().err


async def test_a_wide_join_is_not_compiled_in_one_long_piece(monkeypatch, capsys, stage):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    names = [f"v{i}" for i in range(1000)]
    lines = [*(op(name, "later", "x") for name in names), op("y", "inline", *names)]
    assert await load(func("x", "y", *lines), compile="always")(0) == 1001
    assert all(piece.count("\n") < 500 for piece in capsys.readouterr().err.split("def "))
