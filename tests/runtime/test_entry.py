"""A function's generated entry does just what its `Convention` would, only sooner."""

import asyncio
import builtins
import itertools
import json
import threading
import weakref

import numpy as np
import pytest

import asyncrt
from asyncrt.runtime import entry
from tests.runtime.support import no_cyclic_garbage, turns

TENSOR = "!tfrt_fallback.tf_tensor"


def identity(*inputs, runtime=None):
    """A signature that returns its inputs, which are each a name, an element type and a shape."""
    entries = [f"[{json.dumps(n)}, {dtype}, #corert.shape<{shape}>]" for n, dtype, shape in inputs]
    values = ["%chain", *(f"%v{index}" for index in range(len(inputs)))]
    types = ["!tfrt.chain", *[TENSOR] * len(inputs)]
    arguments = ", ".join(map(": ".join, zip(values, types, strict=True)))
    listed = f"[{', '.join(entries)}]"
    text = f"""func.func @f({arguments}) -> ({", ".join(types)})
        attributes {{asyncrt.inputs = {listed}, asyncrt.outputs = {listed}}} {{
      tfrt.return {", ".join(values)} : {", ".join(types)}
    }}"""
    return (runtime or asyncrt.Runtime()).load(asyncrt.parse(text))["f"]


def describe(results):
    assert {type(tensor) for tensor in results.values()} <= {asyncrt.FallbackTensor}
    return [(name, x.dtype, x.shape, x.numpy().tolist()) for name, x in results.items()]


async def assert_as_the_convention(function, args, kwargs):
    convention = function._convention
    try:
        expected = convention.results(convention.arguments(args, kwargs))
    except (TypeError, ValueError) as error:
        call = function(*args, **kwargs)  # It fails only when it is awaited.
        with pytest.raises(type(error)) as raised:
            await call
        assert str(raised.value) == str(error)
    else:
        assert describe(await function(*args, **kwargs)) == describe(expected)


class Subclass(np.ndarray):
    pass


VALUES = [
    *(np.ones(shape, np.float32) for shape in [(), (2,), (3, 2), (0, 2), (2, 3), (3, 2, 1)]),
    *(np.ones((3, 2), dtype) for dtype in ["f8", ">f4", "i4", "i8", "?", "O", "M8[s]"]),
    np.ones((2, 3), np.float32).T,
    np.ones((3, 2), np.float32).view(Subclass),
    np.array([["a", "b"]], object),
    asyncrt.FallbackTensor(np.ones((3, 2), np.float32)),
    np.float32(1),
    [[1.5, 2]],
    [[b"a", "b"]],
    None,
]


@pytest.mark.parametrize("shape", ["*", "", "?x?", "?x2", "3x2"])
@pytest.mark.parametrize("dtype", ["f32", "i32", "!corert.string"])
async def test_each_value_is_taken_converted_or_refused_as_before(dtype, shape, tier):
    function = identity(("x", dtype, shape))
    for value in VALUES:
        await assert_as_the_convention(function, (), {"x": value})
        await assert_as_the_convention(function, (value,), {})


@pytest.mark.parametrize("names", [(), ("a",), ("a", "b"), ("a", "a")], ids=str)
async def test_each_way_to_pass_arguments_is_bound_or_refused_as_before(names, tier):
    function = identity(*((name, "f32", "") for name in names))
    keywords = [keys for count in range(4) for keys in itertools.permutations("abc", count)]
    for count, keys in itertools.product(range(4), keywords):
        args = tuple(np.array(index, np.float32) for index in range(count))
        await assert_as_the_convention(function, args, {key: np.float32(ord(key)) for key in keys})


async def test_a_signature_too_long_to_write_out_still_works(tier):
    inputs = {f"x{index}": index for index in range(entry._MAX_VALUES + 1)}
    results = await identity(*((name, "i32", "") for name in inputs))(**inputs)
    assert {name: int(tensor) for name, tensor in results.items()} == inputs


async def test_an_array_that_fits_is_not_copied(tier):
    x = np.ones((3, 2), np.float32)
    assert (await identity(("x", "f32", "?x2"))(x=x))["x"].numpy() is x


async def test_no_text_of_a_program_is_compiled(monkeypatch):
    sources, real = [], compile
    entry._compiled.cache_clear()
    monkeypatch.setattr(
        builtins, "compile", lambda s, *a, **k: sources.append(s) or real(s, *a, **k)
    )
    names = ["self", "class", "kwargs", "{hidden}", "hidden'); import os\n#"]
    function = identity(*((name, "f32", "7654") for name in names))
    monkeypatch.undo()
    assert list(await function(**dict.fromkeys(names, np.zeros(7654, "f")))) == names
    (source,) = [each for each in sources if str(each).startswith("async def entry")]
    assert "hidden" not in source and "7654" not in source


async def test_a_hot_function_still_heeds_its_runtime():
    runtime = asyncrt.Runtime(compile="always", max_in_flight=1, max_queued=0)
    function = identity(("x", "f32", ""), runtime=runtime)
    for _ in range(3):
        await function(x=1)
    gate = asyncio.Event()
    wait = asyncrt.kernel(asyncio.Event.wait)
    holder = asyncio.ensure_future(runtime.load(asyncrt.function(lambda: wait(gate)))())
    await turns()
    with pytest.raises(asyncrt.Overloaded):
        await function(x=1)
    gate.set()
    await holder
    assert runtime.stats()["requests"]["completed"] == 4
    await runtime.aclose()
    with pytest.raises(RuntimeError, match="closed"):
        await function(x=1)


def test_each_call_runs_on_the_state_of_its_own_loop(run):
    runtime = asyncrt.Runtime(compile="always")
    look = asyncrt.kernel(cost=1)(lambda: runtime._engine.state().scheduler.running)
    function = runtime.load(asyncrt.function(lambda: look()))
    running = []

    async def calls():
        for _ in range(3):
            running.append(await function())

    run(calls())
    asyncio.run(calls())
    thread = threading.Thread(target=asyncio.run, args=(calls(),))
    thread.start()
    thread.join()
    run(calls())
    assert len(running) == 12 and None not in running
    with pytest.raises(RuntimeError, match="no running event loop"):
        function().send(None)


async def test_the_entry_keeps_no_argument_while_its_request_waits():
    gate = asyncio.Event()
    asyncrt.kernel(name="entry_test.size", cost=1)(lambda x: x.shape[0])

    @asyncrt.kernel(name="entry_test.wait")
    async def wait(size):
        await gate.wait()
        return size

    text = f"""func.func @f(%x: {TENSOR}) -> i32 {{
      %size = "entry_test.size"(%x) : ({TENSOR}) -> i32
      %late = "entry_test.wait"(%size) : (i32) -> i32
      tfrt.return %late : i32
    }}"""
    x = np.ones(5)
    reference = weakref.ref(x)
    call = asyncio.ensure_future(asyncrt.Runtime().load(asyncrt.parse(text))["f"](x=x))
    del x
    await turns()
    assert reference() is None
    gate.set()
    assert await call == 5


async def test_a_plain_call_that_fails_leaves_no_cycle():
    divide = asyncrt.kernel(cost=1)(lambda x: 1 / x)
    function = asyncrt.Runtime(compile="always").load(asyncrt.function(lambda x: divide(x)))
    await function(1)
    with no_cyclic_garbage():
        for _ in range(3):
            try:
                await function(0)
            except ZeroDivisionError:
                continue
            raise AssertionError("it did not fail")
