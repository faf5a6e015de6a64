"""Regions in a runtime: when they are compiled, where they run, and what they leave unchanged."""

import asyncio
import pickle
import time

import numpy as np
import pytest

import asyncrt
from asyncrt.compiler.regions import version, versions
from asyncrt.native import jit
from tests.native.support import F32, Writer, assert_close, numbers, program

WEIGHTS, TABLE = numbers(8, 5), numbers(10, 8)


def lookup():
    """Gives a dense layer's output for some rows of a table."""
    w = Writer(1)
    rows = w.op("GatherV2", TABLE, 0, np.int32(0))
    return program(w.function(w.op("Tanh", w.op("MatMul", rows, WEIGHTS))))


def ids(*values):
    return np.array(values, np.int32)


async def check(function, indices):
    assert_close([(await function(indices)).numpy()], [np.tanh(TABLE[indices] @ WEIGHTS)])


def load(source, **options):
    runtime = asyncrt.Runtime(**{"native": "always", **options})
    return runtime.load(source)["main"], lambda: runtime.stats()["native"]


@pytest.fixture(autouse=True)
def default_modes(monkeypatch):
    monkeypatch.delenv("ASYNCRT_NATIVE", raising=False)
    monkeypatch.delenv("ASYNCRT_COMPILE", raising=False)


@pytest.mark.parametrize("compile", ["auto", "always"])
@pytest.mark.parametrize("placing", [{}, {"cost_threshold": 0}, {"threads": 0}], ids=str)
async def test_each_shape_is_compiled_once_and_a_bad_index_falls_back(compile, placing):
    function, stats = load(lookup(), compile=compile, **placing)
    for indices in (ids(1, 2), ids(3, 9), ids(4), ids(5, 0, 6, 0)[::2]):
        await check(function, indices)
    errors = []
    for each in (function, load(lookup(), native="never")[0]):
        with pytest.raises(asyncrt.KernelError) as raised:
            await each(ids(1, 10))
        errors.append((str(raised.value), raised.value.__notes__))
    assert errors[0] == errors[1]
    await check(function, ids())
    assert stats() == {"regions": 2, "calls": 4, "fallbacks": 1}


@pytest.mark.parametrize("placing", [{}, {"cost_threshold": 0}], ids=str)
async def test_unpickled_and_unaligned_inputs_get_machine_code_too(placing):
    function, stats = load(lookup(), **placing)
    unaligned = np.frombuffer(b"\0" + ids(3, 4).tobytes(), np.int32, offset=1)
    for indices in (pickle.loads(pickle.dumps(ids(1, 2))), unaligned, ids(5, 6)) * 2:
        await check(function, indices)
    assert stats() == {"regions": 1, "calls": 6, "fallbacks": 0}


async def test_bad_first_calls_do_not_keep_a_shape_from_machine_code():
    function, stats = load(lookup())
    for _ in range(5):
        with pytest.raises(asyncrt.KernelError):
            await function(ids(-1))
    await check(function, ids(1))
    assert stats()["calls"] == 1


async def test_a_hot_region_goes_native_by_itself_and_a_cold_one_does_not():
    function, stats = load(lookup(), native="auto")
    await check(function, ids(1))
    assert stats()["regions"] == 0
    deadline = time.monotonic() + 120
    while not stats()["calls"]:
        assert time.monotonic() < deadline
        await function(ids(1))
    await check(function, ids(7))


@pytest.mark.parametrize(
    ("options", "compiles"),
    [
        ({}, True),
        ({"native": "never"}, False),
        ({"compile": "never"}, False),
        ({"threads": 0}, False),
    ],
)
async def test_warm_up_reaches_machine_code_unless_that_is_off(options, compiles):
    function, stats = load(lookup(), **{"native": "auto", **options})
    await function.warm_up(ids(1))
    before = stats()["calls"]
    await check(function, ids(2))
    assert (stats()["regions"], stats()["calls"] - before) == (compiles, compiles)


async def test_warming_up_a_traced_function_compiles_the_model_that_it_calls():
    model, stats = load(lookup(), native="auto")
    await asyncrt.function(lambda indices: model(indices)).warm_up(indices=ids(1))
    assert stats()["regions"] == 1


def test_the_environment_sets_the_mode_and_a_wrong_one_is_named(monkeypatch):
    with pytest.raises(ValueError, match="native must be 'auto', 'always' or 'never', not 'on'"):
        asyncrt.Runtime(native="on")
    monkeypatch.setenv("ASYNCRT_NATIVE", "yes")
    with pytest.raises(ValueError, match="ASYNCRT_NATIVE must be"):
        asyncrt.Runtime()


async def test_only_so_many_versions_are_kept(monkeypatch):
    monkeypatch.setattr(versions, "MAX_VERSIONS", 2)
    function, stats = load(lookup())
    for size in (1, 2, 3, 3, 2, 1):
        await check(function, ids(*range(size)))
    assert stats() == {"regions": 4, "calls": 6, "fallbacks": 0}


@pytest.mark.parametrize("threshold", [0, 10**6])
async def test_an_observer_sees_a_region_as_one_kernel(threshold):
    class Kernels(asyncrt.Observer):
        kernels = True

        def kernel_ended(self, request, kernel):
            seen.append((kernel.name, kernel.placement))

    seen = []
    function, _ = load(lookup(), observers=[Kernels()], cost_threshold=threshold)
    await check(function, ids(1))
    assert seen == [("asyncrt.region", "inline" if threshold else "thread")]


def three_ops(w, x):
    return w.op("Neg", w.op("Exp", w.op("Abs", x)))


async def test_an_op_without_a_lowering_only_splits_the_region():
    w = Writer(1)
    distinct, _ = w.op("Unique", three_ops(w, 0), results=2)
    function, stats = load(program(w.function(three_ops(w, distinct))))
    result = await function(np.float32([0, 0, 1]))
    assert_close([result.numpy()], [-np.exp(np.exp(np.float32([0, 1])))])
    assert stats()["calls"] == 2


async def test_an_op_that_is_refused_for_its_operands_only_splits_the_region():
    w = Writer(1)
    best, _ = w.op("TopKV2", three_ops(w, 0), np.int32(2000), results=2)
    source, x = program(w.function(three_ops(w, best))), numbers(3000)
    (function, stats), (plain, _) = load(source), load(source, native="never")
    assert_close([(await function(x)).numpy()], [(await plain(x)).numpy()])
    assert stats()["calls"] == 2


async def test_a_loop_that_bails_out_on_good_input_only_splits_the_region():
    body, main = Writer(3, "body"), Writer(1)
    step, total, x = body.arguments
    begin = body.op("Pack", step, N=1)
    window = body.op("StridedSlice", x, begin, body.op("AddV2", begin, ids(2)), ids(1))
    following = body.op("AddV2", step, np.int32(1))
    again = body.predicate(body.op("Less", following, np.int32(3)))
    start = np.int32(0), np.zeros(2, np.float32), three_ops(main, 0)
    _, result, _ = main.loop("body", np.True_, *start)
    looping = body.function(following, body.op("AddV2", total, window), x, again)
    source, x = program(looping, main.function(result)), numbers(4)
    (function, stats), (plain, _) = load(source), load(source, native="never")
    assert_close([(await function(x)).numpy()], [(await plain(x)).numpy()])
    assert stats()["calls"] >= 1 and stats()["fallbacks"] == 0


async def test_a_branch_that_failed_on_the_samples_is_compiled_once_it_is_common():
    empty, row, main = Writer(1, "empty"), Writer(1, "row"), Writer(1)
    picked = main.cond("row", "empty", main.op("GreaterEqual", 0, np.int32(0)), 0)
    arms = empty.function(TABLE[0] * 0), row.function(row.op("GatherV2", TABLE, 0, np.int32(0)))
    function, stats = load(program(*arms, main.function(picked)), threads=0)
    await function(np.int32(-1))
    for _ in range(20):
        assert_close([(await function(np.int32(3))).numpy()], [TABLE[3]])
    assert stats() == {"regions": 2, "calls": 13, "fallbacks": 8}


async def test_a_late_or_failed_argument_holds_back_only_the_results_that_need_it():
    w = Writer(2)
    first = three_ops(w, 0)
    function, _ = load(program(w.function(first, three_ops(w, w.op("AddV2", first, 1)))))
    late = asyncrt.AsyncValue()
    early, both = function.execute(np.float32([0]), late)
    assert (await early).numpy().tolist() == [-1]
    late.set_exception(KeyError("late"))
    with pytest.raises(KeyError):
        await both


async def test_a_failed_operand_fails_only_the_results_that_need_it():
    w = Writer(1)
    checked = w.op("CheckNumerics", 0, message="input", T=F32)
    function, _ = load(program(w.function(three_ops(w, 0), three_ops(w, checked))))
    good, bad = function.execute(np.float32([np.inf]))
    assert (await good).numpy().tolist() == [-np.inf]
    with pytest.raises(asyncrt.KernelError, match="input"):
        await bad


async def test_code_that_disagrees_with_numpy_is_never_used(monkeypatch):
    monkeypatch.setattr(version, "_TOLERANCE", -1.0)
    function, stats = load(lookup())
    for _ in range(5):
        await check(function, ids(1, 2, 3))
    assert stats()["calls"] == 0


async def test_a_host_that_forbids_executable_memory_stays_on_numpy(monkeypatch, caplog):
    def forbid():
        raise PermissionError("cannot allocate executable memory")

    monkeypatch.setattr(jit, "host", forbid)
    function, stats = load(lookup())
    await asyncio.gather(*(check(function, ids(1)) for _ in range(3)))
    assert stats()["calls"] == 0
    assert caplog.text.count("cannot allocate executable memory") == 1


async def test_the_code_can_be_dumped(monkeypatch, capsys):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    await check(load(lookup())[0], ids(1))
    assert "define void @kernel0(" in capsys.readouterr().err


async def test_the_short_cut_obeys_admission_and_lets_the_loop_turn():
    runtime = asyncrt.Runtime(native="auto")
    function, turned = runtime.load(lookup())["main"], asyncio.Event()
    await function.warm_up(ids(1))
    calls = runtime.stats()["requests"]["completed"]
    asyncio.get_running_loop().call_later(0.01, turned.set)
    while not turned.is_set():
        await function(ids(1))
        calls += 1
    assert runtime.stats()["requests"]["completed"] == runtime.stats()["native"]["calls"] == calls
    await check(function, [3])
    await runtime.aclose()
    with pytest.raises(RuntimeError, match="closed"):
        await function(ids(1))
