"""Linking, the calling conventions, and a program's set-up functions."""

import asyncio

import numpy as np
import pytest

import asyncrt
from asyncrt import ProgramError, ready_chain
from tests.runtime.support import Boom, func, load, op, outcomes


@asyncrt.kernel(name="t.pair", cost=1, results=2)
def pair(value, *, scale: int, extra=()):
    return (value, value * scale, *extra)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('%y = "tfrt.ad.i32"(%x, %x) : (i32, i32) -> i32', "did you mean 'tfrt.add.i32'"),
        ('%y = "tfrt.add.i32"(%x) : (i32) -> i32', r"takes the operands \(i32, i32\)"),
        ('%y = "tfrt.add.i64"(%x, %x) : (i32, i32) -> i32', "takes the operands"),
        ('%y = "tfrt.constant.i32"() : () -> i32', "needs the attribute 'value'"),
        ('%y = "tfrt.constant.i32"() {value = "1"} : () -> i32', "must be of kind i32"),
        ('%y = "tfrt.constant.i32"() {value = 2147483648} : () -> i32', "must be of kind i32"),
        ('%y = "tfrt.call"() {callee = @main} : () -> i32', r"@main takes \(i32\)"),
        ('%y = "t.inline"() {_tfrt_cost = -1} : () -> i32', "not negative"),
        ('%y = "t.inline"() {tga = "typo"} : () -> i32', "no attribute 'tga'; it has: tag"),
        ('%y, %z = "t.inline"() : () -> (i32, i32)', r"results=n"),
        ('%y, %z = "t.pair"() {scale = 2} : () -> (i32, i32)', "cannot take 0 operands"),
    ],
)
def test_a_bad_op_is_refused_with_its_line_when_the_function_is_indexed(line, message):
    with pytest.raises(ProgramError, match=message) as raised:
        load(func("x", "y", line))
    place, source, caret = str(raised.value).splitlines()
    assert place.startswith("<string>:2:") and source == line and caret.endswith("^")


async def test_an_unknown_kernel_spoils_only_the_functions_that_reach_it():
    broken = func("", "y", '%y = "no.such"() : () -> i32', name="broken")
    caller = func("", "y", "%y = tfrt.call @broken() : () -> i32", name="caller")
    loaded = asyncrt.load(asyncrt.parse(broken + caller + func("x", "x")))
    for name in ("caller", "caller", "broken"):
        with pytest.raises(ProgramError, match="unknown kernel"):
            loaded[name]
    assert await loaded["main"](3) == 3
    assert list(loaded) == ["broken", "caller", "main"]
    with pytest.raises(KeyError, match="there are: 'broken', 'caller', 'main'"):
        loaded["other"]


async def test_attributes_and_several_results(tier):
    call = '%a, %b = "t.pair"(%x) {scale = 3 EXTRA} : (i32) -> (i32, i32)'
    assert await load(func("x", "a b", call.replace("EXTRA", "")))(x=2) == (2, 6)
    with pytest.raises(ValueError, match="must return 2 results, but returned 3"):
        await load(func("x", "a b", call.replace("EXTRA", ", extra = [1]")))(2)


async def test_a_users_kernel_sees_tensors_as_fallback_tensors(tier):
    @asyncrt.kernel(name="t.describe", cost=1)
    def describe(tensor):
        return [type(tensor).__name__]

    tensor = "!tfrt_fallback.tf_tensor"
    function = load(f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %y = "t.describe"(%x) : ({tensor}) -> {tensor}
      tfrt.return %y : {tensor} }}""")
    assert (await function([1.0])).numpy().tolist() == [b"FallbackTensor"]


@pytest.mark.parametrize(
    ("args", "kwargs", "kind", "message"),
    [
        ((1,), {}, TypeError, r"missing 'y'; it takes \(x: i32, y: i32\)"),
        ((1, 2, 3), {}, TypeError, "given 3 arguments"),
        ((1,), {"z": 2}, TypeError, "no input 'z'"),
        ((1, 2.5), {}, TypeError, "input 'y' of main is i32"),
        ((1, 2**31), {}, ValueError, "not between"),
    ],
)
async def test_wrong_arguments_say_what_the_function_takes(args, kwargs, kind, message):
    with pytest.raises(kind, match=message):
        await load(func("x y", "x"))(*args, **kwargs)


async def test_scalars_are_converted_to_their_types():
    function = load("""func.func @main(%a: i32, %b: f32, %c: i1) -> (i32, f32, i1) {
      tfrt.return %a, %b, %c : i32, f32, i1 }""")
    results = await function(np.int64(3), 0.1, np.True_)
    assert results == (3, float(np.float32(0.1)), True)
    assert [type(each) for each in results] == [int, float, bool]


async def test_execute_wants_every_argument():
    function = load(func("ch x", "x"))
    with pytest.raises(TypeError, match="given 1 arguments"):
        function.execute(1)
    with pytest.raises(TypeError, match="ready_chain"):
        function.execute(1, 1)
    assert await outcomes(function.execute(ready_chain(), 1)) == [1]


def with_set_up(tag):
    first = func("ch", "ch1", op("ch1", "inline", "ch", tag="first"), name="_tfrt_fallback_init")
    second = func("ch", "ch1", op("ch1", "wait", "ch", tag=tag), name="_tfrt_resource_init")
    return second + first + func("", "a", op("a", "inline"))


async def test_set_up_runs_once_and_outlives_a_cancelled_first_call(tier, stage):
    function = load(with_set_up("second"))
    cancelled, *others = [asyncio.create_task(function()) for _ in range(3)]
    await stage.started("second")
    cancelled.cancel()
    stage.release("second")
    assert [*await asyncio.gather(*others), await function()] == [1, 1, 1]
    assert stage.ran == ["first", "second", "a", "a", "a"]


async def test_a_failed_set_up_fails_the_call_and_is_tried_again(tier, stage):
    stage.release("bad")
    function = load(with_set_up("bad"))
    for _ in range(2):
        with pytest.raises(Boom):
            await function()
    assert stage.ran == ["first", "bad", "bad"]


async def test_set_up_that_the_caller_runs_is_not_repeated(stage):
    stage.release("second")
    loaded = asyncrt.load(asyncrt.parse(with_set_up("second")))
    for name in ("_tfrt_fallback_init", "_tfrt_resource_init", "main"):
        await loaded[name]()
    assert stage.ran == ["first", "second", "a"]


async def test_warm_up_compiles_and_sets_up_without_calling(stage, monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    stage.release("second")
    await load(with_set_up("second"), compile="auto").warm_up()
    assert stage.ran == ["first", "second"]
    assert "t.inline" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [{"threads": -1}, {"compile": "sometimes"}, {"max_in_flight": 0}, {"max_queued": 1}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        asyncrt.Runtime(**options)
