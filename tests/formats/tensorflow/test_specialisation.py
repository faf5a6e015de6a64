"""Code that is specialised by dtypes and shapes behaves as the general code does."""

import asyncio
import gc
import itertools
import json
import weakref

import numpy as np
import pytest

import asyncrt
from asyncrt.compiler.codegen import specialiser
from asyncrt.compiler.codegen.variant import Variant
from asyncrt.runtime.core import scheduler
from tests.formats.tensorflow.support import CASES, FIXTURES, arrays
from tests.kernels.tfrt_fallback_async.programs import expand, floats
from tests.support import needs_shared

ROUNDS = 4


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    monkeypatch.setenv("ASYNCRT_NATIVE", "never")


@pytest.fixture
def variants(monkeypatch):
    """Makes a key hot at its second call, and lists the variants that are made."""
    made = []

    def make(*arguments):
        made.append(Variant(*arguments))
        return made[-1]

    monkeypatch.setattr(specialiser, "HOT_CALLS", 2)
    # Only a run that ends within its slice is specialised, and a busy machine must not decide that.
    monkeypatch.setattr(scheduler, "_SLICE", 60.0)
    monkeypatch.setattr(specialiser, "Variant", make)
    return made


class Pair:
    """One program, interpreted and compiled."""

    def __init__(self, source, **options):
        runtimes = [asyncrt.Runtime(compile=m, cost_threshold=10**9) for m in ("never", "always")]
        self.programs = [runtime.load(source, **options) for runtime in runtimes]

    async def call(self, name, /, *args, **kwargs):
        """Return the compiled side's outcome, having checked that the other is the same."""
        expected, actual = [await outcome(p[name](*args, **kwargs)) for p in self.programs]
        assert describe(actual) == describe(expected)
        await compiled(self.programs[1][name])
        return actual


async def outcome(call):
    try:
        return await call
    except asyncrt.KernelError as error:
        return error


def describe(value):
    if isinstance(value, Exception):
        return str(value), value.__notes__
    if isinstance(value, dict | tuple):
        items = list(value.values() if type(value) is dict else value)
        pairs = itertools.combinations([item.numpy() for item in items], 2)
        return [*map(describe, items)], [*itertools.starmap(np.shares_memory, pairs)]
    array = value.numpy()
    elements = array.tolist() if array.dtype.hasobject else array.tobytes()
    return array.dtype, array.shape, array.flags.writeable, elements


async def compiled(function):
    """Let the loop turn until it has nothing left to compile, and a fresh slice."""
    await asyncio.sleep(0)
    while function._engine.state().scheduler._jobs:
        await asyncio.sleep(0)


def pair_of(text):
    return Pair(asyncrt.parse(expand(text)))


@needs_shared
@pytest.mark.parametrize("file", CASES, ids=lambda file: file.parent.name)
async def test_a_shared_model_gives_the_same_bits(file, variants):
    case, folder = json.loads(file.read_text()), file.parent
    options = {key: case[key] for key in ("tags", "inputs", "outputs") if key in case}
    if "fallback_ops" in case:
        pytest.importorskip("tensorflow")
        options["fallback"] = "tensorflow"
    pair = Pair(folder / ("saved_model" if case["signature"] else "graph.pb"), **options)
    for _ in range(ROUNDS - 1):  # The third is the first to run the variants.
        for call in range(case["calls"]):
            await pair.call(case["signature"] or "main", **arrays(folder / f"call{call}.in.npz"))
    # These have no pure op to specialise.
    assert variants or folder.name in ("counter_v1", "sample_policy", "table_initializer")


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
async def test_a_fixture_gives_the_same_bits(folder, variants):
    pair = Pair(folder)
    for call in map(json.loads, ROUNDS * (folder / "calls.jsonl").read_text().splitlines()):
        if call["signature"] != "rare":
            await pair.call(call["signature"], **call["inputs"])
    assert variants


FILLED = """
func.func @f(%x: !t, %i: !t) -> (!t, !t, !t) {
  %one = fb.const_dense_tensor dense<1.0> : tensor<f32>
  %axis = fb.const_dense_tensor dense<0> : tensor<i32>
  %shape = "tf.Shape"(%x) : 1
  %ones = "tf.Fill"(%shape, %one) : 1
  %picked = "tf.GatherV2"(%x, %i, %axis) : 1
  %sum = "tf.AddV2"(%ones, %x) {T = f32} : 1
  tfrt.return %shape, %picked, %sum : !t, !t, !t
}
"""


async def test_shape_arithmetic_is_folded_for_each_dtype_and_shape(variants):
    pair = pair_of(FILLED)
    for x in (floats(1, 2), floats(1, 2, 3), np.ones((2, 2), np.float32)):
        for index in (np.int32(0), np.int64(1)):
            for _ in range(ROUNDS):
                await pair.call("f", x, index)
    assert len(variants) == 6
    for variant in variants:
        assert {step.label for step in variant.folded} == {"tf.Shape", "tf.Fill"}


async def test_a_caller_may_write_into_a_result_that_was_folded(variants):
    pair = pair_of(FILLED)
    for _ in range(2 * ROUNDS):
        shape, *_ = await pair.call("f", floats(1, 2), 0)
        shape.numpy()[0] = 99
    assert variants


VIEWS = """
func.func @f(%x: !t, %sizes: !t) -> (!t, !t, !t, !t, !t, !t) {
  %one = fb.const_dense_tensor dense<1> : tensor<i32>
  %shape = "tf.Shape"(%x) : 1
  %ones = "tf.Fill"(%shape, %one) : 1
  %column = "tf.ExpandDims"(%ones, %one) : 1
  %again = "tf.Squeeze"(%column) : 1
  %zeros = "tf.ZerosLike"(%x) : 1
  %reshaped = "tf.Reshape"(%zeros, %sizes) : 1
  %same = "tf.Reshape"(%x, %shape) : 1
  %constant = "tf.Reshape"(%one, %shape) : 1
  tfrt.return %ones, %column, %again, %reshaped, %same, %constant : !t, !t, !t, !t, !t, !t
}
"""


async def test_views_of_folded_values_stay_views_and_belong_to_one_call(variants):
    pair = pair_of(VIEWS)
    x, earlier = floats(7), []
    for _ in range(2 * ROUNDS):
        *own, same, constant = [tensor.numpy() for tensor in await pair.call("f", x, [1, 1])]
        assert np.shares_memory(same, x) and not constant.flags.writeable
        assert not any(itertools.starmap(np.shares_memory, itertools.product(own, earlier)))
        own[0][...] = own[3][...] = 5
        assert [array.item() for array in own] == [5] * 4
        earlier += own
    assert {step.label for step in variants[0].folded} == {"tf.Shape", "tf.Fill", "tf.ZerosLike"}


async def test_a_view_that_never_leaves_the_function_is_still_folded(variants):
    pair = pair_of("""
    func.func @f(%x: !t) -> !t {
      %axis = fb.const_dense_tensor dense<0> : tensor<i32>
      %ones = "tf.OnesLike"(%x) : 1
      %row = "tf.ExpandDims"(%ones, %axis) : 1
      %sum = "tf.AddV2"(%row, %x) {T = f32} : 1
      tfrt.return %sum : !t
    }
    """)
    for _ in range(ROUNDS):
        await pair.call("f", floats(1, 2))
    assert {step.label for step in variants[0].folded} == {"tf.OnesLike", "tf.ExpandDims"}


async def test_an_error_leaves_the_other_results_and_the_folded_values_as_they_were(variants):
    pair = pair_of(FILLED)
    x = np.arange(5000, dtype=np.float32)  # large enough for the sum to reuse its operand
    for _ in range(2 * ROUNDS):
        await pair.call("f", x, 0)
    assert variants
    for _ in range(2):
        assert "is not in [0, 5000)" in str(await pair.call("f", x, -1))
        _, picked, total = pair.programs[1]["f"].execute(x, -1)
        assert isinstance(await outcome(picked), asyncrt.KernelError)
        np.testing.assert_array_equal(await total, x + 1)


async def test_a_shape_that_depends_on_the_data_is_checked_and_no_effect_repeats(variants):
    pair = pair_of("""
    func.func @_tfrt_resource_init(%ch: !ch) -> !ch {
      %zero = fb.const_dense_tensor dense<0> : tensor<i32>
      %v = "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
      %done = seq(%ch) "tf.AssignVariableOp"(%v, %zero) {dtype = i32}
      tfrt.return %done : !ch
    }
    func.func @f(%ch: !ch, %x: !t) -> (!ch, !t) {
      %one = fb.const_dense_tensor dense<1> : tensor<i32>
      %v = "tf.VarHandleOp"() {dtype = i32, shared_name = "v"} : 1
      %added = seq(%ch) "tf.AssignAddVariableOp"(%v, %one) {dtype = i32}
      %places = "tf.Where"(%x) : 1
      %found = "tf.Size"(%places) : 1
      %read, %calls = seq(%added) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
      %both = "tf.Pack"(%calls, %found) {N = 2} : 1
      tfrt.return %read, %both : !ch, !t
    }
    """)
    counts = [1] * 2 * ROUNDS + [2, 0, 3, 1] * 2 * ROUNDS
    for call, count in enumerate(counts, 1):
        result = await pair.call("f", np.arange(3) < count)
        assert result.numpy().tolist() == [call, count]
    assert [len(variant.folded) for variant in variants] == [1, 0]


async def test_the_cache_is_bounded_and_remakes_versions_ever_more_rarely(variants, monkeypatch):
    monkeypatch.setattr(specialiser, "MAX_VERSIONS", 2)
    pair = pair_of(FILLED)
    for _ in range(40):
        for size in range(1, 6):
            await pair.call("f", np.arange(size, dtype=np.float32), 0)
    assert 2 < len(variants) <= 7
    namespace = pair.programs[1]["f"]._plan.code.call.__globals__
    (versions,) = [value for name, value in namespace.items() if name.startswith("versions")]
    assert len(versions) == 2


async def test_an_operand_that_needs_converting_still_is(variants):
    pair = pair_of("""
    func.func @f(%x: !t) -> !t {
      %y = "tf.Square"(%x) {T = f32} : 1
      %z = "tf.Neg"(%y) {T = f32} : 1
      tfrt.return %z : !t
    }
    """)
    for _ in range(2 * ROUNDS):
        assert (await pair.call("f", [1.0, 2.0])).dtype == np.float32
    assert [step.label for step in variants[0].rebound] == ["tf.Neg"]


async def test_the_interpreter_never_specialises(variants):
    function = asyncrt.Runtime(compile="never").load(asyncrt.parse(expand(FILLED)))["f"]
    for _ in range(100):
        await function(floats(1), 0)
    await compiled(function)
    assert not variants


async def test_a_specialised_program_is_freed_without_the_collector(variants):
    pair = pair_of(FILLED)
    for _ in range(2 * ROUNDS):
        await pair.call("f", floats(1, 2), 0)
    plan = weakref.ref(pair.programs[1]["f"]._plan)
    folded = weakref.ref(next(iter(variants.pop().values.values())))
    gc.disable()
    try:
        del pair
        assert plan() is None and folded() is None
    finally:
        gc.enable()
