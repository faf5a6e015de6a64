"""The 3 by 3 convolutions that are large enough for Winograd's method."""

import math
import random
from unittest import mock

import numpy as np
import pytest

import asyncrt
from asyncrt.compiler.link import Linker
from asyncrt.compiler.regions import versions
from asyncrt.compiler.regions.buckets import Padded
from asyncrt.compiler.regions.keys import key_of
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.compiler.regions.tracing import trace
from asyncrt.compiler.regions.versions import Versions
from asyncrt.native.executable import Arenas, Executable
from asyncrt_kernels.tf.lowerings import winograd
from tests.native.support import TRIALS, Compiled, Writer, numbers, program, targets


def layer(weights, **attributes):
    writer = Writer(1)
    attributes = {"strides": [1, 1, 1, 1], "padding": "SAME"} | attributes
    return program(
        writer.function(writer.op("Relu", writer.op("Conv2D", 0, weights, **attributes)))
    )


@pytest.fixture
def convolve():
    with mock.patch.object(winograd, "convolve", wraps=winograd.convolve) as spy:
        yield spy


@pytest.mark.parametrize("seed", range(8 * TRIALS))
def test_it_gives_the_plain_sums_for_any_size_and_padding(seed, convolve):
    choose = random.Random(seed)
    inputs, outputs = (choose.randint(190, 230) for _ in range(2))
    x = numbers(choose.randint(1, 2), choose.randint(11, 16), choose.randint(11, 16), inputs)
    attributes = {"padding": ["SAME", "VALID", "EXPLICIT"][seed % 3]}
    if attributes["padding"] == "EXPLICIT":
        attributes["explicit_paddings"] = [0, 0, *choose.choices(range(4), k=4), 0, 0]
    elif seed % 2:
        x, attributes["data_format"] = x.transpose(0, 3, 1, 2).copy(), "NCHW"
    source = layer(numbers(3, 3, inputs, outputs) / 10, **attributes)
    for target in targets()[:2]:
        Compiled(source, [x], target).check(x)
    assert convolve.called


def test_a_huge_pixel_changes_no_result_outside_its_windows(convolve):
    x = numbers(1, 12, 12, 96)
    compiled, huge = Compiled(layer(numbers(3, 3, 96, 96)), [x]), x.copy()
    huge[0, 5, 6] = 1e12
    changed = (compiled.native(x)[0] != compiled.native(huge)[0]).any(axis=(0, 3))
    assert convolve.called
    assert np.argwhere(changed).tolist() == [[y, x] for y in (4, 5, 6) for x in (5, 6, 7)]


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan, 3e38])
@pytest.mark.parametrize("is_first", [True, False])
async def test_infinities_and_nan_give_what_numpy_gives(odd, is_first, convolve):
    source, usual = layer(np.abs(numbers(3, 3, 96, 96))), numbers(1, 12, 12, 96)
    x = usual.copy()
    x[0, 5, 6, 0] = odd
    answers = []
    for mode in ("never", "always"):
        async with asyncrt.Runtime(native=mode, compile="auto") as runtime:
            function = runtime.load(source)["main"]
            await function(x if is_first else usual)
            answers.append((await function(x)).numpy())
            assert runtime.stats()["native"]["regions"] == (mode == "always")
    assert convolve.called is not is_first
    np.testing.assert_allclose(*answers, rtol=1e-4, atol=1e-4)


def test_two_shapes_share_the_filter_and_its_panels(convolve):
    first = Compiled(layer(numbers(3, 3, 96, 96)), [numbers(1, 12, 12, 96)])
    second = Executable(trace(first.plan, [numbers(2, 12, 12, 96)]).graph, Arenas())
    own = second.constant_bytes.keys() - first.executable.constant_bytes
    assert convolve.call_count == 2
    assert sum(second.constant_bytes[address] for address in own) < 10_000


def test_what_a_causal_filter_leaves_out_changes_no_result():
    weights, x = numbers(3, 3, 96, 96), numbers(1, 12, 12, 96)
    weights[2] = 0
    compiled, later = Compiled(layer(weights), [x]), x.copy()
    later[0, 5:] = 1e6
    np.testing.assert_array_equal(compiled.native(x)[0][0, :5], compiled.native(later)[0][0, :5])


def test_a_huge_input_with_no_weight_does_not_keep_a_layer_from_being_compiled():
    weights, x = numbers(3, 3, 96, 96), numbers(1, 12, 12, 96)
    weights[:, :, 0], x[..., 0] = 0, -1e30
    Compiled(layer(weights), [x]).check(x, tolerance=1e-4)


def versions_of(source):
    ready, plan = {}, Linker(source).link(source.functions[-1])
    return Versions(plan, NativePolicy("auto", 1), ready), ready


def test_a_batch_too_small_for_the_method_does_not_end_padding(monkeypatch):
    monkeypatch.setattr(versions, "_WORTH_COMPARING", math.inf)
    maker, ready = versions_of(layer(numbers(3, 3, 128, 128)))
    for rows in (1, 2, 3, 5):
        maker.add([numbers(rows, 4, 4, 128)], may_pad=True)
    assert [key for key, each in ready.items() if isinstance(each, Padded)] == [
        key_of([numbers(5, 4, 4, 128)])
    ]


def test_versions_of_both_kinds_are_kept_together(monkeypatch):
    monkeypatch.setattr(versions, "_WORTH_COMPARING", math.inf)
    monkeypatch.setattr(versions, "_SPARE_BYTES", 1 << 19)
    maker, ready = versions_of(layer(numbers(3, 3, 256, 256)))
    for rows in (4, 8, 12, 1):
        maker.add([numbers(rows, 4, 4, 256)], may_pad=False)
    assert (len(ready), maker.evictions) == (4, 0)
